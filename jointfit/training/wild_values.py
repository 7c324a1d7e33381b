"""Keeps a wild label, such as a typing error, out of the fit, and names the wild values."""

from collections.abc import Iterator

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.outliers import MOST_NAMED, place_key, wild_cells, wild_labels
from jointfit.types import Floats, Ints
from jointfit.wording import quoted

_REMEDY = "Correct it, or use `preprocess: none` if it is real."


def without_wild_labels(dataset: Dataset, y: Floats, warnings: list[str]) -> Floats:
    """The numeric labels `y`, with NaN for those that are wild for their own task."""
    wild = wild_labels(y if dataset.exposure is None else y / dataset.exposure, dataset.row_task)
    if len(rows := np.flatnonzero(wild)):
        warnings.append(
            f"{_places(dataset, rows, y[rows])}: the label is far from all others of its task, so "
            f"the row was left out. {_REMEDY}"
        )
    return np.where(wild, np.nan, y)


def wild_cell_warnings(dataset: Dataset) -> Iterator[str]:
    """Of the feature values that the encoders take as missing."""
    for column, rows, values in wild_cells(dataset):
        yield (
            f"{_places(dataset, rows, values, column)}: the value in column {quoted(column)} is "
            f"far from all others, so it counts as missing. {_REMEDY}"
        )


def _places(dataset: Dataset, rows: Ints, values: Floats, column: str = "") -> str:
    named = [
        f"{dataset.label_places.get(place_key(value, column)) or dataset.locate(row)} ({value:g})"
        for row, value in zip(rows[:MOST_NAMED].tolist(), values, strict=False)
    ]
    more = len(rows) - len(named := list(dict.fromkeys(named)))
    return "; ".join(named) + (f"; and {more:,} more" if more else "")
