"""The feature columns of one task, and how rows in each form are put into them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame, Kind, dense_columns, stored_values
from jointfit.data.reading import ColumnFormat
from jointfit.errors import InputError
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.table import Table
from jointfit.schema.aligned import AlignedRows
from jointfit.schema.convert import convert
from jointfit.schema.feature_columns import FeatureColumns, with_indices
from jointfit.schema.missing_codes import column_codes, masked
from jointfit.types import Ints, Matrix
from jointfit.wording import Alert, listed, quoted

IN_ORDER = "The model's columns have no names, so these were taken in order."


@dataclass(frozen=True, eq=False)
class TaskColumns:
    """Which columns of a feature space a task holds.

    Attributes:
        inputs: all columns of the space.
        layout: those that the task brought, in its own order, unless that is all of them. -1 is
            one that the model ignores.
        optional: whether a row may lack any of them.
        padded: whether a row without names may be short, and then ends in zeros.
        formats: how the model's columns were written, by name.
    """

    inputs: FeatureColumns
    layout: Ints | None
    optional: bool
    padded: bool
    formats: Mapping[str, ColumnFormat]

    @property
    def width(self) -> int:
        return self.inputs.width if self.layout is None else len(self.layout)

    @cached_property
    def unnamed_width(self) -> int | None:
        """Of a row without names; None unless all columns are numbers or booleans."""
        kinds = {self.inputs.kind(j) for j in self._held.tolist()} if self.inputs.kinds else set()
        return self.width if kinds <= {"number", "boolean"} else None

    def kinds(self) -> dict[str, Kind] | None:
        """By name; None if the columns have no names."""
        if self.inputs.names is None:
            return None
        return {self.inputs.name(j): self.inputs.kind(j) for j in self._held.tolist()}

    def from_rows(self, rows: Any, chosen: Ints | None, context: Context) -> Frame:
        """From the `chosen` rows, or all, of a matrix, records or a data frame's table."""
        if not isinstance(rows, (list, Table)):
            return self._from_matrix(rows if chosen is None else rows[chosen], "`X`", context)
        inputs = self.inputs
        if isinstance(rows, Table):
            rows = rows if chosen is None else rows.take(chosen)
            by_name = set(inputs.places(rows.feature_names())) >= {*self._needed.tolist()}
            if rows.positional and not (by_name and inputs.names):
                return self._from_matrix(
                    as_matrix(rows, rows.columns[-rows.width :], context), "`X`", context
                )
        if inputs.names is None:
            raise InputError(
                "The model's columns have no names, so it cannot match records or a data frame's "
                f"columns. Send rows of {inputs.width} numbers."
            )
        if isinstance(rows, Table):
            return inputs.from_table(rows, self._needed, context)
        records = dict(enumerate(rows)) if chosen is None else {i: rows[i] for i in chosen.tolist()}
        return inputs.from_records(records, self._needed, self._percentages, context)

    def from_dataset(
        self, dataset: Dataset, frame: Frame, t: int, shift: int, context: Context
    ) -> Frame:
        """From rows that are laid out as the data set's task t. `shift` is `Schema.shift`."""
        inputs, where = self.inputs, f"Task {quoted(dataset.task_names[t])}"
        if frame.names is not None and inputs.names is not None:
            places, layout = np.array(inputs.places(frame.columns()), np.int64), dataset.layout(t)
            if not dataset.sparse_records:
                held = places if layout is None else places[layout]
                inputs.require(self._needed, held.tolist(), where)
            bare = self._percentages - _percentages(inputs, dataset.column_formats)
            return inputs.from_frame(frame, places, bare, context)
        if frame.names is not None:
            frame = frame.select(dataset.layout(t))
            if frame.strings:
                name = quoted(frame.strings[0].name)
                raise InputError(f"The model takes numbers alone, and column {name} is not that.")
            context.warn(IN_ORDER)
        X, width = frame.numbers, self.unnamed_width
        if width is not None and (dataset.index_base is not None or dataset.padded):
            # These rows have no stated width, and are padded or cut to the model's.
            if shift or X.shape[1] != width:
                X = with_indices(X := sparse.csr_array(X), X.indices + shift, width)
            before, after = (np.count_nonzero(stored_values(A)) for A in (frame.numbers, X))
            if ignored := before - after:
                context.warn(f"{ignored:,} values at indices never seen in training were ignored.")
        return self._from_matrix(X, where, context)

    def without_codes(self, frame: Frame, context: Context) -> Frame:
        """With NaN for the numbers that stand for a missing value."""
        if not context.missing:
            return masked(frame, self._codes)
        inputs = self.inputs
        spared = [j for j in map(inputs.place, inputs.kinds) if j < inputs.n_numbers]
        return masked(frame, self._codes, context.missing.numbers, spared)

    def _from_matrix(self, X: Matrix, where: str, context: Context) -> Frame:
        if (width := self.unnamed_width) is None:
            raise InputError(
                f"{where} has no column names, and the model needs them: not all its columns are "
                "numbers. Send records, or a file with a header."
            )
        if self.padded and X.shape[1] < width:
            return self.inputs.from_numbers(X, np.arange(X.shape[1]))
        if X.shape[1] != width:
            raise InputError(
                f"{where} has {X.shape[1]} features, and the model needs {width}.",
                code="wrong_width",
            )
        frame = self.inputs.from_numbers(X, self.layout)
        for j in self._percentages:
            # Numbers without names are fractions as a matter of course, unless they are large.
            cells = dense_columns(frame.numbers, [j])[:, 0]
            column = Column(self.inputs.name(j), np.where(np.abs(cells) > 1, cells, 0).tolist())
            table = Table(file=where, n_rows=len(cells), locate=lambda row: f"row {row}")
            convert([(table, column)], "number", context)
        return frame

    @cached_property
    def _held(self) -> Ints:
        return np.arange(self.width) if self.layout is None else self.layout[self.layout >= 0]

    @cached_property
    def _needed(self) -> Ints:
        return np.empty(0, np.int64) if self.optional else self._held

    @cached_property
    def _percentages(self) -> set[int]:
        return _percentages(self.inputs, self.formats)

    @cached_property
    def _codes(self) -> dict[int, list[float]]:
        return column_codes(self.inputs.names, self.inputs.n_numbers, self.formats)


def as_matrix(table: Table, columns: Iterable[Column], context: Context) -> Matrix:
    """Columns that can only be matched by their order, read as numbers."""
    values = [convert([(table, column)], "number", context)[0][0] for column in columns]
    return np.array(values).reshape(len(values), table.n_rows).T


def with_named_columns(
    rows: AlignedRows, given: Any, common: Ints, warnings: list[str]
) -> AlignedRows:
    """Rows of a task never seen, which holds just the columns that `given` names.

    `given` is what the rows were aligned from. `common` are the columns that all tasks hold.
    """
    headers: Iterable[Iterable[str]]
    if isinstance(given, list):
        headers = (given[i] for i in np.arange(len(given))[rows.places])
    elif isinstance(given, Table) and not given.positional:
        headers = [given.feature_names()]
    elif isinstance(given, Frame) and given.names is not None:
        headers = [given.columns()]
    else:
        return rows
    inputs, columns, ends = rows.inputs, list[int](), [0]
    for header in headers:
        columns += (j for j in inputs.places(header) if j >= 0)
        ends.append(len(columns))
    layout = np.flatnonzero(np.bincount(columns, minlength=1) == len(ends) - 1)
    expected = common if columns else np.arange(inputs.width)
    if lacking := [inputs.name(j) for j in np.setdiff1d(expected, layout).tolist() if j >= 0]:
        names = listed(lacking, "column")
        said = f"Rows of a task never seen lack the {names}. Check the names, or add the values."
        warnings.append(Alert(said, "new_gap", names))
    if len(columns) == len(layout) * (len(ends) - 1):
        return rows._replace(layout=layout)
    parts = np.ones(len(columns), bool), columns, ends
    return rows._replace(
        layout=layout, named=sparse.csr_array(parts, (len(ends) - 1, inputs.width))
    )


def _percentages(inputs: FeatureColumns, formats: Mapping[str, ColumnFormat]) -> set[int]:
    """The columns that were written with a % sign."""
    names = (name for name, written in formats.items() if written.get("unit") == "%")
    return set(map(inputs.place, names)) - {-1}
