"""JSON and JSON Lines, in the shapes that the API, pandas and R write."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError

from jointfit.errors import InputError
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.formats import grid
from jointfit.io.formats.records import record_tables
from jointfit.io.formats.task_list import task_tables
from jointfit.io.options import ReadOptions, Source
from jointfit.io.table import Table

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_CHUNK = 2**22


def parse_json(text: bytes, file: str, context: Context) -> Any:
    _check_depth(text, file, context)
    return _loads(text.removeprefix(b"\xef\xbb\xbf"), file)


def parse_options(fields: dict[str, Any]) -> ReadOptions:
    try:
        return ReadOptions.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        unknown = first["type"] == "extra_forbidden"
        problem = " is not a known field" if unknown else f": {first['msg']}"
        place = f"`{first['loc'][0]!s:.60}`" if first["loc"] else "The body"
        raise InputError(f"{place}{problem}.") from None


def read_json(source: Source, context: Context) -> list[Table]:
    text, file = source.path.read_bytes(), source.name
    _check_depth(text, file, context)
    text = text if b"\n" in text else text.replace(b"\r", b"\n")
    first, _, rest = text.strip().partition(b"\n")
    if first.rstrip().endswith((b"}", b"]")) and rest.lstrip().startswith((b"{", b"[")):
        lines = {i: line for i, line in enumerate(text.split(b"\n"), 1) if line.strip()}
        items, numbers = [_loads(line, file, i) for i, line in lines.items()], list(lines)
        return _from_list(items, file, lambda row: f"line {numbers[row]}", context)
    return _from_value(_loads(text, file), file, context)


def _loads(text: bytes, file: str, line: int = 1) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        at, problem = error.doc[error.pos : error.pos + 9], f"this is not valid JSON ({error.msg})."
        if at.startswith(("NaN", "Infinity", "-Infinity")) or "infinity" in error.msg:
            problem = "NaN, Infinity and numbers past 1e308 are not allowed. Write a gap as null."
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{file}, {place}: {problem}", code="invalid_json") from None


def _check_depth(text: bytes, file: str, context: Context) -> None:
    """Before parsing, which would take memory for every level."""
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    depth = quotes = 0
    for start in range(0, len(marks), _CHUNK):
        chunk = np.frombuffer(marks[start : start + _CHUNK], dtype=np.uint8)
        inside = (quotes + np.cumsum(chunk == ord('"'), dtype=np.int32)) & 1
        steps = np.isin(chunk, list(b"[{")).astype(np.int32) - np.isin(chunk, list(b"]}"))
        depths = depth + np.cumsum(steps * (1 - inside))
        context.check("max_json_depth", int(depths.max()), file)
        depth, quotes = int(depths[-1]), int(inside[-1])


def _from_value(value: Any, file: str, context: Context) -> list[Table]:
    if isinstance(value, list):
        return _from_list(value, file, lambda row: f"record {row + 1}", context)
    if not isinstance(value, dict) or not value:
        return []
    if "tasks" in value and isinstance(value["tasks"], list):
        # A request's body, saved as a file. Options that came with the file win.
        in_file = parse_options({k: v for k, v in value.items() if k not in ("tasks", "name")})
        if not context.predicting:
            stated = context.options.model_dump(exclude_defaults=True, exclude={*context.inherited})
            saved = in_file.model_dump(exclude_unset=True)
            context.options = context.options.model_copy(update=saved | stated)
        return task_tables(value["tasks"], file, context)
    if _is_task(value):
        return _from_matrix(value, file, context)
    if isinstance(value.get("columns"), list) and isinstance(rows := value.get("data"), list):
        return [_from_rows([value["columns"], *rows], file, header=True)]
    if isinstance(schema := value.get("schema"), dict) and isinstance(value.get("data"), list):
        return _with_categories(_from_value(value["data"], file, context), schema.get("fields"))
    lists = {k: v for k, v in value.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    if len(lists) == 1 and (len(value) > 1 or "data" in lists):
        return _from_value(next(iter(lists.values())), file, context)
    if len(lists) == len(value):
        return _by_task(lists, file, context)
    if all(isinstance(inner, dict) for inner in value.values()):
        if all(map(_is_task, value.values())):
            return task_tables([{"name": k, **inner} for k, inner in value.items()], file, context)
        if _keyed_by_row(value, context):
            return _from_value(list(value.values()), file, context)
        index = dict.fromkeys(i for inner in value.values() for i in inner)
        value = {key: [inner.get(i) for i in index] for key, inner in value.items()}
    if all(isinstance(inner, list) for inner in value.values()):
        if len({len(inner) for inner in value.values()}) > 1:
            raise InputError(f"The columns of {file} have different lengths.")
        return [grid.table_of(list(value), list(value.values()), file=file, typed=True)]
    return _from_value([value], file, context)


def _with_categories(tables: list[Table], fields: Any) -> list[Table]:
    """pandas' orient `table` marks a category by listing its values."""
    fields = (
        [field for field in fields if isinstance(field, dict)] if isinstance(fields, list) else []
    )
    coded = [field.get("name") for field in fields if "ordered" in field and "constraints" in field]
    for column in (column for table in tables for column in table.columns):
        column.kind = "category" if column.name in coded else column.kind
    return tables


def _is_task(value: Any) -> bool:
    X = value.get("X") if isinstance(value, dict) else None
    if isinstance(X, list):
        return bool(X) and isinstance(X[0], list | dict)
    return isinstance(X, dict) and "format" in X


def _from_matrix(fields: dict[str, Any], file: str, context: Context) -> list[Table]:
    """An `X` and its `y`. `task` names the task of all rows, or of each."""
    task = fields.pop("task", None)
    tables = task_tables([{"name": file, **fields}], file, context)
    n = sum(table.n_rows for table in tables)
    tasks = task if isinstance(task, list) else [task] * n
    if len(tasks) != n:
        raise InputError(f"{file}: `X` has {n:,} rows, and `task` has {len(tasks):,} values.")
    for table in tables:
        assert table.positions is not None
        if task is not None:
            table.task = Column("task", tasks).take(table.positions)
        elif "name" not in fields:
            table.task = None
    return tables


def _keyed_by_row(value: dict[str, Any], context: Context) -> bool:
    """Whether an object of objects holds rows, and not columns."""
    outer, inner = (
        grid.expected_names(list(keys), context) for keys in (value, next(iter(value.values())))
    )
    return inner > outer or (inner == outer and all(key.isdecimal() for key in value))


def _by_task(lists: dict[str, Any], file: str, context: Context) -> list[Table]:
    tables, start = [], 0
    for name, records in lists.items():
        for table in _from_value(records, f"{file}, {name}", context):
            within = np.arange(table.n_rows) if table.positions is None else table.positions
            table.name, table.positions = name if len(lists) > 1 else None, start + within
            tables.append(table)
        start += len(records)
    return tables


def _from_list(
    items: list[Any], file: str, locate: Callable[[int], str], context: Context
) -> list[Table]:
    if not items or not isinstance(items[0], dict | list):
        one_row = context.predicting and len(items) == context.expected.n_features
        items = [items] if one_row else [[item] for item in items]
    if not items:
        return []
    if (i := next((i for i, item in enumerate(items) if type(item) is not type(items[0])), 0)) > 0:
        raise InputError(f"{file}, {locate(i)} is not of the same form as the first.")
    if isinstance(items[0], list):
        return [_from_rows(items, file)]
    if _is_task(items[0]):
        return task_tables(items, file, context)
    return record_tables(items, file, locate, context)


def _from_rows(rows: list[Any], file: str, header: bool = False) -> Table:
    for i, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(rows[0]):
            raise InputError(f"{file}, row {i + 1 - header} does not have {len(rows[0])} values.")
    header = header or (len(rows[0]) > 1 and all(isinstance(cell, str) for cell in rows[0]))
    names = [str(cell) for cell in rows[0]] if header else None
    cells = list(map(list, zip(*rows[header:], strict=True)))
    return grid.table_of(names, cells, file=file, typed=True)
