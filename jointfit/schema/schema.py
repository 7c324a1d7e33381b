"""A model's first stage: rows in any form, matched to the columns that it was trained on."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame, Kind, dense_columns, name_key, stored_values
from jointfit.data.tasks import UNSEEN, groups_of
from jointfit.errors import InputError
from jointfit.io.column import Column
from jointfit.io.context import KIND_OPTIONS, Context
from jointfit.io.dataframes import as_cells, frame_table, is_frame
from jointfit.io.matrices import parse_matrix
from jointfit.io.options import Limits, ReadOptions
from jointfit.io.table import Table
from jointfit.schema.aligned import AlignedRows, _taken
from jointfit.schema.conform import with_roles
from jointfit.schema.convert import numbers
from jointfit.schema.feature_columns import FeatureColumns, with_indices
from jointfit.schema.missing_codes import MissingCodes
from jointfit.schema.role_columns import carried, no_exposure
from jointfit.schema.unseen_columns import named_columns
from jointfit.stage import Stage
from jointfit.types import Array, Ints, Matrix
from jointfit.wording import listed, quoted

_SETTINGS = ("shared", "index_base", "padded", "sparse_records", "reading")
_NOTHING = np.empty(0, dtype=np.int64)
_ALL = slice(None)
_REPEATED_OPTIONS = ("task_column", "label_columns", "ignore_columns", "missing_values")
#: More columns of one kind than this are a matrix, whose kind is never in doubt.
_MOST_NAMED = 200
_OPTIONS, _LIMITS = ReadOptions(), Limits()


@dataclass(frozen=True, eq=False, kw_only=True)
class Schema(Stage):
    """Tasks are given by number. `UNSEEN` is a task never seen, which may hold any column.

    Attributes:
        spaces: the columns of all tasks when `shared`, else of each.
        layouts, task_layout: as in `Dataset`; -1 in a layout is a column that the model ignores.
        numbers: each task's number by its name, where files are read. It is not stored.

    The fields from `index_base` on are the training data set's.
    """

    kind = "matcher"
    spaces: tuple[FeatureColumns, ...]
    shared: bool
    layouts: tuple[Ints, ...] = ()
    task_layout: Ints | None = None
    numbers: Mapping[str, int] = field(default_factory=dict)
    index_base: int | None = None
    padded: bool = False
    sparse_records: bool = False
    reading: Mapping[str, Any] = field(default_factory=dict)
    column_formats: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        task_layout = None if dataset.sparse_records else dataset.task_layout
        return cls(
            spaces=tuple(map(FeatureColumns.of, dataset.frames)),
            shared=dataset.feature_space == "shared",
            layouts=() if task_layout is None else dataset.layouts,
            task_layout=task_layout,
            column_formats=dataset.column_formats,
            **{name: getattr(dataset, name) for name in _SETTINGS[1:]},
        )

    @cached_property
    def missing(self) -> MissingCodes | None:
        codes = self.reading.get("options", {}).get("missing_values")
        return MissingCodes(codes) if codes else None

    @cached_property
    def percentages(self) -> set[str]:
        """The columns that were written with a % sign."""
        return {name for name, own in self.column_formats.items() if own.get("unit") == "%"}

    @cached_property
    def carried_columns(self) -> dict[str, str]:
        """The columns that give a row to predict its `time` and `exposure`, if those are used."""
        used = {"time": "time_kind" in self.reading, "exposure": "exposure" in self.reading}
        options = self.reading.get("options", {})
        return {role: options.get(f"{role}_column", "") for role in used if used[role]}

    @cached_property
    def role_columns(self) -> dict[str, str]:
        """`carried_columns`, and the weight's column, which a row to predict may lack."""
        weight = self.reading.get("options", {}).get("weight_column")
        return self.carried_columns | ({"weight": weight} if weight else {})

    @cached_property
    def task_column(self) -> str:
        """Where the rows to predict name their tasks."""
        return self.reading.get("options", {}).get("task_column", "task")

    def upload_options(self) -> dict[str, Any]:
        """The options that read further labelled rows as the training rows were read."""
        own = self.reading.get("options", {})
        options = {name: own[name] for name in _REPEATED_OPTIONS if name in own}
        columns = (self.columns(UNSEEN) or {}) if self.shared else {}
        for option, kind in KIND_OPTIONS.items():
            names = [name for name in columns if columns[name] == kind]
            options |= {option: names} if 0 < len(names) <= _MOST_NAMED else {}
        return options

    def conform(self, dataset: Dataset) -> Dataset:
        """The data set with the time, weight and other roles that this model gives its columns."""
        return with_roles(dataset, self._context([]))

    def align(
        self, X: Any, task: int | Ints, warnings: list[str] | None = None, **given: Any
    ) -> list[AlignedRows]:
        """A data frame or what `parse_matrix` takes: rows of one task or each of its own.

        `given` may hold the rows' `exposure` and `time`, for rows that do not name their own.
        """
        if isinstance(X, Dataset):
            return self._align_dataset(X, np.asarray(task), [] if warnings is None else warnings)
        if given and (unknown := given.keys() - {"exposure", "time"}):
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
        rows = frame_table(X) if is_frame(X) else parse_matrix(X)
        context = self._context([] if warnings is None else warnings)
        roles = self._carried(rows, given, context) if self.role_columns else {}
        if isinstance(task, int):
            own = self._matched(self._from_rows(rows, None, task, context), task, task, roles)
            return [own if task != UNSEEN else self._unseen(own, rows, context.warnings)]
        if (n := _count(rows)) != len(task):
            raise InputError(f"There are {n} rows but {len(task)} task names.")
        groups, matched = groups_of(self._arrangements(task)), []
        for places in groups:
            first = int(task[places[0]])
            frame = self._from_rows(rows, places if len(groups) > 1 else None, first, context)
            own = self._matched(frame, first, task[places], roles, places)
            matched.append(own if first != UNSEEN else self._unseen(own, rows, context.warnings))
        return matched or self.align(X, 0)

    def _align_dataset(
        self, dataset: Dataset, tasks: Ints, warnings: list[str]
    ) -> list[AlignedRows]:
        """The data set's task t is our `tasks[t]`. Tasks laid out alike make one group."""
        dataset, T, matched = self.conform(dataset), len(tasks), []
        roles = {role: getattr(dataset, role) for role in self.role_columns}
        roles["time_offset"] = dataset.time_offset
        if roles.get("exposure", 1) is None:
            raise no_exposure("The data set", self.carried_columns["exposure"])
        if roles.get("time", 0) is None:
            roles["time"] = np.full(dataset.n_rows, np.nan)
        theirs = np.zeros(T, np.int64) if dataset.task_layout is None else dataset.task_layout
        if dataset.feature_space == "per_task" or not self.shared:
            theirs = np.arange(T)
        ours = self._arrangements(tasks) + 1
        groups, row_task = groups_of(theirs * (ours.max() + 1) + ours), tasks[dataset.row_task]
        for group in groups:
            t, first, frame = int(group[0]), int(tasks[group[0]]), dataset.frames[0]
            places: slice | Ints = _ALL
            if len(groups) > 1:
                places = np.concatenate([np.arange(*dataset.offsets[k : k + 2]) for k in group])
                frame = frame.take(places) if len(group) > 1 else dataset.frame(t)
            frame = self._from_frame(dataset, frame, t, first, warnings)
            own = self._matched(frame, first, row_task[places], roles, places)
            if first == UNSEEN:
                own = self._unseen(own, dataset.own_frame(t), warnings)
            matched.append(own)
        return matched

    def extended(self, dataset: Dataset, n_tasks: int, warnings: list[str]) -> Self:
        """This schema of `n_tasks` tasks, with the data set's tasks after them."""
        dataset = self.conform(dataset)
        frames = map(dataset.own_frame, range(len(dataset.task_names)))
        if not self.shared:
            new = list(map(FeatureColumns.of, frames))
            if shift := self.shift(dataset):
                new = [FeatureColumns(inputs.width + shift, None, {}) for inputs in new]
            column_formats = {**dataset.column_formats, **self.column_formats}
            return replace(self, spaces=(*self.spaces, *new), column_formats=column_formats)
        inputs = self.spaces[0]
        if inputs.names is None or self.sparse_records:
            return self
        layouts = list(self.layouts or [np.arange(inputs.width)])
        task_layout = [0] * n_tasks if self.task_layout is None else self.task_layout.tolist()
        unknown: dict[str, None] = {}
        for name, frame in zip(dataset.task_names, frames, strict=True):
            layout = np.arange(inputs.width)
            if frame.names is not None and not dataset.sparse_records:
                layout = np.array(inputs.places(names := list(frame.columns())), np.int64)
                unknown |= {names[k]: None for k in np.flatnonzero(layout < 0)}
            if inputs.width and (layout < 0).all():
                raise InputError(f"Task {quoted(name)} has none of the model's columns.")
            if not np.array_equal(layout, layouts[-1]):
                layouts.append(layout)
            task_layout.append(len(layouts) - 1)
        if unknown:
            warnings.append(f"The model does not use the {listed(list(unknown), 'column')}.")
        if not self.layouts and len(layouts) == 1:
            return self
        return replace(self, layouts=tuple(layouts), task_layout=np.array(task_layout))

    def take_tasks(self, order: Ints) -> Self:
        if not self.shared:
            return replace(self, spaces=tuple(self.spaces[t] for t in order))
        if self.task_layout is None:
            return self
        return replace(self, task_layout=self.task_layout[order])

    def space(self, task: int) -> int:
        return 0 if self.shared or task == UNSEEN else task

    def inputs(self, task: int) -> FeatureColumns:
        return self.spaces[0 if self.shared else self.space(task)]

    def input_width(self, task: int) -> int | None:
        """Of an unnamed row; None if only records will do."""
        inputs, layout = self.inputs(task), self._layout(task)
        if layout is None:
            return inputs.unnamed_width
        kinds = {inputs.kind(j) for j in layout[layout >= 0]} if inputs.kinds else set()
        return len(layout) if kinds <= {"number", "boolean"} else None

    def columns(self, task: int) -> dict[str, Kind] | None:
        """The named columns that a row of the task needs."""
        inputs, layout = self.inputs(task), self._layout(task)
        if inputs.names is None:
            return None
        places = range(inputs.width) if layout is None else layout[layout >= 0].tolist()
        return {inputs.name(j): inputs.kind(j) for j in places}

    def width(self, task: int) -> int:
        """How many feature columns the task has."""
        return self.inputs(task).width if (own := self._layout(task)) is None else len(own)

    def trained(self, numbers: Mapping[str, int]) -> Self:
        """For the readers of files, which know tasks by name."""
        return replace(self, numbers=numbers)

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = {name: getattr(self, name) for name in _SETTINGS}, dict[str, Array]()
        if self.task_layout is not None:
            arrays["encoder_task_layout"] = self.task_layout
            arrays["encoder_layouts"] = np.concatenate(self.layouts)
            arrays["encoder_layout_ends"] = np.cumsum([len(layout) for layout in self.layouts])
        settings["spellings"] = self.column_formats
        return settings | {"spaces": list(map(asdict, self.spaces))}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        layouts = []
        if "encoder_layouts" in arrays:
            layouts = np.split(arrays["encoder_layouts"], arrays["encoder_layout_ends"][:-1])
        return cls(
            spaces=tuple(FeatureColumns(**inputs) for inputs in settings["spaces"]),
            layouts=tuple(layouts),
            column_formats=settings.get("spellings", {}),
            task_layout=arrays.get("encoder_task_layout"),
            **{name: settings[name] for name in _SETTINGS if name in settings},
        )

    def _arrangements(self, tasks: Ints) -> Ints:
        """For each of `tasks`, a code that is equal where their columns are."""
        if not self.shared:
            return tasks
        if self.task_layout is None:
            return np.zeros_like(tasks)
        return np.where(tasks == UNSEEN, -1, self.task_layout[tasks])

    def _matched(
        self,
        frame: Frame,
        first: int,
        task: int | Ints,
        roles: Mapping[str, Any],
        places: slice | Ints = _ALL,
    ) -> AlignedRows:
        space, task = self.space(first), task if self.shared else first
        inputs, layout = self.spaces[space], self._layout(first)
        if self.missing:
            spared = [j for j in map(inputs.place, inputs.kinds) if j < inputs.n_numbers]
            frame = self.missing.in_frame(frame, spared)
        matched = AlignedRows(frame, task, space, inputs, layout, places)
        return matched._replace(**_taken(roles, places)) if roles else matched

    @cached_property
    def _common_columns(self) -> Ints:
        return reduce(np.intersect1d, self.layouts)

    def _unseen(self, rows: AlignedRows, given: Any, warnings: list[str]) -> AlignedRows:
        """The rows of a task never seen, which holds the columns that `given` names."""
        if not self.layouts or rows.inputs.names is None or not len(rows.frame):
            return rows
        headers: Iterable[Iterable[str]]
        if isinstance(given, list):
            headers = (given[i] for i in np.arange(len(given))[rows.places])
        elif isinstance(given, Table) and not given.positional:
            headers = [given.feature_names()]
        elif isinstance(given, Frame) and given.names is not None:
            headers = [given.columns()]
        else:
            return rows
        layout, named = named_columns(headers, rows.inputs, self._common_columns, warnings)
        return rows._replace(layout=layout, named=named)

    def _carried(self, rows: Any, given: Mapping[str, Any], context: Context) -> dict[str, Any]:
        n = _count(rows)
        table = Table(file="", n_rows=n, locate=lambda row: f"Record {row}")
        for role, name in self.role_columns.items():
            if (cells := given.get(role)) is not None:
                cells = as_cells(cells) if np.ndim(np.array(cells, object)) else [cells] * n
                if len(cells) != n:
                    raise InputError(f"`X` has {n:,} rows, and `{role}` has {len(cells):,} values.")
                table.roles[role] = Column(role, cells)
            elif isinstance(rows, Table) and name:
                if own := [column for column in rows.columns if column.key == name_key(name)]:
                    table.roles[role] = own[0]
            elif isinstance(rows, list) and name:
                keys = (name if name in row else _key_like(name, row) for row in rows)
                found = list(zip(rows, keys, strict=True))
                if any(key is not None for _, key in found):
                    table.roles[role] = Column(name, [row.get(key) for row, key in found])
        return carried(table, context)

    def _layout(self, task: int) -> Ints | None:
        if self.task_layout is None or task == UNSEEN:
            return None
        return self.layouts[self.task_layout[task]]

    def _needed(self, task: int) -> Ints:
        """The columns that may not be absent."""
        if self.sparse_records or (task == UNSEEN and self.layouts):
            return _NOTHING
        layout = self._layout(task)
        return np.arange(self.inputs(task).width) if layout is None else layout[layout >= 0]

    def _context(self, warnings: list[str]) -> Context:
        return Context(_OPTIONS, _LIMITS, self, warnings=warnings)

    def _from_rows(self, rows: Any, chosen: Ints | None, task: int, context: Context) -> Frame:
        if not isinstance(rows, (list, Table)):
            X = rows if chosen is None else rows[chosen]
            return self._from_unnamed(X, task, "`X`", context)
        inputs = self.inputs(task)
        if isinstance(rows, Table):
            rows = rows if chosen is None else rows.take(chosen)
            by_name = set(inputs.places(rows.feature_names())) >= {*self._needed(task).tolist()}
            if rows.positional and not (by_name and inputs.names):
                own = rows.columns[-rows.width :]
                X = np.column_stack([numbers(rows, c, "number", context, {}) for c in own])
                return self._from_unnamed(X, task, "`X`", context)
        if inputs.names is None:
            raise InputError(
                "The model's columns have no names, so it cannot match records or a data frame's "
                f"columns. Send rows of {inputs.width} numbers."
            )
        if isinstance(rows, Table):
            return inputs.from_table(rows, self._needed(task), context)
        records = dict(enumerate(rows)) if chosen is None else {i: rows[i] for i in chosen.tolist()}
        return inputs.from_records(records, self._needed(task), context)

    def _from_unnamed(self, X: Matrix, task: int, where: str, context: Context) -> Frame:
        inputs, layout = self.inputs(task), self._layout(task)
        if (width := inputs.unnamed_width if layout is None else self.input_width(task)) is None:
            raise InputError(
                f"{where} has no column names, and the model needs them: not all its columns are "
                "numbers. Send records, or a file with a header."
            )
        if self.padded and X.shape[1] < width:
            return inputs.from_numbers(X, np.arange(X.shape[1]))
        if X.shape[1] != width:
            raise InputError(
                f"{where} has {X.shape[1]} features, and the model needs {width}.",
                code="wrong_width",
            )
        frame = inputs.from_numbers(X, layout)
        for name in self.percentages.intersection(inputs.names or ()) if self.percentages else ():
            # Numbers without names are fractions as a matter of course, unless they are large.
            cells = dense_columns(frame.numbers, [inputs.place(name)])[:, 0]
            column = Column(name, np.where(np.abs(cells) > 1, cells, 0).tolist())
            table = Table(file=where, n_rows=len(cells), locate=lambda row: f"row {row}")
            numbers(table, column, "number", context, dict(self.column_formats[name]))
        return frame

    def _from_frame(
        self, dataset: Dataset, frame: Frame, t: int, task: int, warnings: list[str]
    ) -> Frame:
        """`frame` holds rows that are laid out as the data set's task t is."""
        inputs, where = self.inputs(task), f"Task {quoted(dataset.task_names[t])}"
        if frame.names is not None and inputs.names is not None:
            places, layout = np.array(inputs.places(frame.columns()), np.int64), dataset.layout(t)
            if not dataset.sparse_records:
                held = places if layout is None else places[layout]
                inputs.require(self._needed(task), held.tolist(), where)
            theirs = {
                name_key(n) for n, own in dataset.column_formats.items() if own.get("unit") == "%"
            }
            bare = {name for name in self.percentages if name_key(name) not in theirs}
            return inputs.from_frame(frame, places, bare, self._context(warnings))
        if frame.names is not None:
            frame = frame.select(dataset.layout(t))
            if frame.strings:
                name = quoted(frame.strings[0].name)
                raise InputError(f"The model takes numbers alone, and column {name} is not that.")
            warnings.append("The model's columns have no names, so these were taken in order.")
        X, width = frame.numbers, self.input_width(task)
        if width is not None and (dataset.index_base is not None or dataset.padded):
            # These rows have no stated width, and are padded or cut to the model's.
            if (shift := self.shift(dataset)) or X.shape[1] != width:
                X = with_indices(X := sparse.csr_array(X), X.indices + shift, width)
            before, after = (np.count_nonzero(stored_values(A)) for A in (frame.numbers, X))
            if ignored := before - after:
                warnings.append(
                    f"{ignored:,} values at indices never seen in training were ignored."
                )
        return self._from_unnamed(X, task, where, self._context(warnings))

    def shift(self, dataset: Dataset) -> int:
        """What to add to the data set's column numbers, to count indices as in training."""
        if dataset.index_base is None or self.index_base is None:
            return 0
        return dataset.index_base - self.index_base


def _key_like(name: str, record: Mapping[str, Any]) -> str | None:
    wanted = name_key(name)
    return next((key for key in record if name_key(str(key)) == wanted), None)


def _count(rows: Any) -> int:
    if isinstance(rows, Table):
        return rows.n_rows
    return len(rows) if isinstance(rows, list) else rows.shape[0]
