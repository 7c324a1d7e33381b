"""Rows as a format's reader hands them over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from jointfit.errors import InputError
from jointfit.io.cells import cell_numeral
from jointfit.io.column import Column
from jointfit.io.dates import parse_moment
from jointfit.io.file_index import FileIndex
from jointfit.types import Array, Ints, Matrix
from jointfit.wording import quoted

LONGEST_TASK_NAME = 1000


@dataclass(eq=False, kw_only=True)
class Table:
    """Rows with the same columns: a file, a sheet, or some tasks of a JSON body.

    Attributes:
        file: how messages name it.
        name: the task of its rows, if `task` is not set and the format gives a name.
        columns, matrix: the features, and until `assign_roles` has run the other columns as well.
        width: set where `columns` had no header, and are named "1", "2" and so on: how many.
        task, labels, roles: the columns that are not features.
        left_out: why each of the columns with no role is not a feature, by its name.
        numbered: the `columns` beside a matrix that an option gives by position, from 0.
        variables: the arrays that `labels` came from, which `label_columns` may name.
        locate: from a row to its place in the file, such as "line 7".
        positions: each row's place in its file, where a file's tables interleave.
        images: those of its upload, which its cells may name.
        separator: of a CSV file.
        typed: whether the format tells text from numbers, so that the label "1" stays text.
        optional: whether it is one of several sheets, and may be something other than data.
        svmlight: whether `matrix` has the file's own indices, and no stated width.
        file_date_order: for a piece of a file, the order of day and month that its other rows show.
    """

    file: str
    n_rows: int
    name: str | None = None
    columns: list[Column] = field(default_factory=list)
    matrix: Matrix | None = None
    matrix_names: Sequence[str] | None = None
    width: int = 0
    task: Column | None = None
    labels: list[Column] = field(default_factory=list)
    roles: dict[str, Column] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    numbered: dict[int, Column] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    positions: Ints | None = None
    images: FileIndex | None = None
    separator: str | None = None
    typed: bool = False
    optional: bool = False
    svmlight: bool = False
    file_date_order: str | None = None

    @property
    def positional(self) -> bool:
        return self.width > 0

    @property
    def has_names(self) -> bool:
        return self.matrix is None or self.matrix_names is not None

    def feature_names(self) -> list[str]:
        return [*(self.matrix_names or ()), *(column.name for column in self.columns)]

    def where(self, row: int, column: Column | None = None) -> str:
        place = f"{self.file}, {self.locate(row)}" if self.file else self.locate(row)
        return place if column is None else f"{place}, column {quoted(column.name)}"

    def distinct(self, column: Column) -> tuple[Array, list[Any]]:
        try:
            return column.distinct
        except TypeError:
            nested = (isinstance(cell, list | dict | np.ndarray) for cell in column.head(10**6))
            row = next((i for i, found in enumerate(nested) if found), 0)
            raise InputError(
                f"{self.where(row, column)}: a cell holds a list or an object. Give each value "
                "its own column, or name this one in `ignore_columns`."
            ) from None

    def fault(self, column: Column, found: Array, problem: str) -> str:
        """A sentence on the column's first cell among the rows that `found` marks."""
        row = int(np.argmax(found))
        return f"{self.where(row, column)}: {quoted(column.cell(row))} {problem}"

    def refusal(self, column: Column, code: int, problem: str) -> InputError:
        """An error at the first cell that holds the column's distinct value `code`."""
        error = InputError(self.fault(column, found := column.distinct[0] == code, problem))
        error.rows = None if self.positions is None else self.positions[found]
        return error

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            n_rows=len(rows),
            columns=[column.take(rows) for column in self.columns],
            matrix=None if self.matrix is None else self.matrix[rows],
            task=None if self.task is None else self.task.take(rows),
            labels=[column.take(rows) for column in self.labels],
            roles={role: column.take(rows) for role, column in self.roles.items()},
            positions=None if self.positions is None else self.positions[rows],
            locate=lambda row: self.locate(int(rows[row])),
        )

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark that the first rows prove: "both" if they prove both."""
        texts = self._first_texts()
        commas = {n.mark for t in texts if "," in t and (n := cell_numeral(t)) and n.mark}
        dotted = (cell_numeral(text) for text in texts if "." in text)
        wanted = {".", ","} - commas
        marks = commas | {next((n.mark for n in dotted if n and n.mark in wanted), None)}
        return _agreed(marks)

    @cached_property
    def date_order(self) -> str | None:
        """The order of day and month that the first rows prove: "both" if they prove both."""
        texts = (text for text in self._first_texts() if "/" in text or "-" in text[1:3])
        orders = {moment.order for text in texts if (moment := parse_moment(text))}
        return _agreed(orders) or self.file_date_order

    def _first_texts(self) -> list[str]:
        columns = [*self.labels, *self.roles.values(), *self.columns]
        columns = [c for c in columns if c.is_text and c.kind not in ("category", "text", "image")]
        count = max(5, min(200, 20_000 // (len(columns) or 1)))
        return [cell for c in columns for cell in c.head(count) if isinstance(cell, str)]


def _agreed(found: set[str | None]) -> str | None:
    found = found - {None}
    return "both" if len(found) > 1 else next(iter(found), None)


def checked_task_name(name: str, where: str, advice: str = "") -> str:
    if not name.strip():
        raise InputError(f"{where}: the task has no name.{advice}")
    if "\0" in name:
        raise InputError(f"{where}: the task name {quoted(name)} holds a NUL character.")
    if len(name) > LONGEST_TASK_NAME:
        raise InputError(f"{where}: a task name may have up to {LONGEST_TASK_NAME:,} characters.")
    return name
