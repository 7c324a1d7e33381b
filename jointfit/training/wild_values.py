"""Keeps a wild label, such as a typing error, out of the fit, and names the wild values."""

from collections.abc import Iterator

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.outliers import wild_cells, wild_labels
from jointfit.types import Floats, Ints
from jointfit.wording import quoted

_MOST_NAMED, _MOST_FRAMES = 5, 50
_REMEDY = "Correct it, or use `preprocess: none` if it is real."


def without_wild_labels(dataset: Dataset, y: Floats, warnings: list[str]) -> Floats:
    """The numeric labels `y`, with NaN for those that are wild for their own task."""
    rates = y if dataset.exposure is None else y / dataset.exposure
    wild = wild_labels(rates, dataset.row_task)
    if len(rows := np.flatnonzero(wild)):
        warnings.append(
            f"{_places(dataset, rows, y)}: the label is far from all others of its task, so the "
            f"row was left out. {_REMEDY}"
        )
    return np.where(wild, np.nan, y) if len(rows) else y


def wild_cell_warnings(dataset: Dataset) -> Iterator[str]:
    """Of the feature values that the encoders take as missing."""
    for frame, span in list(zip(dataset.frames, dataset.frame_rows(), strict=True))[:_MOST_FRAMES]:
        if (wild := wild_cells(frame.numbers)) is None:
            continue
        for j in np.flatnonzero(wild.any(axis=0))[:_MOST_NAMED]:
            name = frame.names[j] if frame.names else str(j)
            rows = np.flatnonzero(wild[:, j])
            values = np.zeros(dataset.n_rows)
            values[span][rows] = [frame.numbers[row, j] for row in rows]
            yield (
                f"{_places(dataset, rows + span.start, values)}: the value in column "
                f"{quoted(name)} is far from all others, so it counts as missing. {_REMEDY}"
            )


def _places(dataset: Dataset, rows: Ints, values: Floats) -> str:
    named = [f"{dataset.locate(row)} ({values[row]:g})" for row in rows[:_MOST_NAMED].tolist()]
    more = len(rows) - len(named)
    return "; ".join(named) + (f"; and {more:,} more" if more else "")
