"""Read users' tasks and files into a data set."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointfit.data.dataset import Dataset
from jointfit.errors import InputError
from jointfit.io.arrow_column import typed_column
from jointfit.io.context import Context
from jointfit.io.dataframes import column_cells, frame_table, has_names, is_frame
from jointfit.io.formats.json_files import parse_json, parse_options
from jointfit.io.formats.task_list import task_tables
from jointfit.io.key_columns import joined_keys
from jointfit.io.matrices import parse_matrix
from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.io.table import Table
from jointfit.io.upload import read_upload
from jointfit.schema.file_rows import to_rows
from jointfit.schema.infer import to_dataset
from jointfit.schema.kept import check_kept
from jointfit.schema.schema import Schema
from jointfit.types import Problem
from jointfit.wording import quoted

_DEFAULT_LIMITS = Limits()
_LONGEST_NAME = 256


class Like(NamedTuple):
    """A model, whose training rows show how more labelled rows are to be read."""

    schema: Schema
    problem: Problem | dict[str, Problem]


def read_tasks(
    tasks: list[dict[str, Any]],
    options: ReadOptions,
    limits: Limits = _DEFAULT_LIMITS,
    like: Like | None = None,
) -> Dataset:
    """Each task has a `name`, an `X` in any form that `parse_matrix` takes, and a `y`."""
    for option in ("task_column", "task_names", "label_columns"):
        if getattr(options, option):
            raise InputError(f"`{option}` is for files. Each of `tasks` has its `name` and `y`.")
    beside = options.model_copy(update=dict.fromkeys(["task_column", "label_columns"]))
    context = _context(beside, limits, like)
    return _dataset(task_tables(tasks, "", context), context, like)


def read_body(path: Path, limits: Limits, like: Like | None = None) -> tuple[Dataset, str | None]:
    """A JSON object of `tasks`, options and a `name`, which is returned beside the data set."""
    context = Context(ReadOptions(), limits)
    context.check("max_file_bytes", path.stat().st_size, "The body")
    body = parse_json(path.read_bytes(), "The body", context)
    if not isinstance(body, dict) or "tasks" not in body:
        raise InputError("The body must be an object with `tasks`.")
    tasks, name = body.pop("tasks"), body.pop("name", None)
    if name is not None and (
        not isinstance(name, str) or len(name) > _LONGEST_NAME or "\0" in name
    ):
        raise InputError(f"`name` must be text of up to {_LONGEST_NAME} characters, with no NUL.")
    return read_tasks(tasks, parse_options(body), limits, like), name


def read_frame(frame: Any, options: ReadOptions, limits: Limits = _DEFAULT_LIMITS) -> Dataset:
    """The data set that the client's upload of this data frame makes."""
    return read_files([frame], options, limits)


def read_labelled(X: Any, y: Any, task: Any, like: Like) -> Dataset:
    """Rows to score a model on, read as its training rows were. A data frame may hold its `y`."""
    if y is None and (task is not None or not is_frame(X)):
        raise InputError("Give the labels in `y`, or a data frame that holds its tasks and labels.")
    if y is None:
        return read_files([X], ReadOptions(), _DEFAULT_LIMITS, like)
    if isinstance(like.problem, dict) and np.ndim(y) == 2:
        y = y if is_frame(y) and has_names(y) else with_label_names(y, list(like.problem))
        task = like.schema.tasks.keys_in(X) if task is None else task
    else:
        task = like.schema.tasks.of_rows(X, task)
    if not (is_frame(X) and has_names(X)) and isinstance(X := parse_matrix(X), list):
        raise InputError("Give records as a data frame.")
    beside = ReadOptions(task_column=None, label_columns=None)
    return read_arrays([Arrays(X, y, task)], beside, like=like)


def with_label_names(y: Any, names: Sequence[str]) -> pd.DataFrame:
    """Rows × label columns, as a data frame."""
    labels = pd.DataFrame(y).infer_objects()
    if labels.shape[1] != len(names):
        raise InputError(f"`y` has {labels.shape[1]} columns, and the model {len(names)}.")
    return labels.set_axis(names, axis=1)


class Arrays(NamedTuple):
    """Rows, with their labels and so on beside them.

    Attributes:
        X: a data frame, or a matrix of float64 whose columns may have `names`.
        y: the labels, or a data frame of several label columns.
        task: one name, or one a row, or a data frame of key columns. Without it, X may hold them.
    """

    X: Any
    y: Any
    task: Any = None
    weight: Any = None
    names: Sequence[str] | None = None


def read_arrays(
    parts: Sequence[Arrays],
    options: ReadOptions,
    limits: Limits = _DEFAULT_LIMITS,
    like: Like | None = None,
) -> Dataset:
    """The data set of rows that are already in memory. Places in messages count from 0."""
    tables, start = [], 0
    for X, y, task, weight, names in parts:
        if is_frame(X):
            table = frame_table(X, index=False)
        else:
            table = Table(file="", n_rows=X.shape[0], matrix=X, matrix_names=names)
        beside = {"y": None if is_frame(y) else y, "weight": weight}
        if np.ndim(task) == 1:
            beside["task"] = task
        elif task is not None and not is_frame(task):
            beside["task"] = np.full(table.n_rows, task)
        given = {k: typed_column(k, column_cells(v)) for k, v in beside.items() if v is not None}
        labels = frame_table(y, index=False).columns if is_frame(y) else [given["y"]]
        given["y"] = labels[0]
        if is_frame(y):  # X may hold them too, as `known_labels` takes them.
            table.variables = {column.name for column in labels}
            table.columns = [
                c for c in table.columns if c.key not in {label.key for label in labels}
            ]
        if is_frame(task):
            keys = frame_table(task, index=False)
            given["task"] = joined_keys(keys, keys.columns) or keys.columns[0]
        for name in [name for name, column in given.items() if len(column) != table.n_rows]:
            n, count = table.n_rows, len(given[name])
            raise InputError(f"X has {n:,} rows, and `{name}` has {count:,} values.")
        table.file = f"X of task {quoted(task)}" if len(parts) > 1 else "X"
        table.name, table.typed, table.locate = "0", True, lambda row: f"row {row}"
        table.task, table.labels = given.pop("task", None), [given.pop("y"), *labels[1:]]
        table.roles = given
        table.positions = np.arange(start, start := start + table.n_rows)
        tables.append(table)
    return _dataset(tables, _context(options, limits, like), like)


def read_files(
    sources: Sequence[Source | Any], options: ReadOptions, limits: Limits, like: Like | None = None
) -> Dataset:
    """Each of `sources` is a file or a data frame."""
    context = _context(options, limits, like)
    with tempfile.TemporaryDirectory(prefix="jointfit-") as context.scratch:
        return _dataset(read_upload(sources, context), context, like)


def read_rows(
    sources: Sequence[Source | Any],
    limits: Limits,
    schema: Schema,
    *,
    task: str | None = None,
    default_task: str | None = None,
    keep_if_present: Sequence[str] = (),
    **options: Any,
) -> Dataset:
    """Files or data frames to predict, with their rows' `order` in the input.

    `task` is that of every row, and `default_task` that of the rows that name none. Labels and
    unknown columns are ignored. `options` are those of `rows_context`.
    """
    with rows_context(schema, limits, **options) as context:
        required = context.keep_columns
        context.keep_columns = list(dict.fromkeys([*required, *keep_if_present]))
        rows = to_rows(read_upload(sources, context), schema, context, task, default_task)
    check_kept(required, rows.kept)
    return rows


@contextmanager
def rows_context(
    schema: Schema,
    limits: Limits,
    *,
    task_column: str | list[str] | None = None,
    task_names: Sequence[str] | None = None,
    keep_columns: Sequence[str] | None = None,
    encoding: str | None = None,
    variables: Sequence[str] | None = None,
) -> Iterator[Context]:
    """For reading files to predict as the model's training files were read."""
    given = {"encoding": encoding, "variables": variables}
    options = parse_options(schema.options.model_dump(exclude_unset=True) | given)
    if task_column is not None or task_names:
        options.task_column, options.task_names = task_column, list(task_names or ()) or None
    with tempfile.TemporaryDirectory(prefix="jointfit-") as scratch:
        context = Context(options, limits, schema.expected, predicting=True, scratch=scratch)
        context.keep_columns = keep_columns or ()
        yield context


def _context(options: ReadOptions, limits: Limits, like: Like | None) -> Context:
    """With `like`, the model's options stand in for those that are not stated."""
    if like is None:
        return Context(options, limits)
    schema, stated = like.schema, options.model_dump(exclude_unset=True)
    inherited = schema.options.model_dump(exclude_unset=True) | {
        "problem": like.problem,
        "feature_space": "shared" if schema.shared else "per_task",
        "index_base": schema.index_base,
        "detect_time": False,
    }
    if options.task_names:
        inherited.pop("task_column", None)
    merged = ReadOptions(**inherited | stated)
    return Context(merged, limits, schema.expected, inherited=inherited.keys() - stated.keys())


def _dataset(tables: list[Table], context: Context, like: Like | None) -> Dataset:
    return to_dataset(tables, context, like and like.schema.columns_of)
