"""What a model knows of its columns and tasks, and the one way in for new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.findings import for_a_model
from jointfit.data.frame import Frame, Kind, name_key
from jointfit.data.keys import TaskKeys
from jointfit.data.reading import ColumnFormat, Reading
from jointfit.data.tasks import UNSEEN, groups_of
from jointfit.errors import InputError
from jointfit.io.context import KIND_OPTIONS, Context, Expected
from jointfit.io.dataframes import frame_table, is_frame
from jointfit.io.matrices import parse_matrix
from jointfit.io.options import Limits, ReadOptions
from jointfit.io.table import Table
from jointfit.schema import conform
from jointfit.schema.aligned import AlignedRows, taken
from jointfit.schema.data_warnings import lookalike_tasks
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.schema.periods import Periods
from jointfit.schema.role_columns import no_exposure, predicting_roles, role_table, role_values
from jointfit.schema.task_columns import TaskColumns, with_named_columns
from jointfit.schema.task_index import TaskIndex, key_columns
from jointfit.schema.vector_columns import spread_columns, spread_record
from jointfit.schema.views import resolve_views
from jointfit.schema.zones import frame_in_zones, on_clock
from jointfit.stage import Stage
from jointfit.types import Array, Ints
from jointfit.wording import listed, quoted

_SETTINGS = ("shared", "key_groupings", "index_base", "padded", "sparse_records", "reading")
_ALL = slice(None)
_REPEATED_OPTIONS = (
    *("task_column", "label_columns", "ignore_columns"),
    *("missing_values", "detect_missing", "unlabelled_value", "absent_rows"),
)
#: More columns of one kind than this are a matrix, whose kind is never in doubt.
_MOST_NAMED = 200
_LIMITS = Limits()


@dataclass(frozen=True, eq=False, kw_only=True)
class Schema(Stage):
    """Each column's name, kind, role and format, as they were in training.

    Methods take a task by its number. `UNSEEN` is a task never seen, which may hold any column.

    Attributes:
        spaces: the names and kinds of the features: of all tasks when `shared`, else of each.
        layouts, task_layout: as in `Dataset`; -1 in a layout is a column that the model ignores.
        task_names: not stored here, as the model's `info` has them.
        visible_tasks: the only tasks that rows may name; see `Model.for_tasks`.
        key_groupings: `TaskKeys.groupings`, as the first training's tasks showed them.
        reading: its `options` give the other columns their roles.

    The fields from `index_base` on are the training data set's.
    """

    kind = "matcher"
    spaces: tuple[FeatureColumns, ...]
    shared: bool
    layouts: tuple[Ints, ...] = ()
    task_layout: Ints | None = None
    task_names: Sequence[str] = ()
    visible_tasks: Sequence[str] | None = None
    key_groupings: Sequence[Sequence[int]] = ()
    index_base: int | None = None
    padded: bool = False
    sparse_records: bool = False
    reading: Reading = field(default_factory=Reading)
    column_formats: Mapping[str, ColumnFormat] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        task_layout = None if dataset.sparse_records else dataset.task_layout
        shared = dataset.feature_space == "shared"
        keys = TaskKeys.of(dataset.task_names, dataset.reading)
        return cls(
            spaces=tuple(map(FeatureColumns.of, dataset.frames)),
            shared=shared,
            key_groupings=keys.with_groupings().groupings if keys and shared else (),
            layouts=() if task_layout is None else dataset.layouts,
            task_layout=task_layout,
            task_names=dataset.task_names,
            column_formats=dataset.column_formats,
            **{name: getattr(dataset, name) for name in _SETTINGS[2:]},
        )

    @cached_property
    def tasks(self) -> TaskIndex:
        keys = TaskKeys.of(self.task_names, self.reading)
        keys = keys and replace(keys, groupings=self.key_groupings)
        columns = key_columns(self.options.task_column)
        return TaskIndex(self.task_names, columns, keys, self.visible_tasks)

    @cached_property
    def options(self) -> ReadOptions:
        """Those of the training upload that hold for all later rows."""
        return ReadOptions(**self.reading.get("options", {}), sparse_records=self.sparse_records)

    @cached_property
    def expected(self) -> Expected:
        """What the readers of files may know of the model."""
        return Expected(
            kinds={name_key(name): kind for name, kind in self.columns_of(self.task_names).items()},
            formats={name_key(name): written for name, written in self.column_formats.items()},
            tasks=self.tasks.numbers,
            n_features=self.width(UNSEEN),
            shared=self.shared,
            named=self.spaces[0].names is not None,
            reading=self.reading,
        )

    @cached_property
    def views(self) -> dict[str, Ints]:
        """The columns of each view of the rows. Tasks with features of their own have none."""
        return resolve_views(self.options.views or {}, self.spaces[0]) if self.shared else {}

    @cached_property
    def role_columns(self) -> dict[str, str]:
        """The columns that give a row to predict its `time`, `exposure` and `weight`."""
        return predicting_roles(self.reading)

    @property
    def carried_columns(self) -> dict[str, str]:
        """Those of `role_columns` on which a prediction itself depends."""
        return {role: name for role, name in self.role_columns.items() if role != "weight"}

    @cached_property
    def percentages(self) -> set[str]:
        """The columns that were written with a % sign."""
        return {name for name, written in self.column_formats.items() if written.get("unit") == "%"}

    def space(self, task: int) -> int:
        return 0 if self.shared or task == UNSEEN else task

    def inputs(self, task: int) -> FeatureColumns:
        return self.spaces[self.space(task)]

    def width(self, task: int) -> int:
        """How many feature columns the task has."""
        return self._task_columns(task).width

    def input_width(self, task: int) -> int | None:
        """Of an unnamed row; None if only records will do."""
        return self._task_columns(task).unnamed_width

    def columns(self, task: int) -> dict[str, Kind] | None:
        """The named columns that a row of the task needs."""
        return self._task_columns(task).kinds()

    def columns_of(self, tasks: Sequence[str]) -> dict[str, Kind]:
        """The named columns of any of these tasks. Without a shared space, a new task has none."""
        numbers = (
            [UNSEEN] if self.shared else [self.tasks.number(t) for t in tasks if t in self.tasks]
        )
        return {name: kind for t in numbers for name, kind in (self.columns(t) or {}).items()}

    def upload_options(self) -> dict[str, Any]:
        """The options that read further labelled rows as the training rows were read."""
        stated = self.reading.get("options", {})
        options = {name: stated[name] for name in _REPEATED_OPTIONS if name in stated}
        columns = self.columns_of(())
        for option, kind in KIND_OPTIONS.items():
            names = [name for name in columns if columns[name] == kind]
            options |= {option: names} if 0 < len(names) <= _MOST_NAMED else {}
        return options | dict(self.reading.get("default_format", {}))

    def align(
        self, X: Any, task: int | Ints, warnings: list[str] | None = None, **given: Any
    ) -> list[AlignedRows]:
        """New rows in the model's own columns, in one group for each set of columns.

        Args:
            X: a matrix, records, a data frame, or a `Dataset`.
            task: the number of all rows' task or of each row's; for a data set, of each task.
            given: the `exposure` and `time` of rows that do not hold their own.
        """
        context = self._context([] if warnings is None else warnings)
        if isinstance(X, Dataset):
            return self._align_dataset(self._with_roles(X), np.asarray(task), context)
        if given and (unknown := given.keys() - {"exposure", "time"}):
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
        rows: Any = frame_table(X) if is_frame(X) else parse_matrix(X)
        n = (
            len(rows)
            if isinstance(rows, list)
            else rows.n_rows
            if isinstance(rows, Table)
            else rows.shape[0]
        )
        if (widths := self.expected.vector_widths) and isinstance(rows, Table):
            rows.columns = spread_columns(rows, context)
        elif widths and isinstance(rows, list):
            rows = [spread_record(record, i, widths) for i, record in enumerate(rows)]
        roles = {}
        if self.role_columns:
            names = self.role_columns | self.expected.time_parts
            roles = role_values(role_table(rows, n, given, names), context)
        if isinstance(task, int):
            frame = self._task_columns(task).from_rows(rows, None, context)
            return [self._aligned(frame, task, _ALL, roles, rows, context)]
        if n != len(task):
            raise InputError(f"There are {n} rows but {len(task)} task names.")
        groups, aligned = groups_of(self._arrangements(task)), []
        for places in groups:
            columns = self._task_columns(int(task[places[0]]))
            frame = columns.from_rows(rows, places if len(groups) > 1 else None, context)
            aligned.append(self._aligned(frame, task[places], places, roles, rows, context))
        return aligned or self.align(X, 0)

    def with_levels(
        self, groups: list[AlignedRows], names: Sequence[str], row_name: Ints | slice = _ALL
    ) -> list[AlignedRows]:
        """With levels for tasks never seen too. `names[row_name]` has one task, or each row's."""
        keys = self.tasks.keys
        if not (keys and keys.groupings and any(np.any(rows.task == UNSEEN) for rows in groups)):
            return groups
        found = {name: keys.levels_of(self.tasks.spelled(name)) for name in set(names)}
        shape = sum(len(rows.frame) for rows in groups), len(keys.groupings)
        levels = np.broadcast_to(np.array([found[name] for name in names])[row_name], shape)
        return [rows._replace(levels=levels[rows.places]) for rows in groups]

    def conform(self, dataset: Dataset) -> Dataset:
        """The data set as if it had been uploaded with this model's options."""
        return self._with_roles(conform.with_key_columns(dataset, self.tasks))

    def adopt(self, dataset: Dataset) -> Dataset:
        """More rows of this model's tasks, with their tasks, labels and numbers as it reads them.

        If it has one task, rows that name none are that task's. Columns keep their roles, so that
        another model can take the same rows.
        """
        dataset = conform.as_only_task(conform.with_key_columns(dataset, self.tasks), self.tasks)
        return (
            dataset
            if dataset.reading is self.reading
            else conform.with_values(dataset, self._context([]))
        )

    def extended(self, dataset: Dataset, n_tasks: int, warnings: list[str]) -> Self:
        """This schema of `n_tasks` tasks, with the data set's tasks after them."""
        dataset = self.conform(dataset)
        warnings += [
            *for_a_model(dataset.warnings),
            *lookalike_tasks(dataset.task_names, self.task_names),
        ]
        schema = replace(
            self.having_read(dataset), task_names=(*self.task_names, *dataset.task_names)
        )
        if self.shared:
            return schema._with_layouts(dataset, n_tasks, warnings)
        new = [FeatureColumns.of(dataset.own_frame(t)) for t in range(len(dataset.task_names))]
        if shift := self.shift(dataset):
            new = [FeatureColumns(inputs.width + shift, None, {}) for inputs in new]
        formats = {**dataset.column_formats, **schema.column_formats}
        return replace(schema, spaces=(*self.spaces, *new), column_formats=formats)

    def having_read(self, dataset: Dataset) -> Self:
        """Also knowing the data set's codes for missing values, and its tasks' `label_map`."""
        formats, reading = dict(self.column_formats), self.reading.copy()
        for name, written in dataset.column_formats.items():
            if codes := written.get("missing"):
                known = formats.get(name, {})
                formats[name] = known | {"missing": sorted({*known.get("missing", ()), *codes})}
        if codes := dataset.reading.get("label_codes"):
            reading["label_codes"] = sorted({*reading.get("label_codes", ()), *codes})
        if slashed := dataset.reading.get("task_keys"):
            reading["task_keys"] = reading.get("task_keys", {}) | slashed
        if changes := dataset.reading.get("options", {}).get("label_map"):
            label_map = changes | (self.options.label_map or {})
            reading["options"] = reading.get("options", {}) | {"label_map": label_map}
        return replace(self, column_formats=formats, reading=reading)

    def take_tasks(self, order: Ints) -> Self:
        return replace(
            self,
            task_names=[self.task_names[t] for t in order],
            spaces=self.spaces if self.shared else tuple(self.spaces[t] for t in order),
            task_layout=None if self.task_layout is None else self.task_layout[order],
        )

    def shift(self, dataset: Dataset) -> int:
        """What to add to the data set's column numbers, to count indices as in training."""
        if dataset.index_base is None or self.index_base is None:
            return 0
        return dataset.index_base - self.index_base

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = {name: getattr(self, name) for name in _SETTINGS}, dict[str, Array]()
        if self.task_layout is not None:
            arrays["encoder_task_layout"] = self.task_layout
            arrays["encoder_layouts"] = np.concatenate(self.layouts)
            arrays["encoder_layout_ends"] = np.cumsum([len(layout) for layout in self.layouts])
        if self.visible_tasks is not None:
            settings["visible_tasks"] = self.visible_tasks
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
            task_layout=arrays.get("encoder_task_layout"),
            visible_tasks=settings.get("visible_tasks"),
            column_formats=settings.get("spellings", {}),
            **{name: settings[name] for name in _SETTINGS if name in settings},
        )

    def _context(self, warnings: list[str]) -> Context:
        return Context(self.options, _LIMITS, self.expected, predicting=True, warnings=warnings)

    def _with_roles(self, dataset: Dataset) -> Dataset:
        if dataset.reading is self.reading:
            return dataset
        context = self._context([])
        return conform.with_roles(conform.with_values(dataset, context), context)

    def _align_dataset(self, dataset: Dataset, tasks: Ints, context: Context) -> list[AlignedRows]:
        """The data set's task t is our `tasks[t]`. Tasks laid out alike make one group."""
        roles = {role: getattr(dataset, role) for role in (*self.role_columns, "time_offset")}
        if roles.get("exposure", 1) is None:
            raise no_exposure("The data set", self.role_columns["exposure"])
        if roles.get("time", 0) is None:
            roles["time"] = np.full(dataset.n_rows, np.nan)
        theirs = (
            np.zeros(len(tasks), np.int64) if dataset.task_layout is None else dataset.task_layout
        )
        if dataset.feature_space == "per_task" or not self.shared:
            theirs = np.arange(len(tasks))
        ours, row_task = self._arrangements(tasks) + 1, tasks[dataset.row_task]
        groups, aligned = groups_of(theirs * (ours.max() + 1) + ours), []
        for group in groups:
            t, frame = int(group[0]), dataset.frames[0]
            places: slice | Ints = _ALL
            if len(groups) > 1:
                places = np.concatenate([np.arange(*dataset.offsets[k : k + 2]) for k in group])
                frame = frame.take(places) if len(group) > 1 else dataset.frame(t)
            columns = self._task_columns(int(tasks[t]))
            frame = columns.from_dataset(dataset, frame, t, self.shift(dataset), context)
            given = dataset.own_frame(t) if tasks[t] == UNSEEN else None
            aligned.append(self._aligned(frame, row_task[places], places, roles, given, context))
        return aligned

    def _aligned(
        self,
        frame: Frame,
        task: int | Ints,
        places: slice | Ints,
        roles: Mapping[str, Any],
        given: Any,
        context: Context,
    ) -> AlignedRows:
        """One group: the `places` of what was `given`, whose `roles` are for all its rows."""
        first = task if isinstance(task, int) else int(task[0])
        columns, space = self._task_columns(first), self.space(first)
        frame, task = columns.without_codes(frame, context), task if self.shared else first
        rows = AlignedRows(
            frame, task, space, columns.inputs, columns.layout, places, **taken(roles, places)
        )
        if frame.utc_offsets or rows.time is not None:
            rows = self._on_own_clock(rows)
        if self.key_groupings and (keys := self.tasks.keys):
            rows = rows._replace(levels=keys.levels[np.broadcast_to(task, len(frame))])
        if first == UNSEEN and self.layouts and len(frame):
            return with_named_columns(rows, given, self._common_columns, context.warnings)
        return rows

    def _on_own_clock(self, rows: AlignedRows) -> AlignedRows:
        """With dates in the zones of training, and times as that wrote its periods."""
        formats, tasks = self.column_formats, (self.task_names, rows.task)
        frame = frame_in_zones(rows.frame, rows.inputs.names or (), formats, *tasks)
        if rows.time is None:
            return rows._replace(frame=frame)
        zones = formats.get(self.role_columns["time"] or "time", {}).get("zones", {})
        time, offset = on_clock(rows.time, rows.time_offset, zones, *tasks)
        if periods := self.reading.get("periods"):
            local = time if offset is None else time + offset
            time = time + (Periods(*periods).aligned(local) - local)
        return rows._replace(frame=frame, time=time, time_offset=offset)

    def _with_layouts(self, dataset: Dataset, n_tasks: int, warnings: list[str]) -> Self:
        """Recording which of the shared columns each of the data set's tasks holds."""
        inputs = self.spaces[0]
        if inputs.names is None or self.sparse_records:
            return self
        layouts = list(self.layouts or [np.arange(inputs.width)])
        task_layout = [0] * n_tasks if self.task_layout is None else self.task_layout.tolist()
        unknown: dict[str, None] = {}
        for t, name in enumerate(dataset.task_names):
            frame, layout = dataset.own_frame(t), np.arange(inputs.width)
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

    def _arrangements(self, tasks: Ints) -> Ints:
        """For each of `tasks`, a code that is equal where their columns are."""
        if not self.shared:
            return tasks
        if self.task_layout is None:
            return np.zeros_like(tasks)
        return np.where(tasks == UNSEEN, UNSEEN, self.task_layout[tasks])

    def _task_columns(self, task: int) -> TaskColumns:
        has_layout = self.task_layout is not None and task != UNSEEN
        number = (
            int(self.task_layout[task]) if self.task_layout is not None and has_layout else UNSEEN
        )
        if (columns := self._made.get(key := (self.space(task), number))) is None:
            layout = self.layouts[number] if has_layout else None
            optional = self.sparse_records or bool(self.layouts and not has_layout)
            columns = TaskColumns(
                self.inputs(task), layout, optional, self.padded, self.column_formats
            )
            self._made[key] = columns
        return columns

    @cached_property
    def _made(self) -> dict[tuple[int, int], TaskColumns]:
        """By the numbers of their space and layout, as many tasks share one."""
        return {}

    @cached_property
    def _common_columns(self) -> Ints:
        return reduce(np.intersect1d, self.layouts)
