"""A data set's rows as the `Tasks` that a method fits."""

from collections.abc import Sequence

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.tasks import Tasks
from jointfit.features.encoder import Encoder
from jointfit.schema.aligned import AlignedRows, in_order
from jointfit.types import Floats


def encoded_tasks(
    dataset: Dataset,
    matched: Sequence[AlignedRows],
    encoder: Encoder,
    y: Floats,
    n_classes: int,
    warnings: list[str],
) -> Tasks:
    """`matched` are the data set's rows, and `y` its labels as amounts or class numbers."""
    blocks = tuple(encoder.encode(rows, warnings) for rows in matched)
    return Tasks(
        dataset.task_names,
        dataset.offsets,
        (in_order(matched, blocks),) if encoder.shared else blocks,
        encoder.shared,
        y,
        n_classes,
        weights=dataset.weight,
        base_score=None if dataset.exposure is None else np.log(dataset.exposure),
        categorical=encoder.spaces[0].categorical(matched[0].inputs) if encoder.shared else (),
        origin=encoder.spaces[0].origin(blocks[0].shape[1]) if encoder.shared else None,
    )
