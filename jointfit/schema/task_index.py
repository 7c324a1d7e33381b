"""Finding the tasks that a caller means, by a name, a number, a date or a column of them."""

import re
from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any

import numpy as np

from jointfit.data.frame import name_key
from jointfit.display.result_frames import RowKeys
from jointfit.errors import InputError
from jointfit.io.cells import cell_name
from jointfit.io.dataframes import as_cells, column_names, frame_column, is_frame
from jointfit.wording import confidential, listed, quoted

_WHOLE = re.compile(r"(-?\d+)(?:\.0+|,00?)?", re.ASCII)
_MIDNIGHT = " 00:00:00"
_TRUTHS = {"True": "true", "False": "false", "true": "True", "false": "False"}


def without_zeros(name: str) -> str:
    """A spreadsheet or a data frame writes the id 1 as 1.0 once its column has a gap."""
    return found[1] if (found := _WHOLE.fullmatch(name)) else name


def known_task(name: Any, known: Container[str]) -> str:
    """The one known task that is `name` in another spelling, such as 1.0 for 1; else `name`."""
    if (text := str(name)) in known:
        return text
    plain = cell_name(name).replace("\u00a0", " ")
    spellings = {plain, plain.removesuffix(_MIDNIGHT), plain + _MIDNIGHT, _TRUTHS.get(plain, plain)}
    if _WHOLE.fullmatch(plain):
        spellings |= {without_zeros(plain) + zeros for zeros in ("", ".0", ".00")}
    near = [own for own in spellings if own in known]
    return near[0] if len(near) == 1 else text


def tasks_meant(X: Any, task: Any, column: str, known: Collection[str]) -> str | list[str]:
    """One name for all rows of `X`, or one for each.

    Where `task` is None they are in the `column` of a data frame or of records, unless only one
    task is `known`.
    """
    if task is None and (task := _cells_in(X, column)) is None:
        if len(known) == 1:
            return next(iter(known))
        tasks = confidential(listed(list(known), "task"), "tasks")
        raise InputError(
            f"The rows do not say which of the model's {tasks} they belong "
            f"to. Give `task`, or a data frame with the column {quoted(column)}.",
            code="ambiguous",
        )
    if isinstance(task, str) or not np.iterable(task):
        return known_task(task, known)
    cells = as_cells(task)
    if np.ndim(cells[:1]) > 1:
        raise InputError("`task` must be one name, or a single column with a name for each row.")
    names = {c: known_task(c, known) for c in set(cells) if c is not None and c == c}
    try:
        return [names[cell] for cell in cells]
    except KeyError:
        row = next(row for row, cell in enumerate(cells) if cell not in names)
        raise InputError(f"The task is missing for row {row}.") from None


def row_keys(X: Any, task: Any, column: str = "task", only: str | None = None) -> RowKeys:
    """The index of `X`, and in their own type `task`, the tasks in `column`, or the `only` one."""
    if task is None and (task := _cells_in(X, column)) is None:
        task = only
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
    return next((own for own in columns if own is not None and spells(own, tasks)), None)


def _cells_in(X: Any, column: str) -> Any:
    if is_frame(X):
        return frame_column(X, column)
    if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
        key = next((key for key in X[0] if name_key(str(key)) == name_key(column)), None)
        return None if key is None else [row.get(key) for row in X]
    return None
