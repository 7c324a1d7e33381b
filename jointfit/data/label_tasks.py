"""Several label columns are stacked as tasks, named `column`, or `key/column` beside a task column.

A data set therefore has each row of the input once for each of them.
"""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.hashes import frame_hashes, hashed
from jointfit.data.keys import split_task
from jointfit.types import Array


def are_label_columns(dataset: Dataset) -> bool:
    """Whether the tasks are several label columns, with no task column beside them."""
    columns, names = dataset.reading.get("targets", ()), dataset.task_names
    return len(names) > 1 and all(name in columns for name in names)


def of_label_columns(
    dataset: Dataset, wanted: Container[str | None], columns: Container[str]
) -> Dataset | None:
    """The tasks of the `wanted` ones among the label `columns`, if it has any."""
    order = np.flatnonzero([split_task(name, columns)[1] in wanted for name in dataset.task_names])
    if len(order) in (0, len(dataset.task_names)):
        return dataset if len(order) else None
    taken = dataset.take_tasks(order)
    return replace(taken, labels=taken.labels.plain())


def source_rows(dataset: Dataset) -> Array:
    """(n,) a hash of the input's row that each came from.

    That is the row's features, and how many rows with the same came before it in its task.
    """
    features = np.concatenate([frame_hashes(frame) for frame in dataset.frames])
    features += hashed(dataset.time, -2)
    in_task = features + hashed(dataset.row_task, -9)
    order, earlier = np.argsort(in_task, kind="stable"), np.empty(dataset.n_rows, np.int64)
    earlier[order] = np.arange(len(order)) - in_task[order].searchsorted(in_task[order])
    return features + hashed(earlier, -10)
