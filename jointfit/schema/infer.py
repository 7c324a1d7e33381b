"""From raw tables to a data set: finding each column's role and kind, and reading its cells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Kind, name_key
from jointfit.data.keys import followed_by, slashed_keys
from jointfit.data.reading import ColumnFormat, Reading
from jointfit.data.summary import ColumnSummary
from jointfit.errors import InputError
from jointfit.io.cells import cell_numeral
from jointfit.io.column import Column
from jointfit.io.context import (
    COLUMN_OPTIONS,
    KIND_OPTIONS,
    POSITIONS,
    ROW_ROLES,
    Context,
)
from jointfit.io.dates import lack_years, parse_moment
from jointfit.io.formats.svmlight import rebase
from jointfit.io.key_columns import key_parts
from jointfit.io.table import Table
from jointfit.schema.absent_rows import with_absent_rows
from jointfit.schema.assembly import build_frames
from jointfit.schema.convert import Pieces, cell_counts, plain_floats
from jointfit.schema.data_warnings import data_warnings, require_workable_scale
from jointfit.schema.decimal_guesses import decimal_guesses
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.schema.missing_codes import without_feature_codes
from jointfit.schema.role_columns import role_codes, role_numbers, without_gaps
from jointfit.schema.roles import assign_roles
from jointfit.schema.stack import Block, RowTasks, Stack, row_tasks, tables_of
from jointfit.schema.targets import has_several_targets, read_targets
from jointfit.schema.time_column import with_detected_time, with_named_time, with_periods
from jointfit.schema.typed_features import Feature, read_features
from jointfit.schema.value_places import value_places
from jointfit.schema.views import resolve_views
from jointfit.schema.wide_tables import as_long
from jointfit.schema.zones import in_zones, with_zones
from jointfit.types import Bools, FeatureSpace, Ints
from jointfit.wording import listed, quoted

#: From some tasks' names to the kinds of the columns that a model has for them.
KnownKinds = Callable[[Sequence[str]], Mapping[str, Kind]]


def to_dataset(tables: list[Table], context: Context, known: KnownKinds | None = None) -> Dataset:
    """`known` gives the kinds of a model's columns, for more labelled rows of its sort."""
    tables, options = _with_roles(tables, context), context.options
    index_base = rebase(tables, options.index_base)
    guesses = decimal_guesses(tables, context)
    several = has_several_targets(tables, context)
    stack = Stack.of(list(_parts(tables, several)), context)
    formats: dict[str, ColumnFormat] = {}
    labels, label_codes, problems = targets = read_targets(stack, several, formats, context)
    roles, time_kind = _read_roles(stack, ~np.isnan(labels.y), formats, context)
    space, notes = options.feature_space or _feature_space(stack), {}

    def typer(tasks: Ints, blocks: Sequence[Block]) -> dict[str, Feature]:
        kinds = known([stack.names[t] for t in tasks]) if known else {}
        features = read_features(blocks, kinds, context)
        formats.update({f.name: f.format for f in features.values()})
        notes.update({f.name: f.note for f in features.values() if f.note})
        for table in tables_of(blocks):
            bare = not table.columns and (table.matrix is None or not table.matrix.shape[1])
            if bare and time_kind is None:
                gone = list(table.left_out)
                why = f" It has only {listed(gone, 'column')}, left out." if gone else ""
                raise InputError(f"{table.file or table.locate(0)} has no features.{why}")
        return features

    frames = build_frames(stack, space, typer, context)
    reading = _reading(tables, stack.names, context)
    if several:
        reading |= {"label_tasks": True, "targets": problems}
    if label_codes:
        reading["label_codes"] = label_codes
    if time_kind:
        reading["time_kind"] = time_kind
    dataset = Dataset(
        task_names=tuple(stack.names),
        offsets=stack.offsets,
        feature_space=space,
        labels=labels,
        problem=targets.problem,
        index_base=index_base,
        sparse_records=options.sparse_records,
        reading=reading,
        column_formats={name: written for name, written in formats.items() if written},
        decimal_guesses=guesses,
        notes=notes,
        other_columns=_other_columns(tables),
        warnings=context.warnings,
        **frames,
        **roles,
    )
    dataset = replace(dataset, label_places=value_places(stack, dataset))
    if context.states("views"):
        _check_views(dataset, options.views or {})
    dataset = without_feature_codes(_with_time(dataset, stack, context), context)
    require_workable_scale(dataset, tables)
    for warning in data_warnings(dataset, context):
        context.warn(warning)
    return dataset


def _with_time(dataset: Dataset, stack: Stack, context: Context) -> Dataset:
    def where(found: Bools) -> str:
        block, row = stack.first(found)
        return block.table.where(row)

    if dataset.time is not None:
        dataset = with_named_time(dataset, context, where)
    elif context.options.detect_time and dataset.group is None and dataset.fold is None:
        # A matrix's later rows come without names, and so with all of its columns.
        by_name = all(block.table.matrix is None for block in stack.blocks)
        dataset = with_detected_time(dataset, context, where, numbers=by_name)
    dataset = (
        in_zones(dataset, dataset.column_formats) if context.expected.tasks else with_zones(dataset)
    )
    return with_absent_rows(with_periods(dataset, context), context)


def _check_views(dataset: Dataset, views: Mapping[str, Sequence[str]]) -> None:
    if dataset.feature_space != "shared":
        raise InputError("`views` needs `feature_space: shared`. A task may still lack a view.")
    resolve_views(views, FeatureColumns.of(dataset.frames[0]), strict=True)


def _with_roles(tables: list[Table], context: Context) -> list[Table]:
    """The tables that hold data, once every option has been found a column."""
    headers = {table: table.feature_names() for table in tables}
    matched = set().union(*(assign_roles(table, context) for table in tables))
    stated = list(filter(context.states, COLUMN_OPTIONS))
    headers = {as_long(table, context): header for table, header in headers.items()}
    kept = _without_other_sheets(list(headers), context)
    for option in stated:
        if absent := [name for name in context.named(option) if (option, name) not in matched]:
            raise InputError(
                f"`{option}` names {listed(absent, 'column')}, which the data does not have. "
                f"{_described(kept[0], headers[kept[0]])}"
            )
    labels = next((table.labels for table in kept if table.labels), [])
    for table in kept:
        if labels and not table.labels and any(c.kind == "image" for c in table.columns):
            context.warn(f"{table.file} has no label column, so its rows are unlabelled.")
            table.labels = [Column(c.name, [None] * table.n_rows, c.kind) for c in labels]
        if not table.labels:
            raise InputError(
                f"{table.file} has no labels. {_described(table, headers[table])} Give the columns "
                "to predict in `label_columns`, by name or by position from 1 (such as 3 or 5-7), "
                "or send the labels in a second file.",
                code="no_labels",
            )
        if context.states("task_column") and table.task is None:
            raise InputError(
                f"{table.file} has no {listed(context.named('task_column'), 'column')}."
            )
    if len(sheets := [table.file for table in kept if table.optional and table.task]) > 1:
        context.warn(f"Rows from {len(sheets)} sheets were joined. To choose, set `sheets`.")
    return kept


def _without_other_sheets(tables: list[Table], context: Context) -> list[Table]:
    """Beside its data, a workbook often has notes, pivot tables and a codebook."""
    main = max(tables, key=lambda table: (bool(table.labels), table.n_rows * len(table.columns)))
    if not main.labels:
        return tables
    keys, kept = {column.key for column in main.columns}, []
    for table in tables:
        if not table.optional or table is main:
            kept.append(table)
        elif not table.labels or not table.columns:
            lack = "features" if table.labels else "label column"
            context.warn(f"{table.file} has no {lack}, and was left out.")
        elif (
            context.options.feature_space == "per_task"
            or any(column.key in keys for column in table.columns)
            or context.states("label_columns")
            or (table.labels[0].key == main.labels[0].key and bool(table.task) == bool(main.task))
        ):
            kept.append(table)
        else:
            context.warn(
                f"{table.file} is unlike {main.file}, and was left out. To keep it, set `sheets`."
            )
    return kept


def _described(table: Table, header: list[str]) -> str:
    if header and not table.positional:
        shown = ", ".join(map(quoted, header[:30]))
        return f"Its columns are {shown}{' and more' * (len(header) > 30)}."
    width = len(header) or (table.width if table.matrix is None else table.matrix.shape[1])
    return f"It has {width:,} columns without names."


def _parts(tables: list[Table], several: bool) -> Iterator[tuple[Table, int, RowTasks]]:
    """Several label columns are a task each, within each task that the rows name."""
    tasks = [row_tasks(table, table.name or "") for table in tables]
    prefix = any(table.task for table in tables) or len({names[0] for _, names in tasks}) > 1
    keys = [column.key for table in tables for column in table.labels]
    prefix &= len(set(keys)) < len(keys) or any(table.task for table in tables)
    for table, (codes, names) in zip(tables, tasks, strict=True):
        for k, column in enumerate(table.labels):
            joint = [followed_by(name, column.name) if prefix else column.name for name in names]
            yield table, k, (codes, joint if several else names)


def _feature_space(stack: Stack) -> FeatureSpace:
    widths = np.zeros(len(stack.names), dtype=np.int64)
    unnamed = [b for b in stack.blocks if not b.table.has_names or b.table.positional]
    for block in unnamed:
        table = block.table
        width = len(table.columns) if table.matrix is None else table.matrix.shape[1]
        widths[block.tasks] = np.maximum(widths[block.tasks], width)
    if len(np.unique(widths[widths > 0])) < 2:
        return "shared"
    if not any(sparse.issparse(block.table.matrix) for block in unnamed):
        return "per_task"
    narrow, wide = np.argmin(np.where(widths > 0, widths, widths.max())), np.argmax(widths)
    raise InputError(
        f"Task {quoted(stack.names[narrow])} has {widths[narrow]:,} features and task "
        f"{quoted(stack.names[wide])} has {widths[wide]:,}. Set `feature_space` to shared if an "
        "index means the same in every task, or else to per_task.",
        code="ambiguous",
    )


def _read_roles(
    stack: Stack, labelled: Bools, formats: dict[str, ColumnFormat], context: Context
) -> tuple[dict[str, Any], Literal["date", "number"] | None]:
    """The `Dataset` fields of the columns with a role, and what kind the time is."""
    tables = tables_of(stack.blocks)
    time_kind: Literal["date", "number"] | None = None
    fields: dict[str, Any] = {"levels": {}}
    for role in ROW_ROLES:
        if not (pieces := [(table, table.roles[role]) for table in tables if role in table.roles]):
            continue
        if lacking := next((table for table in tables if role not in table.roles), None):
            raise InputError(f"{lacking.where(0)} has no {role}, and other rows have.")
        if role in ("group", "fold"):
            read, fields["levels"][role] = role_codes(pieces)
        else:
            if role == "time":
                time_kind = _time_kind(pieces, context)
            kind = str(time_kind) if role == "time" else "number"
            read, formats[pieces[0][1].name] = role_numbers(role, pieces, kind, context)
        values = stack.by_row(dict(zip(tables, read, strict=True)))
        if (gaps := np.isnan(values) & labelled).any():
            block, row = stack.first(gaps)
            where = block.table.where(row, block.table.roles[role])
            raise InputError(f"{where}: a labelled row needs its {role}.")
        if role == "weight" and labelled.any() and not values[labelled].any():
            raise InputError(
                f"Every labelled row has a weight of 0 in {quoted(pieces[0][1].name)}."
            )
        if zones := {table: c.utc_offsets for table, c in pieces if c.utc_offsets is not None}:
            fields["time_offset"] = stack.by_row(zones)
        fields[role] = without_gaps(role, values)
    return fields, time_kind


def _time_kind(pieces: Pieces, context: Context) -> Literal["date", "number"]:
    """A column of nothing but numbers is read as such first, even if they turn out to be dates."""
    if context.expected.reading.get("time_kind") == "number":
        return "number"
    if all(plain_floats(*piece, context) is not None for piece in pieces):
        return "number"
    words = [cell for cell in cell_counts(pieces) if not cell_numeral(cell)]
    return "date" if any(map(parse_moment, words)) and not lack_years(words) else "number"


def _reading(tables: list[Table], tasks: Sequence[str], context: Context) -> Reading:
    """What a model must know in order to read more files as these were read."""
    kept = COLUMN_OPTIONS.keys() - KIND_OPTIONS.keys()
    on_values = "missing_values", "detect_missing", "unlabelled_value", "absent_rows"
    options = context.options.model_dump(
        include={*kept, *on_values, "views"}, exclude_defaults=True
    )
    if changes := context.options.label_map:
        options["label_map"] = {name: changes[name] for name in tasks if name in changes}
    # Columns with names are matched by them, even one that was given by its position.
    task = tables[0].task if tables[0].has_names and not tables[0].positional else None
    if len(keys := max((key_parts(table.task) for table in tables), key=len)) > 1:
        options["task_column"] = [column.name for column in keys]
    elif task is not None and POSITIONS.fullmatch(str(options.get("task_column", "")).strip()):
        options["task_column"] = task.name
    features = {name_key(name) for table in tables for name in table.feature_names()}
    for role, column in tables[0].roles.items():
        # A JSON task's own `time`, `exposure` and so on are looked for under those names.
        if column.key not in features and not (tables[0].positional or tables[0].numbered):
            options[f"{role}_column"] = column.name
    others = [
        *tables[0].left_out,
        *(c.name for c in (*tables[0].labels, *tables[0].roles.values())),
    ]
    given = [name for option in kept for name in context.named(option)]
    if "task" in map(name_key, others) and "task" not in map(name_key, given):
        options["ignore_columns"] = [*options.get("ignore_columns", ()), "task"]
    reading = Reading(
        options=options, encoding=context.options.encoding, separator=tables[0].separator
    )
    stated: Any = context.options.model_dump(include={"decimal", "date_order"}, exclude_none=True)
    if default_format := context.expected.reading.get("default_format", {}) | stated:
        reading["default_format"] = default_format
    if table := next((table for table in tables if table.positional), None):
        reading |= {"width": table.width, "features": [int(c.name) for c in table.columns]}
    if slashed := slashed_keys(tasks, {}):
        reading["task_keys"] = slashed
    if "exposure" in tables[0].roles:
        reading["exposure"] = True
    if not context.options.task_names and all(table.task is None for table in tables):
        reading["unnamed_tasks"] = True
    return reading


def _other_columns(tables: list[Table]) -> list[ColumnSummary]:
    found: dict[str, tuple[Any, str]] = {}
    for table in tables:
        roles = [("task", column) for column in key_parts(table.task)]
        roles += [*(("label", column) for column in table.labels), *table.roles.items()]
        if table.file and (table.matrix is None or table.matrix_names):
            found |= {column.name: (role, "") for role, column in roles}
        found |= {name: ("ignored", why) for name, why in table.left_out.items()}
    return [ColumnSummary(name=name, kind=kind, note=note) for name, (kind, note) in found.items()]
