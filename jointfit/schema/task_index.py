"""A model's tasks: their names, the columns that name them, and what an unseen one gets."""

import difflib
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jointfit.data.frame import name_key
from jointfit.data.tasks import UNSEEN
from jointfit.errors import InputError, UnknownTaskError
from jointfit.io.cells import cell_name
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


@dataclass(frozen=True, eq=False)
class TaskIndex:
    """Tasks are numbered by their place in `names`. Rows name theirs in the `key_columns`."""

    names: Sequence[str] = ()
    key_columns: tuple[str, ...] = ("task",)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: t for t, name in enumerate(self.names)}

    def __contains__(self, name: object) -> bool:
        return self.spelled(name) in self.numbers

    @property
    def only(self) -> str | None:
        """The one task, if there is just one. Rows that name no task belong to it."""
        return self.names[0] if len(self.names) == 1 else None

    def spelled(self, name: Any, any_case: bool = False) -> str:
        """The name of the task that is meant, such as "1" for 1.0. An unseen one stays as it is."""
        if any_case and name not in self.numbers and (found := self._folded.get(name_key(name))):
            return found
        return known_task(name, self.numbers)

    def number(self, name: Any) -> int:
        """The task's number. A task never seen falls back on `UNSEEN`: what all tasks share."""
        return self.numbers.get(self.spelled(name), UNSEEN)

    def listed(self) -> str:
        """For a message, unless its reader may not learn the names."""
        return confidential(listed(self.names, "task"), "tasks")

    def unknown(self, name: Any) -> UnknownTaskError:
        """The error for a caller who did not ask for that fall-back."""
        near = difflib.get_close_matches(str(name)[:200], self.names[:2000])
        known = listed(near or self.names, "task")
        hint = confidential(f" Did you mean {known}?" if near else f" It has {known}.")
        return UnknownTaskError(f"The model has no task {quoted(name)}.{hint}")

    def keys_in(self, X: Any) -> Any:
        """The cells that name the tasks of a data frame or of records; None if it has none."""
        (column,) = self.key_columns
        if is_frame(X):
            return frame_column(X, column)
        if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
            key = next((key for key in X[0] if name_key(str(key)) == name_key(column)), None)
            return None if key is None else [row.get(key) for row in X]
        return None

    def of_rows(self, X: Any, task: Any = None) -> str | list[str]:
        """One name for all rows of `X`, or one for each: from `task`, else from `X` itself."""
        if task is None and (task := self.keys_in(X)) is None and (task := self.only) is None:
            raise InputError(
                f"The rows do not say which of the model's {self.listed()} they "
                "belong to. Give `task`, or a data frame with the "
                f"{listed(self.key_columns, 'column')}.",
                code="ambiguous",
            )
        if isinstance(task, str) or not np.iterable(task):
            return self.spelled(task)
        cells = as_cells(task)
        if np.ndim(cells[:1]) > 1:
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
    def _folded(self) -> dict[str, str | None]:
        """Each name by its `name_key`, with None for a key that two tasks share."""
        folded: dict[str, str | None] = {}
        for name in self.names:
            key = name_key(cell_name(name))
            folded[key] = None if key in folded else name
        return folded
