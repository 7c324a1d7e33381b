"""Turning paths, DataFrames, arrays and sparse matrices into request bodies."""

import base64
import io
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import orjson

from jointfit.client.locations import Sql, fetched
from jointfit.data.images import IMAGE_SUFFIXES
from jointfit.errors import InputError
from jointfit.io.cells import cell_name
from jointfit.io.dataframes import (
    arrow_table,
    as_cells,
    frame_columns,
    frame_records,
    frame_table,
    has_names,
    is_frame,
)

PathLike: TypeAlias = str | os.PathLike[str]
#: Keyword arguments for `Transport.send`.
Body: TypeAlias = dict[str, Any]


def json_body(value: Any) -> Body:
    try:
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        return {"content": orjson.dumps(value, default=_plain, option=options)}
    except TypeError as error:
        raise InputError(f"This cannot be sent as JSON: {error}") from error


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, range | Mapping):
        return dict(value) if isinstance(value, Mapping) else list(value)
    return float(value)


def is_file(value: Any) -> bool:
    """Whether `value` travels as a file: a path, URL, query or DataFrame, or a list of them."""
    items = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(item, str | os.PathLike | Sql) or is_frame(item) for item in items)


def paths(named: Sequence[PathLike]) -> list[Path]:
    """The files named, a folder standing for those in it unless it has images or partitions."""
    found = []
    for path in (Path(item).expanduser() for item in named):
        if not path.is_dir() or any(path.glob("*=*/*")) or any(map(_is_image, path.rglob("*"))):
            found.append(path)
            continue
        inside = [item for item in path.iterdir() if item.is_file() and item.name[0] != "."]
        if not inside:
            raise InputError(f"The folder {path} holds no files.")
        found += sorted(inside)
    return found


@contextmanager
def files_body(data: Any, fields: Mapping[str, Any]) -> Iterator[Body]:
    """A form of what `is_file` takes. Files are streamed from disk."""
    with ExitStack() as stack:
        files: list[tuple[str, IO[bytes]]] = []
        items = stack.enter_context(fetched(data if isinstance(data, list | tuple) else [data]))
        for number, item in enumerate(items, 1):
            if is_frame(item):
                files.append((f"frame{number}.parquet", _parquet(item)))
                continue
            for path in paths([item]):
                if path.is_dir():
                    path = zipped(path, stack.enter_context(tempfile.TemporaryDirectory()))
                # A pipe has no length, and could not be read again for a second attempt.
                file = path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())
                name = os.fsencode(path.name).decode(errors="replace")
                files.append((name, stack.enter_context(file)))
        form = {name: _field(value) for name, value in fields.items() if value is not None}
        yield {"data": form, "files": [("files", file) for file in files]}


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def zipped(folder: Path, scratch: str) -> Path:
    """The folder's files, partitions and images; or all below it, if it has only folders."""
    found = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    found = [path for path in found if not any(part[0] == "." for part in path.parts)]
    has_own = any(len(path.parts) == 1 for path in found)
    file = Path(tempfile.mkdtemp(dir=scratch), f"{folder.resolve().name}.zip")
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for path in found:
            if len(path.parts) == 1 or "=" in path.parts[0] or _is_image(path) or not has_own:
                archive.write(folder / path, os.fsencode(path).decode(errors="replace"))
    return file


def _field(value: Any) -> Any:
    if isinstance(value, Mapping):
        return json_body(value)["content"].decode()
    if isinstance(value, list | tuple) or np.ndim(value):
        return [str(item) for item in value]
    return value if isinstance(value, bool) else str(value)


def _parquet(frame: Any) -> IO[bytes]:
    from pyarrow import ArrowException, parquet

    file = io.BytesIO()
    try:
        parquet.write_table(arrow_table(frame_columns(frame)), file)
    except ArrowException as error:
        raise InputError(f"This DataFrame cannot be sent: {error}") from error
    return file


def category_columns(data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, naming the data frames' categories as such: JSON has no type for them."""
    frames = filter(is_frame, data.values() if isinstance(data, Mapping) else [data])
    tables = [frame_table(frame, index=False) for frame in frames if has_names(frame)]
    found = [c.name for table in tables for c in table.columns if c.kind == "category"]
    given = {key: options.get(key) or [] for key in ("categorical_columns", "text_columns")}
    if not (found := [name for name in dict.fromkeys(found) if name not in given["text_columns"]]):
        return dict(options)
    return {**options, "categorical_columns": [*given["categorical_columns"], *found]}


def matrix(X: Any, index: bool = True) -> Any:
    """`X` as the API's Matrix. Sparse stays sparse, and a DataFrame keeps its names."""
    if hasattr(X, "tocsr"):
        X = X.tocsr(copy=True).astype(np.float64)
        X.sum_duplicates()
        parts = {"indptr": X.indptr, "indices": X.indices, "data": _finite(X.data)}
        return {"format": "csr", "shape": X.shape, **parts}
    if is_frame(X) and has_names(X):
        records = frame_records(X, index)
        _finite([cell for record in records for cell in record.values() if type(cell) is float])
        return records
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        # float32 is widened here: printed as it is, it would be read as a different float64.
        return _finite(np.ascontiguousarray(X, np.float64)) if X.dtype.kind in "biuf" else X
    return X


def _finite(values: Any) -> Any:
    """JSON has no infinity, and sent as null it would pass for a missing value."""
    if np.isinf(values).any():
        raise InputError("X holds an infinite value.")
    return values


def tasks_body(X: Any, task: Any, per_row: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The API's `tasks`, from `{name: X}` or from one X with a task for each row.

    `per_row` holds `y`, `time`, `weight` and so on, each None or in the same form as X.
    """
    given = {key: values for key, values in per_row.items() if values is not None}
    if isinstance(X, Mapping) and "format" not in X:
        if task is not None:
            raise InputError("A mapping names its own tasks: leave `task` out.")
        for key, values in given.items():
            if not isinstance(values, Mapping) or values.keys() != X.keys():
                raise InputError(f"`{key}` must be a mapping with the same tasks as the data.")
        return [
            _task(name, rows, {key: values[name] for key, values in given.items()})
            for name, rows in X.items()
        ]
    if task is None:
        raise InputError("Say which task each row belongs to, with `task`.")
    if np.ndim(task) == 0:
        return [_task(task, X, given)]
    X = X.tocsr() if hasattr(X, "tocsr") else matrix(X, index=False) if is_frame(X) else X
    given = {key: as_cells(values) for key, values in given.items()}
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    for key, values in {"task": task, **given}.items():
        if len(values) != n_rows:
            raise InputError(f"`{key}` has {len(values)} values for {n_rows} rows.")
    members: dict[str, list[int]] = {}
    for row, name in enumerate(task_names(task)):
        members.setdefault(name, []).append(row)
    return [
        _task(name, _take(X, rows), {key: _take(values, rows) for key, values in given.items()})
        for name, rows in members.items()
    ]


def task_name(name: Any) -> str:
    """The numbers 1 and 1.0 are one task."""
    return cell_name(name) if isinstance(name, float | np.floating) else str(name)


def task_names(task: Any, default: str | None = None) -> list[str]:
    """`default` stands in for a missing name."""
    names = [default if name is None or name != name else name for name in as_cells(task)]
    if None in names:
        raise InputError(f"`task` is missing for row {names.index(None)}.")
    return [task_name(name) or default or "" for name in names]


def _task(name: Any, X: Any, per_row: Mapping[str, Any]) -> dict[str, Any]:
    per_row = {key: as_cells(values) for key, values in per_row.items()}
    for key, values in per_row.items():
        if any(isinstance(value, float | np.floating) and np.isinf(value) for value in values):
            raise InputError(f"`{key}` holds an infinite value.")
    return {"name": task_name(name), "X": matrix(X, index=False), **per_row}


def _take(values: Any, rows: list[int]) -> Any:
    return values[rows] if hasattr(values, "shape") else [values[row] for row in rows]


@contextmanager
def rows_body(
    X: Any,
    task: Any,
    *,
    default_task: str | None = None,
    exposure: Any = None,
    time: Any = None,
    keep_columns: list[str] | None = None,
    total_by: list[str] | None = None,
    **file_options: Any,
) -> Iterator[dict[str, Any]]:
    """Rows to predict: as a form if they name their own tasks or are files, and else as JSON."""
    if task is not None:
        task = task_name(task) if np.ndim(task) == 0 else task_names(task, default_task)
    given = {"exposure": exposure, "time": time}
    given = {k: as_cells(v) if np.ndim(v) else v for k, v in given.items() if v is not None}
    kept = {"keep_columns": np.atleast_1d(keep_columns).tolist()} if keep_columns else {}
    totals = {} if total_by is None else {"total_by": np.atleast_1d(total_by).tolist()}
    if is_file(X) and (task is None or not is_frame(X)):
        if isinstance(task, list):
            raise InputError("With files, `task` is one name; or give them a task column.")
        if given:
            raise InputError("Files hold their own exposure and time, as columns.")
        fields = {"task": task, "default_task": default_task, **kept, **file_options}
        fields |= {name: columns or "[]" for name, columns in totals.items()}
        with files_body(X, fields) as body:
            yield body
    elif (task := default_task if task is None else task) is None:
        raise InputError("Say which task the rows belong to, with `task`.")
    else:
        yield json_body({"X": matrix(X), "task": task, **given, **kept, **totals})
