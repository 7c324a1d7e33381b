"""A head that adds boosted trees to the effects of the task and of categories with many levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from jointfit.data.frame import dense_columns
from jointfit.features.columns import joined, selected, summed_by
from jointfit.heads.base import Head
from jointfit.solvers.trees.forest import Forest
from jointfit.solvers.trees.shapley import expected_scores, shapley_values
from jointfit.solvers.trees.task_covariates import TaskCovariates
from jointfit.types import Array, Floats, Ints, Matrix

#: In place of a column's number: the factor that is the row's task.
TASK = -1


@dataclass(frozen=True, eq=False)
class Factor:
    """The task, or a category with many levels. Each table ends in a row for an unknown level.

    Attributes:
        column: the encoded column that holds its codes, or `TASK`.
        effects: (levels + 1, outputs) what each level adds to the scores.
        seen_as: (levels + 1, m) the columns that stand for a level in the trees: its code, its mean
            labels, or none.
    """

    column: int
    effects: Floats
    seen_as: Floats

    def codes(self, X: Matrix, task: int | Ints) -> Ints:
        """(n,) each row's place in the tables."""
        if self.column == TASK:
            return task if isinstance(task, np.ndarray) else np.array([task]).repeat(X.shape[0])
        # NaN too takes the last row.
        return np.fmin(_column(X, self.column), len(self.effects) - 1.0).astype(np.int64)


@dataclass(frozen=True, eq=False)
class BoostedHead(Head):
    """intercepts + trees + a linear part in the task's traits + the factors' effects.

    Attributes:
        columns: the trees take these encoded columns, and then each factor's `seen_as`.
        factors: the task comes first.
    """

    kind = "boosted_trees"

    intercepts: Floats
    forest: Forest
    columns: Ints
    factors: Sequence[Factor]
    traits: TaskCovariates

    has_common_part = True
    explains = True

    @property
    def row_cells(self) -> int:
        return 4 * len(self.intercepts) + 2 * len(self.columns)

    def scores(self, X: Matrix, task: int) -> Floats:
        return self.score_rows(X, task)

    def score_rows(self, X: Matrix, task: int | Ints) -> Floats:
        codes = [factor.codes(X, task) for factor in self.factors]
        scores = self.forest.scores(self.tree_inputs(X, codes)) + self.intercepts[None]
        return scores + self.effects(X, codes)

    def effects(self, X: Matrix, codes: Sequence[Ints]) -> Floats:
        """(n, outputs) all but the intercepts and the trees."""
        total = self.factors[0].effects.take(codes[0], 0)
        if len(self.traits.columns):
            total += self.traits.centred(X) @ self.traits.weights
        for k in range(1, len(codes)):
            total += self.factors[k].effects.take(codes[k], 0)
        return total

    def tree_inputs(self, X: Matrix, codes: Sequence[Ints]) -> Matrix:
        """The rows as the trees take them. `codes` are those of each factor."""
        blocks = [selected(X, self.columns)]
        for k, factor in enumerate(self.factors):
            blocks.append(factor.seen_as.take(codes[k], 0))
        return joined(blocks)

    def reference_scores(self) -> Floats:
        return self.intercepts + expected_scores(self.forest)

    def contributions(self, X: Matrix, task: Ints, mix: Floats) -> tuple[Matrix, Floats]:
        codes = [factor.codes(X, task) for factor in self.factors]
        terms = [shapley_values(self.forest, self.tree_inputs(X, codes), mix)]
        columns = [self.columns, *(np.full(f.seen_as.shape[1], f.column) for f in self.factors)]
        for factor, levels in zip(self.factors, codes, strict=True):
            terms.append((factor.effects[levels] * mix).sum(axis=1, keepdims=True))
            columns.append(np.array([factor.column]))
        if len(self.traits.columns):
            terms.append(self.traits.centred(X) * (mix @ self.traits.weights.T))
            columns.append(self.traits.columns)
        values, column = np.hstack(terms), np.concatenate(columns)
        return summed_by(values, column, X.shape[1]), values[:, column == TASK].sum(axis=1)

    def with_tasks(self, effects: Floats, seen_as: Floats) -> Self:
        """This head with other tables for the task."""
        return replace(self, factors=(Factor(TASK, effects, seen_as), *self.factors[1:]))

    def take_tasks(self, order: Ints) -> Self:
        task, rows = self.factors[0], np.append(order, -1)
        return self.with_tasks(task.effects[rows], task.seen_as[rows])

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays = {f"tree_{name}": getattr(self.forest, name) for name in _TREE_ARRAYS}
        arrays |= {f"trait_{name}": value for name, value in vars(self.traits).items()}
        arrays |= {"intercepts": self.intercepts, "tree_columns": self.columns}
        for k, factor in enumerate(self.factors):
            arrays |= {f"effects_{k}": factor.effects, f"seen_as_{k}": factor.seen_as}
        return {"factors": [factor.column for factor in self.factors]}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        intercepts, trees = arrays["intercepts"], {n: arrays[f"tree_{n}"] for n in _TREE_ARRAYS}
        factors = tuple(
            Factor(column, arrays[f"effects_{k}"], arrays[f"seen_as_{k}"])
            for k, column in enumerate(settings["factors"])
        )
        forest = Forest(**trees, n_outputs=len(intercepts))
        traits = TaskCovariates(
            **{field.name: arrays[f"trait_{field.name}"] for field in fields(TaskCovariates)}
        )
        return cls(intercepts, forest, arrays["tree_columns"], factors, traits)


_TREE_ARRAYS = [field.name for field in fields(Forest) if field.name != "n_outputs"]


def level_codes(X: Matrix, column: int) -> Ints:
    """A category's column as whole numbers, with -1 for NaN."""
    return np.fmax(_column(X, column), -1).astype(np.int64)


def _column(X: Matrix, column: int) -> Floats:
    return X[:, column] if isinstance(X, np.ndarray) else dense_columns(X, [column])[:, 0]
