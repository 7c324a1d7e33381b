"""Under the squared loss, a tall task's rows can give way to a few that have the same moments.

The loss, its gradient and the dual bound depend on the rows only through the weighted products
of the columns of [1 y X], and so does any matrix with the same products: their Cholesky factor.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jointfit.solvers.convex.labelled import Labelled
from jointfit.types import Floats, Ints

#: The share added to the products' diagonal. It outweighs their rounding, so the factor exists.
_JITTER = 1e-13
#: It pays once tasks have this many times the rows that they are left with, and this many cells.
_SHRINKAGE, _TASK_CELLS = 2.5, 1000


@dataclass(frozen=True)
class Compression:
    """The tasks with fewer rows, and perhaps fewer features.

    Attributes:
        expand: maps (those features, k) weights to the features that it was given.
        energy: (tasks,) the weighted sum of squares of each task's X.
        spread: that of all the targets.
    """

    data: Labelled
    expand: Callable[[Floats], Floats]
    energy: Floats
    spread: float

    def error(self, W: Floats) -> float:
        """About the most by which the objective and its bound at W differ on the original rows."""
        return _JITTER * float(self.energy @ np.einsum("tsd,tsd->t", W, W) + 2 * self.spread)


def compress_rows(data: Labelled, intercept: bool, rotatable: bool) -> Compression | None:
    """None where it does not apply or would not pay.

    If the penalty is `rotatable`, features that others add up to are dropped as well.
    """
    (n, d), present = data.X.shape, np.flatnonzero(data.sizes)
    m = 1 + data.target.shape[1]
    k = m + d
    if not data.loss.quadratic or data.repeated or sparse.issparse(data.X) or not len(present):
        return None
    if n < len(present) * max(_SHRINKAGE * k, _TASK_CELLS / d):
        return None
    level = data.mean_target() if intercept and m == 2 else 0.0
    products = _products(data, present, level)
    basis = _used_directions(products, m) if rotatable else None
    diagonal = np.einsum("tii->ti", products)
    energy, spread = np.zeros(len(data.sizes)), float(diagonal[:, 1:m].sum())
    energy[present] = diagonal[:, m:].sum(axis=1)
    diagonal[:, 1:] += _JITTER * diagonal[:, 1:] + np.finfo(np.float64).tiny
    try:
        rows = np.linalg.cholesky(products).mT
    except np.linalg.LinAlgError:
        return None
    X, target = rows[:, :, m:], rows[:, :, 1:m]
    X, weight = X if basis is None else X @ basis, np.ones(len(present))
    if intercept:
        # The factor's first column is zero below the top. A reflection makes it constant, as the
        # intercept's column must be, and the rows' weight then makes that constant one.
        normal, weight = np.eye(1, k)[0] - k**-0.5, diagonal[:, 0] / k
        turn = (np.eye(k) - np.outer(normal, normal / normal[0])) * weight[:, None, None] ** -0.5
        X, target = turn @ X, turn @ target
    weight, sizes = np.repeat(weight, k), k * (data.sizes > 0)
    fewer = replace(
        data,
        X=X.reshape(len(weight), -1),
        target=target.reshape(len(weight), -1) + level,
        weight=weight[:, None],
        row_weights=weight,
        starts=np.cumsum(sizes) - sizes,
        sizes=sizes,
    )
    return Compression(fewer, lambda W: W if basis is None else basis @ W, energy, spread)


def _products(data: Labelled, tasks: Ints, level: float) -> Floats:
    """(tasks, k, k) AᵀA, for A = √weight · [1, target − level, X]."""
    first = np.hstack([np.ones_like(data.weight), data.target - level])
    root = None if (data.weight == 1).all() else np.sqrt(data.weight)
    k = first.shape[1] + data.X.shape[1]
    products = np.empty((len(tasks), k, k))
    starts, ends = data.starts[tasks].tolist(), (data.starts + data.sizes)[tasks].tolist()
    for start, end, product in zip(starts, ends, products, strict=True):
        A = np.concatenate([first[start:end], data.X[start:end]], axis=1)
        if root is not None:
            A *= root[start:end]
        np.dot(A.T, A, out=product)
    return products


def _used_directions(products: Floats, m: int) -> Floats | None:
    """An orthonormal basis of the rows' span, if that is smaller, as after one-hot encoding."""
    total = products.sum(axis=0)
    values, vectors = np.linalg.eigh(total[m:, m:])
    unused = values <= _JITTER * values[-1]
    if unused.all() or not unused.any():
        return None
    # An eigenvalue is a direction's length squared, and has only half its digits. These have all.
    left = vectors[:, unused].T @ products[:, m:]
    if (np.einsum("tjk,tjk->k", left, left) > _JITTER**2 * values.sum() * total.diagonal()).any():
        return None
    return vectors[:, ~unused]
