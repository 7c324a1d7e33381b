"""What labels the rows of an answer's data frame: the input's index, and its tasks' own type."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jointfit.display.result_frames import RowKeys
from jointfit.io.dataframes import as_cells, column_names, frame_column
from jointfit.schema.task_index import TaskIndex, known_task


def row_keys(X: Any, task: Any, tasks: TaskIndex | None = None) -> RowKeys:
    """Without `task`, the rows' tasks are found as `tasks` finds them."""
    if task is None and tasks is not None and (task := tasks.keys_in(X)) is None:
        task = tasks.only
    if not isinstance(task, (str, list)) and np.iterable(task):
        # A copy, and without an index of its own, by which pandas would align it.
        task = task.array.copy() if hasattr(task, "array") else as_cells(task)
    return RowKeys(X.index if hasattr(X, "iloc") else None, task)


def spells(cells: Any, tasks: Sequence[str]) -> bool:
    """Whether each cell is its row's task, perhaps in another type."""
    known = set(tasks)
    return all(
        known_task(cell, known) == name for cell, name in zip(as_cells(cells), tasks, strict=True)
    )


def column_of_tasks(frame: Any, tasks: Sequence[str], likeliest: str) -> Any:
    """The column in which a service found these tasks, since only its model knows the name."""
    columns = (frame_column(frame, name) for name in (likeliest, *column_names(frame)))
    return next((c for c in columns if c is not None and spells(c, tasks)), None)
