"""Where in the input the few values were that a later message may have to name."""

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.outliers import MOST_NAMED, place_key, wild_cells, wild_labels
from jointfit.schema.stack import Stack


def value_places(stack: Stack, dataset: Dataset) -> dict[str, str]:
    """For `Dataset.label_places`. The largest label may turn out wild once more rows join these."""
    y, rows = dataset.labels.as_numbers(), np.arange(dataset.n_rows)
    marked = {"first_negative": y < 0, "first_zero": y == 0}
    if dataset.labels.values is None or "targets" in dataset.reading:
        wild = np.flatnonzero(wild_labels(y, dataset.row_task))[:MOST_NAMED]
        marked |= {place_key(y[i]): rows == i for i in [np.nan_to_num(abs(y)).argmax(), *wild]}
    places = {}
    for key, found in marked.items():
        if found.any():
            block, row = stack.first(found)
            places[key] = block.table.where(row, block.labels)
    for column, wild, values in wild_cells(dataset):
        for i, value in zip(wild[:MOST_NAMED], values, strict=False):
            block, row = stack.first(rows == i)
            places[place_key(value, column)] = block.table.where(row)
    return places
