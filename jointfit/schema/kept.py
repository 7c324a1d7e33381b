"""The option `keep_columns`, for records and data frames. Files keep theirs as they are read."""

from collections.abc import Container, Iterable
from typing import Any

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.dataframes import as_cells, frame_column, is_frame
from jointfit.wording import quoted

_MOST = 100


def kept_cells(records: Any, names: Any, required: bool = True) -> dict[str, list[Any]]:
    """Each named column's cells, with None where a record lacks it.

    Unless they are `required`, columns that the rows do not have are passed over.
    """
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError("`keep_columns` must be a list of column names.")
    if required and len(names) > _MOST:
        raise InputError(f"`keep_columns` may name at most {_MOST} columns of records.")
    if is_frame(records):
        columns = {name: frame_column(records, name) for name in names}
        held = {name: as_cells(column) for name, column in columns.items() if column is not None}
        check_kept(names if required else [], held)
        return held
    if not isinstance(records, list) or not all(isinstance(row, dict) for row in records):
        if not required:
            return {}
        raise InputError("`keep_columns` needs rows with named columns: records, or a file.")
    wanted = {name_key(name): name for name in names}
    found: dict[str, list[Any]] = {}
    for i, row in enumerate(records):
        for key, cell in row.items():
            name = wanted.get(name_key(key))
            if name is not None and (key == name or name not in row):
                found[name] = found.get(name) or [None] * len(records)
                found[name][i] = cell
    if not required:
        return found
    check_kept(wanted.values() if records else [], found)
    return {name: found.get(name, []) for name in wanted.values()}


def check_kept(names: Iterable[str], found: Container[str]) -> None:
    for name in names:
        if name not in found:
            message = f"`keep_columns` names {quoted(name)}, which the rows do not have."
            raise InputError(message, code="no_column")
