"""The rows from which the hierarchical model's variances are learned.

The variances describe the tasks, not the rows at hand, so a sample of bounded cost is enough.
"""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.solvers.hierarchical.effects import ArrangedRows, Roles
from jointfit.solvers.matrices import SideBySide, as_dense, n_stored, principal_axes, row_products
from jointfit.types import Bools, Floats, Matrix

#: About how many multiplications a round may cost, and how many a row costs whatever its width.
_BUDGET, _ROW_COST = 1.5e7, 400
#: However wide they are, so many rows for each of a task's weights.
_ROWS_A_WEIGHT = 100
#: An isotropic S has so few variances that these values, or else these rows, are enough.
_WIDE_VALUES, _WIDE_ROWS = 150_000, 700
_MOST_NONLINEAR = 32
#: A part of A gives way to a square one if it has this many columns a row, on at most these rows.
_COLUMNS_A_ROW, _MOST_SQUARE = 5, 1500


def sample_for_evidence(
    tasks: Tasks, roles: Roles, n_factorisations: int, seed: int
) -> tuple[Tasks, Roles]:
    """`tasks` itself if it is affordable. A round factorises once, or once for each class."""
    d = len(roles.group) - tasks.n_nonlinear
    reduced = min(tasks.n_nonlinear, len(tasks.y) // 2) > _MOST_NONLINEAR
    if reduced:
        common = np.append(roles.common[roles.common < d], d + np.arange(_MOST_NONLINEAR))
        common = roles.common if roles.wide else common
        roles = replace(roles, common=common, group=roles.group[: d + _MOST_NONLINEAR])
    sample = tasks.keep(_rows(tasks, roles, n_factorisations, seed))
    if reduced:
        linear, curved = sample.X[:, :d], as_dense(sample.X[:, d:])
        # Their weights have one variance, so the leading principal components show it as well.
        kept = curved @ _leading_axes(curved)
        X = (
            sparse.hstack([linear, kept], "csr")
            if sparse.issparse(linear)
            else np.hstack([linear, kept])
        )
        sample = replace(sample, blocks=(X,), n_nonlinear=kept.shape[1])
    return sample, roles


def on_fewer_columns(rows: ArrangedRows) -> ArrangedRows:
    """Rows with the same evidence, though not the same β.

    All weights in a part of A have one variance, so the part counts only through AAᵀ.
    """
    n = len(rows.U)
    if rows.A is None or not 0 < n <= _MOST_SQUARE:
        return rows
    fewer, groups = copy(rows), rows.A.split(rows.A_group)
    parts = [_square_root(A) if A.shape[1] > _COLUMNS_A_ROW * n else A for A in rows.A.parts]
    fewer.A = SideBySide(parts)
    fewer.A_group = np.concatenate([g[: A.shape[1]] for g, A in zip(groups, parts, strict=True)])
    return fewer


def _square_root(A: Matrix) -> Matrix:
    """L with LLᵀ = AAᵀ. It is sparse if A is a block for each task."""
    kernel = row_products(A)
    kernel.flat[:: len(kernel) + 1] += 1e-11 * (kernel.diagonal().max() or 1)
    L = np.linalg.cholesky(kernel)
    return sparse.csr_array(L) if 6 * np.count_nonzero(L) < L.size else L


def _leading_axes(X: Floats) -> Floats:
    """(columns, `_MOST_NONLINEAR`) the leading principal axes of about a thousand of the rows."""
    some = X[:: max(len(X) // 1000, 1)]
    return principal_axes(some[None])[0][:, -_MOST_NONLINEAR:]


def _rows(tasks: Tasks, roles: Roles, n_factorisations: int, seed: int) -> Bools:
    """All rows if they are affordable, else some rows of some tasks."""
    n, sizes = len(tasks.y), np.diff(tasks.offsets)
    if roles.wide:
        rows = max(_WIDE_ROWS, _WIDE_VALUES * n // max(n_stored(tasks.X) * tasks.n_outputs, 1))
    else:
        p = 1 + len(roles.exact)
        affordable = _BUDGET / (_ROW_COST + p**2) / n_factorisations
        rows = int(
            max(
                affordable,
                (_ROWS_A_WEIGHT * (1 + len(roles.own)) + 20 * p) / n_factorisations**0.5,
                n / 20,
            )
        )
    if n <= rows:
        return np.ones(n, bool)
    # Many tasks tell more about S than many rows of a few.
    rng, ordered = np.random.default_rng(seed), np.sort(sizes)
    filled = np.cumsum(ordered) + ordered * np.arange(len(sizes))[::-1]
    whole = np.searchsorted(filled, rows)
    even = (rows - ordered[:whole].sum()) // (len(sizes) - whole)
    taken = np.minimum(sizes, max(even, rows // 200, 20))
    order = rng.permutation(len(sizes))
    taken[order[1:][np.cumsum(taken[order])[1:] > rows]] = 0
    shuffled = np.argsort(tasks.row_task + rng.random(n) / 2)
    rank = np.empty(n, np.int64)
    rank[shuffled] = np.arange(n) - tasks.offsets[tasks.row_task]
    return rank < taken[tasks.row_task]
