"""svmlight: `label qid:task index:value ... # comment`.

scikit-learn's reader refuses unsorted indices, names no line, and is quadratic with `qid`, so the
lines are split with Arrow's string kernels.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from jointfit.errors import InputError
from jointfit.io.arrow_column import ArrowColumn
from jointfit.io.context import Context
from jointfit.io.options import Source
from jointfit.io.table import Table
from jointfit.types import Array, Matrix
from jointfit.wording import quoted

_LINE = re.compile(r"([^\s:;]+\s+)?(qid:\S+|\d+:[-+.\w]*(\s|$))")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_CHUNK = 2**23


def is_svmlight(lines: list[str]) -> bool:
    """A row with no features is a bare label, which says nothing either way."""
    rows = [
        row
        for line in lines
        if len((row := line.partition("#")[0].strip()).split()) > 1 or ":" in row
    ]
    return (
        bool(rows)
        and bool(_LINE.match(rows[0]))
        and 2 * sum(bool(_LINE.match(r)) for r in rows) > len(rows)
    )


def read_svmlight(source: Source, context: Context) -> list[Table]:
    parts, line = [], 1
    with source.path.open(encoding="utf-8") as file:
        while lines := file.readlines(_CHUNK):
            parts.append(_chunk(pa.array(lines), line, source.name, context))
            line += len(lines)
    numbers, labels, qids, matrices = zip(*parts, strict=True)
    places, width = np.concatenate(numbers), max(X.shape[1] for X in matrices)
    for X in matrices:
        X.resize((X.shape[0], width))
    task = pa.chunked_array(qids)
    if 0 < task.null_count < len(task):
        place = places[pc.index(task.is_null(), True).as_py()]
        raise InputError(f"{source.name}, line {place} has no qid, and other lines have.")
    table = Table(
        file=source.name,
        n_rows=len(places),
        matrix=sparse.vstack(matrices, format="csr"),
        labels=[ArrowColumn("label", pa.chunked_array(labels))],
        task=None if task.null_count else ArrowColumn("qid", task),
        locate=lambda row: f"line {places[row]}",
        svmlight=True,
    )
    return [table]


def rebase(tables: list[Table], stated: int | None) -> int | None:
    """Count columns from 0, and return the base: None if there is no svmlight file."""
    matrices: dict[Table, Any] = {table: table.matrix for table in tables if table.svmlight}
    from_zero = next((table for table, X in matrices.items() if (X.indices == 0).any()), None)
    if from_zero is not None and stated == 1:
        row = int(matrices[from_zero][:, [0]].tocoo().row[0])
        raise InputError(f"{from_zero.where(row)} uses index 0, and `index_base` is 1.")
    base = int(from_zero is None) if stated is None else stated
    for table, X in matrices.items():
        shape = table.n_rows, max(X.shape[1] - base, 0)
        table.matrix = sparse.csr_array((X.data, X.indices - base, X.indptr), shape)
    return base if matrices else None


def _chunk(lines: Any, first: int, file: str, context: Context) -> tuple[Array, Any, Any, Matrix]:
    """The rows' line numbers, labels, qids and matrix."""
    lines = pc.list_element(pc.split_pattern(lines, "#", max_splits=1), 0)
    lines = pc.ascii_trim_whitespace(lines)
    used = np.flatnonzero(pc.binary_length(lines).to_numpy())
    split = pc.ascii_split_whitespace(lines.take(used))
    tokens, n = split.flatten(), len(used)
    rows = pc.list_parent_indices(split).to_numpy()

    def refuse(row: int, problem: str) -> InputError:
        return InputError(f"{file}, line {first + used[row]}: {problem}")

    def of_rows(values: Any, found: Array) -> Any:
        places = np.full(n, -1)
        places[rows[found]] = np.arange(found.sum())
        return values.take(pa.array(places, mask=places < 0))

    paired = pc.match_substring(tokens, ":").to_numpy(zero_copy_only=False)
    is_qid = pc.starts_with(tokens, "qid:").to_numpy(zero_copy_only=False)
    if (stray := ~paired & (np.diff(rows, prepend=-1) == 0)).any():
        k = int(np.argmax(stray))
        raise refuse(rows[k], f"{quoted(tokens[k].as_py())} is not index:value.")
    labels = of_rows(tokens.filter(~paired), ~paired)
    if (row := pc.index(pc.match_substring(labels, ","), True).as_py()) >= 0:
        raise refuse(row, f"{quoted(labels[row].as_py())} is not one label.")
    qids = of_rows(pc.utf8_slice_codeunits(tokens.filter(is_qid), 4), is_qid)
    pairs, rows = tokens.filter(paired & ~is_qid), rows[paired & ~is_qid]

    def bad_pair(k: int) -> InputError:
        return refuse(
            rows[k], f"{quoted(pairs[k].as_py())} is not index:value with a finite value."
        )

    halves = pc.split_pattern(pairs, ":", max_splits=1)
    indices = _cast(pc.list_element(halves, 0), pa.uint64(), r"^\d{1,18}$", bad_pair)
    values = _cast(pc.list_element(halves, 1), pa.float64(), _NUMBER, bad_pair)
    if not np.isfinite(values).all():
        raise bad_pair(int(np.argmin(np.isfinite(values))))
    largest = int(indices.max(initial=0))
    if len(indices):
        line = first + used[rows[np.argmax(indices)]]
        context.check("max_features", largest, f"{file}, line {line}")
    indptr = np.searchsorted(rows, np.arange(n + 1)).astype(np.int32)
    kind = np.int32 if largest < 2**31 - 1 else np.int64
    X = sparse.csr_array((values.copy(), indices.astype(kind), indptr), shape=(n, largest + 1))
    X.sort_indices()
    if (twice := (np.diff(X.indices) == 0) & (np.diff(rows) == 0)).any():
        k = int(np.argmax(twice))
        raise refuse(rows[k], f"index {X.indices[k]} appears twice.")
    return first + used, labels, qids, X


def _cast(texts: Any, kind: Any, form: str, refusal: Callable[[int], InputError]) -> Array:
    try:
        return texts.cast(kind).to_numpy()
    except pa.ArrowInvalid:
        raise refusal(pc.index(pc.match_substring_regex(texts, form), False).as_py()) from None
