"""Decision trees as plain arrays, and their evaluation without LightGBM.

Rows are scored as in QuickScorer (Lucchese et al. 2015). A tree's leaves are the bits of one
integer, from left to right. A split that sends a row right clears the bits of the leaves to its
left, and the lowest bit that is left marks the row's leaf. What each value of a column clears is
tabulated for all trees at once, so a row costs one AND a column, whatever the trees' depth.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from jointfit.types import Array, Bools, Floats, Ints, Matrix

MAX_LEAVES = 64
#: Rounds share one table up to about this many trees, which bounds its size.
_TREES_A_TABLE = 1024
#: Rows are scored in blocks that take about this many masks, which keeps them within the cache.
_BLOCK_MASKS = 1 << 18
#: A missing value sorts as the largest number.
_MISSING = np.array(np.finfo(np.float64).max)
_LARGEST = np.array(np.nextafter(_MISSING, 0))


class _Table(NamedTuple):
    """A column's value leaves the bits `masks[k]`, where `edges[k]` is the first edge not below it.

    An edge is the complex number column + value·i. NumPy orders those by column and then by value,
    so one search serves all `columns`, whose edges of value 0 are the (columns, 1) `origins`.
    `values[starts + n]` are the trees' n-th leaves, from 1. `one` has the masks' type.
    """

    columns: Ints
    origins: Array
    edges: Array
    masks: Array
    values: Floats
    starts: Ints
    one: Array


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees padded to L leaves. Tree t adds to output `t % n_outputs`, and its root is node 0.

    Attributes:
        feature: (trees, L − 1) each node's column; -1 pads.
        threshold, missing_left: a number goes left up to the threshold, and a missing one as the
            flag says. The threshold is NaN in a split on a category.
        left_levels: (pairs, 2) a node's place in `feature.ravel()`, and a level that it sends left.
        left, right: (trees, L − 1) a later node, or ~leaf.
        node_count, leaf_count: the training rows that reached each.
        leaf_value: (trees, L).
    """

    feature: Array
    threshold: Floats
    missing_left: Bools
    left_levels: Array
    left: Array
    right: Array
    node_count: Array
    leaf_count: Array
    leaf_value: Floats
    n_outputs: int

    @classmethod
    def empty(cls, n_outputs: int) -> Self:
        nodes, leaves = np.empty((0, 1), np.int32), np.empty((0, 2), np.int32)
        threshold, values = np.empty((0, 1)), np.empty((0, 2))
        return cls(
            nodes, threshold, nodes > 0, leaves, nodes, nodes, nodes, leaves, values, n_outputs
        )

    def compacted(self, n_columns: int) -> tuple[Self, Ints]:
        """Renumbered without the unused ones of the first `n_columns` columns; and those used."""
        feature = self.feature
        used = np.unique(feature[(feature >= 0) & (feature < n_columns)]).astype(np.int64)
        places = np.where(
            feature < n_columns, used.searchsorted(feature), feature - n_columns + len(used)
        )
        return replace(self, feature=np.where(feature < 0, -1, places).astype(np.int32)), used

    def scores(self, X: Matrix) -> Floats:
        """(n, outputs) for rows in which NaN is missing and a category is its code."""
        n, d = X.shape
        if n > (step := _BLOCK_MASKS // (d * min(len(self.feature), _TREES_A_TABLE) + d + 1) + 1):
            return np.vstack([self.scores(X[start : start + step]) for start in range(0, n, step)])
        X = X if isinstance(X, np.ndarray) else X.toarray()
        by_column, total = np.fmin(np.minimum(X, _LARGEST), _MISSING).T, None
        for columns, origins, edges, masks, values, starts, one in self._tables:
            keys = origins.repeat(n, 1)
            keys.imag = by_column if len(columns) == d else by_column.take(columns, 0)
            alive = np.bitwise_and.reduce(masks.take(edges.searchsorted(keys), 0))
            found = values.take(starts + np.bitwise_count(alive ^ (alive - one)).astype(np.int64))
            own = np.add.reduce(found.reshape(n, self.n_outputs, starts.size // self.n_outputs), 2)
            total = own if total is None else total + own
        return np.zeros((n, self.n_outputs)) if total is None else total

    def goes_left(self, nodes: Ints, values: Floats) -> Bools:
        """(values, nodes) for nodes of one column, given by their ascending flat places."""
        threshold, x = self.threshold.ravel()[nodes], values[:, None]
        if not np.isnan(threshold[0]):
            return np.where(np.isnan(x), self.missing_left.ravel()[nodes], x <= threshold)
        node, level = self._levels_of(nodes)
        distinct, inverse = np.unique(np.append(level, values), return_inverse=True)
        left = np.zeros((len(distinct), len(nodes)), bool)
        left[inverse[: len(level)], nodes.searchsorted(node)] = True
        return left[inverse[len(level) :]]

    def _levels_of(self, nodes: Ints) -> Array:
        return self.left_levels[np.isin(self.left_levels[:, 0], nodes)].T

    @cached_property
    def _all_bits(self) -> np.unsignedinteger:
        kind = np.min_scalar_type(2 ** self.leaf_value.shape[1] - 1)
        return kind.type(np.iinfo(kind).max)

    @cached_property
    def _tables(self) -> list[_Table]:
        (T, L), tables = self.leaf_value.shape, []
        kept, values = self._ordered()
        step = max(_TREES_A_TABLE // self.n_outputs, 1) * self.n_outputs
        for start in range(0, T, step):
            feature = self.feature[start : start + step]
            # Each output's trees stand together, so that adding them up is quick.
            order = np.argsort(np.arange(len(feature)) % self.n_outputs, kind="stable")
            columns = np.unique(feature[feature >= 0]).astype(np.int64)
            keys, rows = [np.empty(0, complex)], [np.full((0, len(feature)), self._all_bits)]
            for column in columns.tolist():
                nodes = start * (L - 1) + np.flatnonzero(feature == column)
                edges = self._edges(nodes)
                each = np.where(self.goes_left(nodes, edges), self._all_bits, kept.ravel()[nodes])
                trees, first = np.unique(nodes // (L - 1) - start, return_index=True)
                masks = np.full((len(edges), len(feature)), self._all_bits)
                masks[:, trees] = np.bitwise_and.reduceat(each, first, axis=1)
                keys.append(column + 1j * np.fmin(edges, _MISSING))
                rows.append(masks.take(order, axis=1))
            splits = columns, columns[:, None] + 0j, np.concatenate(keys), np.concatenate(rows)
            leaves = values[start : start + step].ravel(), order[None] * L - 1
            tables.append(_Table(*splits, *leaves, np.ones((), kept.dtype)))
        return tables

    def _edges(self, nodes: Ints) -> Floats:
        """Values such that these nodes treat any value as they do the next edge at or above it."""
        edges = self.threshold.ravel()[nodes]
        if np.isnan(edges[0]):
            levels = self._levels_of(nodes)[1]
            edges = np.append(levels, levels - 0.5)
        return np.unique(np.append(edges.clip(-_MISSING, _LARGEST), [_LARGEST, np.nan]))

    def _ordered(self) -> tuple[Array, Floats]:
        """The bits that each node keeps for a row sent right, and the values from left to right."""
        (T, L), tree = self.leaf_value.shape, np.arange(len(self.feature))
        # Leaf k, as the index ~k, falls among the last L places.
        size, first = np.ones((T, 2 * L - 1), np.uint64), np.zeros((T, 2 * L - 1), np.uint64)
        real = [tree[self.feature[:, i] >= 0] for i in range(L - 1)]
        for i, t in reversed(list(enumerate(real))):
            size[t, i] = size[t, self.left[t, i]] + size[t, self.right[t, i]]
        kept = np.zeros((T, L - 1), np.uint64)
        for i, t in enumerate(real):
            on_left = size[t, self.left[t, i]]
            first[t, self.left[t, i]] = first[t, i]
            first[t, self.right[t, i]] = first[t, i] + on_left
            kept[t, i] = ~(((np.uint64(1) << on_left) - 1) << first[t, i])
        values = np.zeros((T, L))
        # Padding has the value 0.
        np.add.at(values, (tree[:, None], first[:, ~np.arange(L)].astype(int)), self.leaf_value)
        return kept.astype(self._all_bits.dtype), values
