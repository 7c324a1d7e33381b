"""The tables of files to predict, as a data set without labels."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, time
from typing import Any

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.frame import dense_columns, name_key
from jointfit.data.keys import followed_by
from jointfit.data.labels import Labels
from jointfit.data.tasks import UNSEEN
from jointfit.errors import InputError
from jointfit.io.cells import cell_name
from jointfit.io.column import Column
from jointfit.io.context import COLUMN_OPTIONS, ROW_ROLES, Context, positions
from jointfit.io.formats.svmlight import rebase
from jointfit.io.key_columns import key_parts, named_keys
from jointfit.io.table import Table
from jointfit.schema.assembly import build_frames
from jointfit.schema.role_columns import role_values
from jointfit.schema.roles import assign_roles, is_unnamed, split_columns
from jointfit.schema.schema import Schema
from jointfit.schema.stack import Block, RowTasks, Stack, row_tasks, tables_of
from jointfit.schema.task_columns import IN_ORDER, as_matrix
from jointfit.schema.task_index import TaskIndex
from jointfit.schema.typed_features import Feature, read_features
from jointfit.types import FeatureSpace, Ints
from jointfit.wording import confidential, listed, quoted


def to_rows(
    tables: list[Table], schema: Schema, context: Context, task: str | None, default: str | None
) -> Dataset:
    """`task` is that of every row, and `default` that of the rows that name none."""
    names = _RowTasks(schema.tasks, task, default, context)
    held = {table: _held_columns(table, context) for table in tables}
    for table in tables:
        _prepare(table, names.number(table), schema, context)
        if table.typed:  # As in records, unused cells do not show how the others are written.
            table.labels = []
            used = schema.role_columns | context.expected.time_parts
            table.roles = {role: column for role, column in table.roles.items() if role in used}
    kept = [
        table
        for table in tables
        if not table.optional or table.columns or table.roles or table.matrix is not None
    ]
    for table in tables:
        if kept and table.optional and table not in kept:
            context.warn(f"{table.file} has none of the model's columns, and was left out.")
    tables = kept or tables
    index_base = rebase(tables, 0 if schema.index_base == 0 else None)
    stack = Stack.of([(table, 0, names.of(table)) for table in tables], context)

    def typer(tasks: Ints, blocks: Sequence[Block]) -> dict[str, Feature]:
        present = [stack.names[t] for t in tasks]
        known = (
            schema.columns_of(present)
            if schema.shared or all(n in schema.tasks for n in present)
            else schema.columns(UNSEEN) or {}
        )
        if all(schema.inputs(schema.tasks.number(name)).names is None for name in present):
            for table in tables_of(blocks):
                _to_matrix(table, context)
        _check_widths(tables_of(blocks))
        return read_features(blocks, known, context)

    roles: dict[str, Any] = {}
    for table in tables:
        for role, values in role_values(table, context).items():
            if values is not None:
                roles.setdefault(role, {})[table] = values
    kept_cells = _kept_cells(held, tables, context)
    space: FeatureSpace = "shared" if schema.shared else "per_task"
    frames = build_frames(stack, space, typer, context)
    positions = stack.gather([block.positions for block in stack.blocks])
    return Dataset(
        task_names=tuple(stack.names),
        offsets=stack.offsets,
        feature_space=space,
        labels=Labels(np.full(len(positions), np.nan)),
        order=np.argsort(np.argsort(positions)),
        kept=kept_cells,
        reading=schema.reading,
        column_formats=schema.column_formats,
        index_base=index_base,
        sparse_records=schema.sparse_records,
        warnings=context.warnings,
        **frames,
        **{
            role: stack.by_row(values, np.nan if role == "time_offset" else 0)
            for role, values in roles.items()
        },  # type: ignore[arg-type]
    )


def kept_cells_of(tables: list[Table], context: Context) -> dict[str, list[Any]]:
    """The cells of `keep_columns`, of rows that need not be readable otherwise."""
    return _kept_cells({table: _held_columns(table, context) for table in tables}, tables, context)


def _held_columns(table: Table, context: Context) -> dict[str, Column]:
    """The table's columns that `keep_columns` names, before any is left out or read."""
    columns = [*table.columns, *table.labels, *table.roles.values(), *filter(None, [table.task])]
    by_key, held = {column.key: column for column in reversed(columns)}, {}
    in_matrix = list(map(name_key, table.matrix_names or ())) if context.keep_columns else []
    for name in context.keep_columns:
        if (key := name_key(name)) in by_key:
            held[name] = replace(by_key[key])
        elif key in in_matrix:
            values = dense_columns(table.matrix, [in_matrix.index(key)])
            held[name] = Column(name, values[:, 0].tolist())
        elif table.matrix is None and len(found := positions(name, len(table.columns))) == 1:
            held[name] = replace(table.columns[found[0]])
    return held


def _kept_cells(
    held: dict[Table, dict[str, Column]], tables: list[Table], context: Context
) -> dict[str, list[Any]]:
    """In the input's order, as JSON can hold them. Columns that no table has are left out."""
    kept = {}
    for name in context.keep_columns:
        if not any(name in held[table] for table in tables):
            continue
        cells: list[Any] = []
        for table in tables:
            column = held[table].get(name, Column(name, [None] * table.n_rows))
            cells += (_as_json(cell, table.typed) for cell in column.head(table.n_rows))
        order = np.argsort(np.concatenate([table.positions for table in tables]))
        kept[name] = [cells[i] for i in order.tolist()]
    return kept


def _as_json(cell: Any, typed: bool) -> Any:
    if isinstance(cell, float) and np.isfinite(cell):
        # A workbook holds every number as a float.
        return int(cell) if cell.is_integer() and not typed else cell
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    return cell if isinstance(cell, str | int | list | dict) else cell_name(cell) or None


def _prepare(table: Table, task: int, schema: Schema, context: Context) -> None:
    named = schema.columns(task) is not None
    if "width" in schema.reading and named and not table.has_names:
        split_columns(table)
    if "width" in schema.reading and table.matrix is None:
        _by_position(table, *_trained_layout(task, schema, context), named, context)
    elif not table.positional:
        assign_roles(table, context)
        if table.positional:
            # A matrix that holds its labels too, as in training.
            features = schema.reading["features"]
            table.columns = [column for column in table.columns if int(column.name) in features]
            if not named:
                _to_matrix(table, context)
    elif set(context.expected.kinds.values()) <= {"number", "boolean"} or (not schema.shared):
        _to_matrix(table, context)
    else:
        raise InputError(
            f"{table.file} has no header, and the model needs its columns by name: not all of "
            "them are numbers.",
            code="no_column",
        )


def _trained_layout(task: int, schema: Schema, context: Context) -> tuple[int, list[int]]:
    """How many columns the task's training file had, and the positions of its features."""
    width, features = schema.reading["width"], schema.reading["features"]
    if schema.shared or task == UNSEEN or schema.width(task) == len(features):
        return width, features
    width += schema.width(task) - len(features)
    if columns := schema.columns(task):
        return width, sorted(int(name) for name in columns if name.isdecimal())
    others = {
        j
        for option in COLUMN_OPTIONS
        for name in context.named(option)
        for j in positions(name, width)
    }
    return width, [j + 1 for j in range(width) if j not in others]


def _by_position(
    table: Table, width: int, features: list[int], named: bool, context: Context
) -> None:
    """For a model of files without a header. Rows may lack the labels, or all but the features."""
    places = [j + 1 for name in context.named("task_column") for j in positions(name, width)]
    if not table.positional:
        keys = {column.key for column in table.columns}
        if context.expected.kinds and keys >= context.expected.kinds.keys():
            assign_roles(table, context)
            return
        context.warn(IN_ORDER)
        table.columns = [column for column in table.columns if not is_unnamed(column)]
        if not places and (task := named_keys(table, table.columns, context.task_keys)):
            table.task = task
            table.columns = [column for column in table.columns if column not in key_parts(task)]
    labels = {j + 1 for name in context.named("label_columns") for j in positions(name, width)}
    whole = range(1, width + 1)
    layouts = (whole, features, [j for j in whole if j not in labels])
    layout = next((places for places in layouts if len(places) == len(table.columns)), None)
    if layout is None:
        table.width = len(table.columns)
        _to_matrix(table, context)
        return
    by_position = {j: replace(c, name=str(j)) for j, c in zip(layout, table.columns, strict=True)}
    if places:
        table.task = named_keys(table, list(by_position.values()), list(map(str, places)))
    for role in ROW_ROLES:
        for j in positions(getattr(context.options, f"{role}_column") or "", width):
            table.roles |= {role: by_position[j + 1]} if j + 1 in by_position else {}
    table.columns, table.width = [by_position[j] for j in features], width
    if not named:
        _to_matrix(table, context)


def _to_matrix(table: Table, context: Context) -> None:
    """For columns that can only be matched by their order."""
    if table.matrix is None:
        if not table.positional:
            context.warn(IN_ORDER)
        table.matrix = as_matrix(table, table.columns, context)
    table.columns, table.width = [], 0


def _check_widths(tables: Sequence[Table]) -> None:
    """Stacking would pad the narrower with zeros, and hide that it lacks columns."""
    widths = {
        table.matrix.shape[1]: table
        for table in tables
        if table.matrix is not None and not table.has_names and not table.svmlight
    }
    if len(widths) > 1:
        narrow, wide = widths[min(widths)], widths[max(widths)]
        raise InputError(
            f"{narrow.where(0)} has {min(widths)} features, and {wide.where(0)} has {max(widths)}.",
            code="wrong_width",
        )


class _RowTasks:
    """Finds the model's task for each row of the files.

    `task` is that of every row, and `default` that of the rows that name none.
    """

    def __init__(
        self, tasks: TaskIndex, task: str | None, default: str | None, context: Context
    ) -> None:
        self.tasks, self.task, self.default, self.context = tasks, task, default, context

    def number(self, table: Table) -> int:
        """Of the task that the whole table is likeliest to be."""
        return self.tasks.number(self._spelled(self.task or self._of_file(table)))

    def of(self, table: Table) -> RowTasks:
        task, known, options = self.task, self.tasks.numbers, self.context.options
        by_label = self.context.expected.reading.get("label_tasks")
        if task is not None and (task in known or not by_label):
            said = table.distinct(table.task)[1] if table.task is not None else ()
            if {self._spelled(cell_name(cell)) for cell in said} - {task, ""}:
                self.context.warn(
                    f"All rows were predicted as task {quoted(task)}, whatever the file says. To "
                    "fill only the blank cells, use `default_task`."
                )
            table.task = None
            return row_tasks(table, task)
        codes, names = row_tasks(table, self._of_file(table), self.default or "")
        if by_label and task is not None:
            names = [followed_by(name, task) for name in names]
        names = list(map(self._spelled, names))
        stated = table.task is not None or options.task_names or self.default
        if names[0] in known or (stated and not by_label):
            return codes, names
        if (task := task or self.tasks.only) is not None:
            return codes, [task] * len(names)
        if by_label and table.task is not None:
            columns = list(dict.fromkeys(name.rpartition("/")[2] for name in known))
            named = confidential(listed(columns, "column"), "several columns")
            raise InputError(
                f"The model predicts {named}, one at a time. Give one in `task`.",
                code="ambiguous",
            )
        column = listed(self.context.named("task_column") or ["task"], "column")
        raise InputError(
            f"{table.file} does not say which of the model's "
            f"{self.tasks.listed()} its rows belong to. Give one in `task`"
            f"{'' if by_label else f', or add the {column}'}.",
            code="ambiguous",
        )

    def _of_file(self, table: Table) -> str:
        """The task of a table whose rows name none: the one it is named after, or the default."""
        name = table.name or "?"
        named = self.context.options.task_names or self._spelled(name) in self.tasks
        return name if named else self.default or name

    def _spelled(self, name: str) -> str:
        return self.tasks.spelled(name, any_case=True)
