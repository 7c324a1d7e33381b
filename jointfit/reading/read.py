"""Read users' tasks and files into a data set."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jointfit.data.dataset import Dataset
from jointfit.errors import InputError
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


def read_files(sources: Sequence[Source], options: ReadOptions, limits: Limits) -> Dataset:
    with tempfile.TemporaryDirectory(prefix="jointfit-") as scratch:
        context = Context(options, limits, scratch=scratch)
        return to_dataset(read_upload(sources, context), context)


def read_rows(
    sources: Sequence[Source],
    limits: Limits,
    trained: Matcher,
    *,
    task: str | None = None,
    task_column: str | None = None,
    task_names: Sequence[str] | None = None,
    keep_columns: Sequence[str] | None = None,
) -> Dataset:
    """Rows to predict, with their `order` in the input. Labels and unknown columns are ignored."""
    options = ReadOptions(
        **trained.reading.get("options", {}), sparse_records=trained.sparse_records
    )
    if task_column is not None or task_names:
        options.task_column, options.task_names = task_column, list(task_names or ()) or None
    with tempfile.TemporaryDirectory(prefix="jointfit-") as scratch:
        context = Context(options, limits, trained, scratch, keep_columns or ())
        return to_rows(read_upload(sources, context), context, task)
