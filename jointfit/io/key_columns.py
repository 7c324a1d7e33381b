"""Several columns that name the rows' tasks together, as one column of names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointfit.io.cells import keyed_name
from jointfit.io.column import Column
from jointfit.io.table import Table


@dataclass(eq=False)
class JoinedKeys(Column):
    """Each cell is a `KeyedName` made of the `parts`, or blank where any of those is."""

    parts: Sequence[Column] = ()


def key_parts(task: Column | None) -> Sequence[Column]:
    """The user's columns behind a table's `task`."""
    return task.parts if isinstance(task, JoinedKeys) else [task] if task is not None else []


def joined_keys(table: Table, parts: Sequence[Column]) -> Column | None:
    """The column that names the tasks, if there are any `parts`."""
    if len(parts) < 2:
        return next(iter(parts), None)
    coded, codes = [table.distinct(part) for part in parts], np.zeros(table.n_rows, np.int64)
    for by_row, cells in coded:
        _, firsts, codes = np.unique(codes * len(cells) + by_row, True, True)
    names = [keyed_name([cells[by_row[row]] for by_row, cells in coded]) for row in firsts.tolist()]
    column = JoinedKeys("/".join(part.name for part in parts), [names[c] for c in codes.tolist()])
    column.kind, column.parts, column._distinct = "text", parts, (codes, names)
    return column


def named_keys(table: Table, columns: Sequence[Column], names: Sequence[str]) -> Column | None:
    """`joined_keys` of the columns that have these `names` as their `key`, if all are there."""
    parts = [column for name in names for column in columns if column.key == name]
    return joined_keys(table, parts) if len(parts) == len(names) else None
