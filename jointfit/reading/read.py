"""Read users' tasks and files into a data set."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jointfit.data.dataset import Dataset
from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.reading.dataframes import arrow_table, column_cells, frame_columns
from jointfit.reading.formats.file_set import read_upload
from jointfit.reading.formats.json_files import parse_json, parse_options
from jointfit.reading.formats.task_list import task_tables
from jointfit.reading.matching import Matcher
from jointfit.reading.options import Limits, ReadOptions, Source
from jointfit.reading.tables.context import Context
from jointfit.reading.tables.for_prediction import to_rows
from jointfit.reading.tables.for_training import to_dataset

_DEFAULT_LIMITS = Limits()
_LONGEST_NAME = 256


def read_tasks(
    tasks: list[dict[str, Any]], options: ReadOptions, limits: Limits = _DEFAULT_LIMITS
) -> Dataset:
    """Each task has a `name`, an `X` in any form that `parse_matrix` takes, and a `y`."""
    for option in ("task_column", "task_names", "label_columns"):
        if getattr(options, option):
            raise InputError(f"`{option}` is for files. Each of `tasks` has its `name` and `y`.")
    context = Context(options, limits)
    return to_dataset(task_tables(tasks, "", context), context)


def read_body(path: Path, limits: Limits) -> tuple[Dataset, str | None]:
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
    return read_tasks(tasks, parse_options(body), limits), name


def read_frame(
    frame: Any,
    options: ReadOptions,
    y: Any = None,
    weight: Any = None,
    limits: Limits = _DEFAULT_LIMITS,
) -> Dataset:
    """The data set that the client's upload of this data frame makes.

    `y` and `weight`, with a value for each row, take the place of columns of the frame.
    """
    columns = frame_columns(frame)
    n = len(next(iter(columns.values()), ()))
    for name, values in (("y", y), ("weight", weight)):
        if values is None:
            continue
        if len(cells := column_cells(values)) != n:
            raise InputError(f"There are {n:,} rows, and `{name}` has {len(cells):,} values.")
        is_label = name == "y"
        while name in map(name_key, columns):
            name += "_"
        columns[name] = cells
        role = {"label_columns": [name]} if is_label else {"weight_column": name}
        options = options.model_copy(update=role)
    return read_files([arrow_table(columns)], options, limits)


def read_files(sources: Sequence[Source | Any], options: ReadOptions, limits: Limits) -> Dataset:
    """Each of `sources` is a file or a data frame."""
    with tempfile.TemporaryDirectory(prefix="jointfit-") as scratch:
        context = Context(options, limits, scratch=scratch)
        return to_dataset(read_upload(sources, context), context)


def read_rows(
    sources: Sequence[Source | Any],
    limits: Limits,
    trained: Matcher,
    *,
    task: str | None = None,
    task_column: str | None = None,
    task_names: Sequence[str] | None = None,
    default_task: str | None = None,
    keep_columns: Sequence[str] | None = None,
    encoding: str | None = None,
    variables: Sequence[str] | None = None,
) -> Dataset:
    """Files or data frames to predict, with their rows' `order` in the input.

    `task` is that of every row, and `default_task` that of the rows that name none. Labels and
    unknown columns are ignored.
    """
    given = {"encoding": encoding, "variables": variables, "sparse_records": trained.sparse_records}
    options = parse_options({**trained.reading.get("options", {}), **given})
    if task_column is not None or task_names:
        options.task_column, options.task_names = task_column, list(task_names or ()) or None
    with tempfile.TemporaryDirectory(prefix="jointfit-") as scratch:
        context = Context(options, limits, trained, scratch, keep_columns or ())
        return to_rows(read_upload(sources, context), context, task, default_task)
