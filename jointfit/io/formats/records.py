"""Records, such as {"age": 31, "plan": "pro"}, as tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.cells import is_plain
from jointfit.io.column import Column
from jointfit.io.context import DEFAULT_LABELS, Context
from jointfit.io.table import Table
from jointfit.wording import quoted

Records = Sequence[Mapping[str, Any]]

_MOST_SHAPES = 1000


def record_tables(
    records: Records, file: str, locate: Callable[[int], str], context: Context, n_tasks: int = 0
) -> list[Table]:
    """A table for each set of keys. Records of `n_tasks` listed tasks hold no task or label."""
    bare = n_tasks > 0
    if context.options.sparse_records:
        return [_sparse(records, file, locate, context, bare)]
    shapes: dict[tuple[str, ...], list[int]] = {}
    for i, record in enumerate(records):
        shapes.setdefault(tuple(record), []).append(i)
    every = dict.fromkeys(key for shape in shapes for key in shape)
    optional = {name_key(name) for name in context.named("ignore_columns")}
    optional |= set(map(name_key, context.keep_columns)) - context.expected.kinds.keys()
    if not bare:
        optional |= {name_key(name) for name in context.named("label_columns") or DEFAULT_LABELS}
        # A record without its task is then refused as one with a blank is.
        optional.update(context.task_keys)
    always = {name_key(key): key for key in every if name_key(key) in optional}
    unused = {
        k
        for k in every
        if context.predicting
        and context.expected.kinds
        and name_key(k) not in context.expected_keys
    }
    groups: dict[frozenset[str], tuple[list[str], list[int]]] = {}
    for shape, rows in shapes.items():
        held = set(map(name_key, shape))
        absent = [key for folded, key in always.items() if folded not in held]
        keys = [key for key in (*shape, *absent) if key not in unused]
        groups.setdefault(frozenset(keys), (keys, []))[1].extend(rows)
    if len(groups) > _MOST_SHAPES + n_tasks:
        raise InputError(
            f"{file or 'The data'} has records of {len(groups):,} different sets of keys. If an "
            "absent key means zero, set `sparse_records`; if it is a missing value, write null."
        )
    return [_dense(records, keys, sorted(rows), file, locate) for keys, rows in groups.values()]


def _dense(
    records: Records, keys: list[str], rows: list[int], file: str, locate: Callable[[int], str]
) -> Table:
    chosen = [records[i] for i in rows]
    return Table(
        file=file,
        n_rows=len(rows),
        columns=[Column(key, [record.get(key) for record in chosen]) for key in keys],
        locate=lambda row: locate(rows[row]),
        positions=np.array(rows),
        typed=True,
    )


def _sparse(
    records: Records, file: str, locate: Callable[[int], str], context: Context, bare: bool
) -> Table:
    """Keys that hold nothing but numbers make a sparse matrix, and the others columns."""
    places: dict[str, int] = {}
    indices = np.array(
        [places.setdefault(k, len(places)) for r in records for k in r], dtype=np.int64
    )
    values = [value for record in records for value in record.values()]
    rows = np.repeat(np.arange(len(records)), [len(record) for record in records])
    context.check("max_features", len(places), file or "The data")
    names = list(places)
    plain = np.array([is_plain(v) or type(v) is bool for v in values], dtype=bool)
    special = {k for k, kind in context.expected.kinds.items() if kind != "number"}
    special |= context.role_keys - ({"task", *DEFAULT_LABELS} if bare else set())
    apart = np.array([name_key(name) in special for name in names], dtype=bool)
    apart[indices[~plain]] = True
    columns, order = [], np.argsort(indices, kind="stable")
    starts = np.searchsorted(indices[order], np.arange(len(names) + 1))
    context.unpack(8 * len(records) * int(apart.sum()) * bool(context.packed), file or "The data")
    for j in np.flatnonzero(apart).tolist():
        cells: list[Any] = [None] * len(records)
        absent = np.ones(len(records), dtype=bool)
        for k in order[starts[j] : starts[j + 1]].tolist():
            cells[rows[k]], absent[rows[k]] = values[k], False
        role = not bare and name_key(names[j]) in context.role_keys
        role &= names[j] not in context.named("numeric_columns")
        role &= name_key(names[j]) not in context.expected.kinds
        role |= name_key(names[j]) in map(name_key, context.named("time_column"))
        columns.append(Column(names[j], cells, absent=None if role else absent))
    # Keys that differ only in letter case are one column, as they are at prediction.
    merged: dict[str, int] = {}
    kept: dict[int, str] = {}
    new = np.zeros(len(names), dtype=np.int64)
    for j in np.flatnonzero(~apart).tolist():
        new[j] = place = merged.setdefault(name_key(names[j]), len(merged))
        if (first := kept.setdefault(place, names[j])) != names[j]:
            context.warn(f"The keys {quoted(first)} and {quoted(names[j])} were added together.")
    inside = np.flatnonzero(~apart[indices])
    data = np.array([values[k] for k in inside.tolist()], dtype=np.float64)
    X = sparse.csr_array((data, (rows[inside], new[indices[inside]])), (len(records), len(kept)))
    return Table(
        file=file,
        n_rows=len(records),
        columns=columns,
        matrix=X,
        matrix_names=list(kept.values()),
        locate=locate,
        positions=np.arange(len(records)),
        typed=True,
    )
