"""Tasks that share a feature space, but hold different named columns of it.

A task's layout lists the columns that it holds, in its own order.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame
from jointfit.errors import InputError
from jointfit.reading.inputs import Inputs
from jointfit.types import Ints
from jointfit.wording import listed, quoted


def layouts_among(inputs: Inputs, dataset: Dataset, warnings: list[str]) -> Iterator[Ints]:
    """Each task's layout among a model's columns, with -1 for a column that the model lacks."""
    unknown: dict[str, None] = {}
    for t, name in enumerate(dataset.task_names):
        frame, layout = own_columns(dataset, t), np.arange(inputs.width)
        if frame.names is not None and not dataset.sparse_records:
            layout = inputs.places(names := list(frame.columns()))
            unknown |= {names[k]: None for k in np.flatnonzero(layout < 0)}
        if (layout < 0).all():
            raise InputError(f"Task {quoted(name)} has none of the model's columns.")
        yield layout
    if unknown:
        warnings.append(f"The model does not use the {listed(list(unknown), 'column')}.")


def own_columns(dataset: Dataset, t: int) -> Frame:
    return in_layout(dataset.frame(t), dataset.layout(t))


def in_layout(frame: Frame, layout: Ints | None) -> Frame:
    if layout is None or frame.names is None:
        return frame
    d = frame.numbers.shape[1]
    names = [frame.names[j] for j in layout[layout < d]]
    X = frame.numbers[:, layout[layout < d]]
    if sparse.issparse(X):
        X.sort_indices()
    kinds = {name: frame.kinds[name] for name in names if name in frame.kinds}
    return Frame(X, names, kinds, tuple(frame.strings[j - d] for j in layout[layout >= d]))
