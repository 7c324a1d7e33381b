"""A model's tasks: their names, the columns that name them, and what an unseen one gets."""

import difflib
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from jointfit.data.frame import name_key
from jointfit.data.keys import KeyedName, TaskKeys, slashed_keys
from jointfit.data.tasks import UNSEEN
from jointfit.errors import InputError, UnknownTaskError
from jointfit.io.cells import cell_name, keyed_name
from jointfit.io.dataframes import as_cells, frame_column, is_frame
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
    near = [spelling for spelling in spellings if spelling in known]
    return near[0] if len(near) == 1 else text


def key_columns(task_column: str | Sequence[str] | None) -> tuple[str, ...]:
    """The columns that name the tasks, under this option."""
    return (task_column,) if isinstance(task_column, str) else tuple(task_column or ["task"])


@dataclass(frozen=True, eq=False)
class TaskIndex:
    """Tasks are numbered by their place in `names`. Rows name theirs in the `key_columns`.

    Where those are several, `keys` has each task's values in them. With `visible`, any other
    task is treated as if the model did not have it.
    """

    names: Sequence[str] = ()
    key_columns: tuple[str, ...] = ("task",)
    keys: TaskKeys | None = None
    visible: Sequence[str] | None = None

    @cached_property
    def numbers(self) -> dict[str, int]:
        numbers = {name: t for t, name in enumerate(self.names)}
        return numbers if self.visible is None else {name: numbers[name] for name in self.visible}

    def __contains__(self, name: object) -> bool:
        return self.spelled(name) in self.numbers

    @property
    def only(self) -> str | None:
        """The one task, if there is just one. Rows that name no task belong to it."""
        return next(iter(self.numbers)) if len(self.numbers) == 1 else None

    def spelled(self, name: Any, any_case: bool = False) -> str:
        """The name of the task that is meant, such as "1" for 1.0. An unseen one stays as it is."""
        if isinstance(name, list | tuple):
            name = keyed_name(name)
        if self.keys is not None and isinstance(name, str):
            if name in self.numbers or (key := self.keys.key_of(name)) is None:
                return name
            values = zip(self._key_values, key, strict=True)
            return KeyedName.of(known.spelled(value, any_case) for known, value in values)
        if any_case and name not in self.numbers and (found := self._folded.get(name_key(name))):
            return found
        return known_task(name, self.numbers)

    def number(self, name: Any) -> int:
        """The task's number. A task never seen falls back on `UNSEEN`: what all tasks share."""
        return self.numbers.get(self.spelled(name), UNSEEN)

    def listed(self) -> str:
        """For a message, unless its reader may not learn the names."""
        return confidential(listed([*self.numbers], "task"), "tasks")

    def unknown(self, name: Any) -> UnknownTaskError:
        """The error for a caller who did not ask for that fall-back."""
        near = difflib.get_close_matches(str(name)[:200], [*self.numbers][:2000])
        known = listed(near or [*self.numbers], "task")
        hint = confidential(f" Did you mean {known}?" if near else f" It has {known}.")
        return UnknownTaskError(f"The model has no task {quoted(name)}.{hint}")

    def keys_in(self, X: Any) -> Any:
        """The cells that name the tasks of a data frame or of records; None if it has none."""
        columns = [_column_in(X, name) for name in self.key_columns]
        if len(columns) == 1:
            return columns[0]
        lacks_one = any(column is None for column in columns)
        return None if lacks_one else _joined(zip(*map(as_cells, columns), strict=True))

    def of_rows(self, X: Any, task: Any = None) -> str | list[str]:
        """One name for all rows of `X`, or one for each: from `task`, else from `X` itself.

        With several key columns, a tuple of their values stands for a name.
        """
        if task is None and (task := self.keys_in(X)) is None and (task := self.only) is None:
            raise InputError(
                f"The rows do not say which of the model's {self.listed()} they "
                "belong to. Give `task`, or a data frame with the "
                f"{listed(self.key_columns, 'column')}.",
                code="ambiguous",
            )
        several = len(self.key_columns) > 1
        if isinstance(task, str) or not np.iterable(task):
            return self.spelled(task)
        if several and isinstance(task, tuple) and np.shape(task) == (len(self.key_columns),):
            return self.of_rows(X, [task])[0]
        cells = self.keys_in(task) if several and is_frame(task) else as_cells(task)
        if several and cells and np.shape(cells[0]) == (len(self.key_columns),):
            cells = _joined(cells)
        if self.keys is not None and cells:
            slashed_keys(cells, self.keys.slashed)
        if cells is None or np.ndim(cells[:1]) > 1:
            raise InputError(
                "`task` must be one name, or a single column with a name for each row."
            )
        names = {
            cell: self.spelled(cell) for cell in set(cells) if cell is not None and cell == cell
        }
        try:
            return [names[cell] for cell in cells]
        except KeyError:
            row = next(row for row, cell in enumerate(cells) if cell not in names)
            raise InputError(f"The task is missing for row {row}.") from None

    @cached_property
    def _key_values(self) -> list["TaskIndex"]:
        """For each key column, its values as if they were tasks, to spell them as known."""
        assert self.keys is not None
        columns = zip(*(self.keys.keys[t] for t in self.numbers.values()), strict=True)
        return [TaskIndex(list(dict.fromkeys(values))) for values in columns]

    @cached_property
    def _folded(self) -> dict[str, str | None]:
        """Each name by its `name_key`, with None for a key that two tasks share."""
        folded: dict[str, str | None] = {}
        for name in self.numbers:
            key = name_key(cell_name(name))
            folded[key] = None if key in folded else name
        return folded


def _column_in(X: Any, name: str) -> Any:
    """The cells of a data frame's column, or of a key of records; None if there is none."""
    if is_frame(X):
        return frame_column(X, name)
    if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
        key = next((key for key in X[0] if name_key(str(key)) == name_key(name)), None)
        return None if key is None else [row.get(key) for row in X]
    return None


def _joined(keys: Iterable[Sequence[Any]]) -> list[str | None]:
    """Each row's task, or None where its key has a blank."""
    name_of = cache(keyed_name)
    return [name_of(tuple(key)) or None for key in keys]
