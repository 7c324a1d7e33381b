"""A random forest that is grown once for all tasks: for several targets of the same rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.heads.shared_trees import SharedTrees, distinct_rows
from jointfit.methods.auto import DataTraits, Entry
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.targets.losses import loss_name, loss_named
from jointfit.types import Array, Floats, Ints

_SHRINKAGES = (32.0, 8.0, 2.0, 0.5, 0.1)
#: These bound a tree's size, and the rows that it is grown on.
_MOST_LEAVES, _MOST_ROWS = 1024, 10_000
#: A class's share of a node counts as at least this, so that one tree cannot rule it out.
_LEAST_SHARE = 1e-3
#: Up to so many columns, `auto` also lets each split look at all of them.
_MOST_COLUMNS = 500


class ForestParams(Params):
    loss: Literal["squared", "logistic"] | None = Field(
        None, description="`squared` for regression and `logistic` for classes."
    )
    n_trees: int = Field(120, ge=1, le=2000, description="A search grows a third as many.")
    random_splits: bool = Field(
        True, description="Try one random threshold a column, or else the best on resampled rows."
    )
    column_share: float | None = Field(
        None, gt=0, le=1, description="Of the columns, for a split. By default a third or less."
    )
    shrinkage: float | None = Field(
        None, gt=0, description="In a task's value of a node, the parent's counts as so many rows."
    )


class RandomForest(Method[ForestParams]):
    name = "forest"
    summary = "A random forest whose splits all tasks share: for several targets of the same rows."
    params = ForestParams
    searched = ("shrinkage",)
    takes_weights = True
    suits_repeated_rows = True
    linear = False
    floors = True
    fits_unlabelled_tasks = False
    cost = 2
    auto_text = ("none",)

    def auto_entries(self, data: DataTraits) -> Iterator[Entry]:
        if data.n_targets > 1 and data.suits_trees and not data.is_dated:
            yield Entry(4, {})
            yield Entry(4, {"random_splits": False})
            if data.tasks.X.shape[1] <= _MOST_COLUMNS:  # For labels that follow a few of them.
                yield Entry(4, {"column_share": 1.0})

    def candidates(self, tasks: Tasks, params: ForestParams) -> list[ForestParams]:
        loss = loss_name(params.loss, tasks.problem)
        tried = [params.shrinkage] if params.shrinkage else _SHRINKAGES
        return [params.model_copy(update={"loss": loss, "shrinkage": value}) for value in tried]

    def path(
        self, tasks: Tasks, candidates: Sequence[ForestParams], context: FitContext
    ) -> Iterator[Fit]:
        rows, loss = _Rows(tasks), loss_named(None, tasks.n_classes)
        for growth, alike in groupby(
            candidates, lambda p: p.model_copy(update={"shrinkage": None})
        ):
            trees = rows.grow(growth, context)
            sums = rows.node_sums(trees)
            for params in alike:
                yield Fit(replace(trees, values=_values(trees, sums, params, tasks)), loss=loss)

    def extend(self, fit: Fit, params: ForestParams, new: Tasks, context: FitContext) -> Fit:
        """The splits stay as they are, and a new task's labels give its values."""
        trees = fit.head
        assert isinstance(trees, SharedTrees)
        values = _values(trees, _Rows(new).node_sums(trees), params, new)
        return replace(fit, head=replace(trees, values=np.concatenate([trees.values, values])))

    def memory(self, tasks: Tasks, params: ForestParams) -> int:
        n_nodes = 2 * params.n_trees * min(len(tasks.y), _MOST_LEAVES)
        return (
            8 * (n_nodes + int(np.diff(tasks.offsets).max())) * len(tasks) * (tasks.n_outputs + 1)
        )


class _Rows:
    """Each distinct row of X once, with what every task says of it.

    Attributes:
        sums: (rows, tasks, 1 + outputs) the weight of the task's labels there, and their sum.
    """

    def __init__(self, tasks: Tasks) -> None:
        tasks = tasks.informative()
        first, row = distinct_rows(tasks.X)
        labels = loss_named(None, tasks.n_classes).targets(tasks)
        weights = np.ones(len(row)) if tasks.weights is None else tasks.weights
        terms = weights[:, None] * np.column_stack([np.ones(len(row)), labels])
        self.X, self.names = tasks.X[first], tasks.names
        self.sums = np.zeros((len(first), len(tasks), terms.shape[1]))
        np.add.at(self.sums, (row, tasks.row_task), terms)

    def grow(self, params: ForestParams, context: FitContext) -> SharedTrees:
        """Trees without values, fitted to the standardised labels. A blank counts as the mean."""
        from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor  # Slow to import.

        by_name = self.sums[:_MOST_ROWS, np.argsort(self.names)]
        counts, sums, X = by_name[..., :1], by_name[..., 1:], self.X[:_MOST_ROWS]
        gaps = _ratio(sums, counts) - (counts > 0) * _ratio(sums.sum(axis=0), counts.sum(axis=0))
        Y = _ratio(gaps, np.sqrt(_ratio((counts * gaps**2).sum(axis=0), counts.sum(axis=0))))
        if sparse.issparse(X):  # scikit-learn takes only 32-bit indices.
            X = sparse.csc_matrix(sparse.coo_matrix(X))
        usual_share = min(1 / 3 + 1 / X.shape[1], 3 / np.sqrt(X.shape[1]), 1.0)
        forest = (ExtraTreesRegressor if params.random_splits else RandomForestRegressor)(
            -(-params.n_trees // 3) if context.screening else params.n_trees,
            max_features=params.column_share or usual_share,
            max_leaf_nodes=_MOST_LEAVES if len(Y) > _MOST_LEAVES else None,
            random_state=context.seed % 2**32,
        )
        weights = counts.max(axis=(1, 2))
        # Sums of these are exact, so rounding errors do not decide between splits that tie.
        Y = np.round(Y.reshape(len(Y), -1) * 2**12)
        forest.fit(X, Y if Y.shape[1] > 1 else Y[:, 0], weights if np.ptp(weights) else None)
        trees = [tree.tree_ for tree in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        pairs = (np.column_stack([tree.children_left, tree.children_right]) for tree in trees)
        children = np.vstack([pair + root for pair, root in zip(pairs, roots, strict=True)])
        feature = np.concatenate([tree.feature for tree in trees])
        columns = np.unique(feature[feature >= 0])
        places = np.where(feature < 0, -1, columns.searchsorted(feature)).astype(np.int32)
        threshold = np.concatenate([tree.threshold for tree in trees])
        return SharedTrees(
            columns, roots, places, threshold, children.astype(np.int32), np.empty(0)
        )

    def node_sums(self, trees: SharedTrees) -> Floats:
        """(nodes, tasks, 1 + outputs) `sums` over the rows that reach each node."""
        leaves, shape = trees.leaves(self.X), (len(trees.feature), len(self.sums))
        starts = np.arange(0, leaves.size + 1, len(trees.roots))
        reaches = sparse.csc_array((np.ones(leaves.size), leaves.ravel(), starts), shape)
        sums = (reaches @ self.sums.reshape(shape[1], -1)).reshape(-1, *self.sums.shape[1:])
        for splits in reversed(list(_levels(trees))):
            sums[splits] = sums[trees.children[splits]].sum(axis=1)
        return sums


def _values(trees: SharedTrees, sums: Floats, params: ForestParams, tasks: Tasks) -> Array:
    """(tasks, nodes, outputs) each node's mean label, shrunk towards its parent's, as a score."""
    assert params.shrinkage is not None
    means, whole = np.zeros(sums[..., 1:].shape), sums[trees.roots[0]]
    means[trees.roots] = _ratio(whole[:, 1:], whole[:, :1])
    for splits in _levels(trees):
        below = sums[children := trees.children[splits]]
        prior = params.shrinkage * means[splits, None]
        means[children] = (below[..., 1:] + prior) / (below[..., :1] + params.shrinkage)
    if tasks.n_classes:
        odds = (means + _LEAST_SHARE) / (1 - means + _LEAST_SHARE if tasks.n_classes == 2 else 1)
        return np.ascontiguousarray(np.log(odds).swapaxes(0, 1), np.float32)
    return np.ascontiguousarray(means.swapaxes(0, 1))


def _levels(trees: SharedTrees) -> Iterator[Ints]:
    """The nodes that split, depth by depth."""
    nodes = trees.roots
    while len(nodes := nodes[trees.feature[nodes] >= 0]):
        yield nodes
        nodes = trees.children[nodes].ravel()


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """Zero where `top` is, even over zero."""
    return top / np.where(bottom > 0, bottom, 1)
