"""Each column's Shapley value in a forest's scores: path-dependent TreeSHAP (Lundberg et al. 2020).

Take a leaf of value v. For each column k on its path, oₖ says whether the row passes all the splits
on k, and zₖ is the share of the training rows that did. The leaf gives column j

    v (oⱼ − zⱼ) ∫₀¹ Π_{k≠j} (zₖ(1 − t) + oₖt) dt,

because the Shapley weights are Beta integrals. The integrand is a polynomial, so Gauss's rule is
exact, and its logarithm is linear in o, so many leaves and rows take a few matrix products.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointfit.data.frame import dense_columns
from jointfit.data.tasks import groups_of
from jointfit.interruption import checkpoint
from jointfit.solvers.trees.forest import Forest
from jointfit.types import Array, Bools, Floats, Ints, Matrix

#: So many leaves and rows at a time bound the memory, and so many cells keep the work in the cache.
_LEAVES, _ROWS, _CELLS = 1 << 14, 256, 1 << 17


class _Paths(NamedTuple):
    """The splits above some leaves. A slot is one leaf's splits on one column.

    Attributes:
        node, left: (splits,) the node's flat place, and the side that the leaf is on.
        starts: (slots,) each slot's first split. A leaf's slots stand together.
        leaf, column, share: (slots,) the leaf's flat place, the column, and z.
    """

    node: Ints
    left: Bools
    starts: Ints
    leaf: Ints
    column: Ints
    share: Floats


def expected_scores(forest: Forest) -> Floats:
    """(outputs,) the mean score over the training rows, from which the Shapley values count."""
    counts = forest.leaf_count.astype(np.float64)
    counts[forest.feature[:, 0] < 0, 0] = 1
    means = (counts * forest.leaf_value).sum(axis=1) / counts.sum(axis=1)
    return means.reshape(-1, forest.n_outputs).sum(axis=0)


def shapley_values(forest: Forest, X: Matrix, mix: Floats) -> Floats:
    """(n, columns) for the sum of each row's scores times its `mix`, (n, outputs)."""
    (n, d), L, K = X.shape, forest.leaf_value.shape[1], forest.n_outputs
    values, splitting = np.zeros((n, d)), np.flatnonzero(forest.feature[:, 0] >= 0)
    for first in range(0, len(splitting), _LEAVES // L):
        paths = _paths(forest, splitting[first : first + _LEAVES // L])
        batches = list(_batches(paths, forest.leaf_value.ravel(), _CELLS // min(n + 1, _ROWS)))
        target = paths.leaf // L % K * d + paths.column
        places = [target[batch.slots.ravel()] for batch in batches]
        sums = [
            sparse.csc_array(
                (np.ones(len(place)), place, np.arange(len(place) + 1)), (K * d, len(place))
            )
            for place in places
        ]
        for start in range(0, n, _ROWS):
            checkpoint()
            rows = slice(start, start + _ROWS)
            passes, m = _passes(forest, paths, X[rows]), len(mix[rows])
            total = np.zeros((K * d, m))
            for batch, summing in zip(batches, sums, strict=True):
                o = np.unpackbits(passes[batch.slots], axis=2, count=m).astype(np.float64)
                total += summing @ batch.values(o)
            values[rows] += np.einsum("kji,ik->ij", total.reshape(K, d, m), mix[rows])
    return values


class _Batch(NamedTuple):
    """Leaves with D columns on their paths, for a rule of Q points.

    Attributes:
        slots: (leaves, D).
        start, step: (leaves, Q, 1) the log of the product if no split is passed, and (leaves, Q, D)
            what passing each column's adds.
        failed, passed: (leaves, 1, Q) the products' weights in the value of a column whose splits
            are failed, and (leaves, D, Q) what passing them adds.
    """

    slots: Ints
    start: Floats
    step: Floats
    failed: Floats
    passed: Floats

    def values(self, o: Floats) -> Floats:
        """(leaves · D, rows) from o, (leaves, D, rows)."""
        products = np.exp(self.step @ o + self.start)
        o *= self.passed @ products
        o += self.failed @ products
        return o.reshape(-1, o.shape[2])


def _batches(paths: _Paths, leaf_values: Floats, most_slots: int) -> Iterator[_Batch]:
    leaves, first, depths = np.unique(paths.leaf, return_index=True, return_counts=True)
    for alike in groups_of(depths):
        D = int(depths[alike[0]])
        t, w = _rule((D + 1) // 2)
        for chosen in np.array_split(alike, -(-len(alike) * D // most_slots)):
            slots = first[chosen, None] + np.arange(D)
            z, v = paths.share[slots][:, :, None], leaf_values[leaves[chosen], None, None]
            off, on = z * (1 - t), z * (1 - t) + t
            start, step = np.log(off).sum(axis=1)[:, :, None], np.log(on / off).swapaxes(1, 2)
            failed = -v * w / (1 - t)
            yield _Batch(slots, start, step.copy(), failed, v * w * (1 - z) / on - failed)


@cache
def _rule(points: int) -> tuple[Floats, Floats]:
    """Gauss–Legendre points and weights on [0, 1]."""
    t, w = np.polynomial.legendre.leggauss(points)
    return (t + 1) / 2, w / 2


def _paths(forest: Forest, trees: Ints) -> _Paths:
    """Found by climbing from all the leaves at once."""
    L = forest.leaf_value.shape[1]
    # Leaf k, as the index ~k, falls among the last L places.
    counts = np.hstack([forest.node_count[trees], forest.leaf_count[trees, ::-1]])
    parent, is_left = np.full(counts.shape, -1), np.zeros(counts.shape, bool)
    t, i = np.nonzero(forest.feature[trees] >= 0)
    left, right = forest.left[trees[t], i], forest.right[trees[t], i]
    parent[t, left], parent[t, right], is_left[t, left] = i, i, True
    t, leaf = np.nonzero(parent[:, : L - 2 : -1] >= 0)
    at, steps = ~leaf, []
    while len(t):
        above = parent[t, at]
        share = np.maximum(counts[t, at], 1e-30) / np.maximum(counts[t, above], 1e-30)
        steps.append((trees[t] * L + leaf, trees[t] * (L - 1) + above, is_left[t, at], share))
        t, leaf, at = t[above > 0], leaf[above > 0], above[above > 0]
    leaf, node, side, share = map(np.concatenate, zip(*steps, strict=True))
    column = forest.feature.ravel()[node].astype(np.int64)
    order = np.argsort(key := leaf * (column.max() + 1) + column)
    starts = np.flatnonzero(np.diff(key[order], prepend=-1))
    first, shares = order[starts], np.multiply.reduceat(share[order], starts)
    return _Paths(node[order], side[order], starts, leaf[first], column[first], shares)


def _passes(forest: Forest, paths: _Paths, X: Matrix) -> Array:
    """(slots, rows) o, packed eight rows to a byte."""
    lowest = paths.node.min()
    columns = forest.feature.ravel()[lowest : paths.node.max() + 1]
    left = np.zeros((len(columns), -(-X.shape[0] // 8)), np.uint8)
    for nodes in groups_of(columns):
        if (j := columns[nodes[0]]) >= 0:
            sides = forest.goes_left(lowest + nodes, dense_columns(X, [j])[:, 0])
            left[nodes] = np.packbits(np.ascontiguousarray(sides.T), axis=1)
    flip = np.where(paths.left, 0, 255).astype(np.uint8)[:, None]
    return np.bitwise_and.reduceat(left[paths.node - lowest] ^ flip, paths.starts)
