"""The transductive linear SVM of Joachims 1999, for one task and two classes.

It minimises ½‖w‖² + Σᵢ cᵢ max(0, 1 − yᵢ(⟨w, xᵢ⟩ + b))² over w, b and the labels of the unlabelled
rows. The hinge is squared so that Newton's method applies: after a few labels are swapped, it
reaches the new optimum in a step or two.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from jointfit.solvers.matrices import row_products, shifted_inverse
from jointfit.types import Bools, Floats, Matrix

#: A Newton step factorises a matrix of the features' order, or else of the rows', up to these.
_MOST_FEATURES, _MOST_ROWS = 100, 1000
_MAX_NEWTON_STEPS = 100
#: The unlabelled rows' weight rises through these shares of its final value.
_RISING = np.geomspace(1e-3, 1, 7)


@dataclass(frozen=True)
class Separator:
    """Weights, intercept and the rows' scores; the objective, and whether it is the least."""

    w: Floats
    b: float
    scores: Floats
    objective: float = np.inf
    converged: bool = False


class SVM:
    """Solves for any labels and row weights on one X, (n, d)."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.Xt = X, X.T

    def transduce(self, y: Floats, C: float, unlabelled_weight: float, rounds: int) -> Separator:
        """Fit y, which is ±1, or 0 where unlabelled.

        As large a share of the unlabelled rows is called positive as of the labelled. At each
        weight, pairs are swapped and the SVM refitted at most `rounds` times.
        """
        unknown = y == 0
        fit = self.solve(y, np.where(unknown, 0.0, C))
        if not unlabelled_weight or unknown.all() or not unknown.any():
            return fit
        n_positive = round(unknown.sum() * np.mean(y[~unknown] > 0))
        ranked = np.flatnonzero(unknown)[np.argsort(-fit.scores[unknown], kind="stable")]
        y = y.copy()
        y[ranked[:n_positive]], y[ranked[n_positive:]] = 1, -1
        for share in _RISING:
            c = np.where(unknown, share * unlabelled_weight * C, C)
            fit = self.solve(y, c, fit)
            for _ in range(rounds):
                if not _swap_pairs(y, fit.scores, unknown):
                    break
                fit = self.solve(y, c, fit)
        return fit

    def solve(self, y: Floats, c: Floats, start: Separator | None = None) -> Separator:
        """Newton's method, which is exact once a step leaves the same rows inside the margin."""
        fit = start or Separator(np.zeros(self.X.shape[1]), 0.0, np.zeros(len(y)))
        w, b, scores = fit.w, fit.b, fit.scores
        value, converged = _objective(w, scores, y, c), False
        for _ in range(_MAX_NEWTON_STEPS):
            inside = (y * scores < 1) & (c > 0)
            to_w, to_b = self._least_squares(y, 2 * c * inside, w) if inside.any() else (0 * w, b)
            to_scores = self.X @ to_w + to_b
            for step in 0.5 ** np.arange(30):
                tried = w + step * (to_w - w), scores + step * (to_scores - scores)
                if (lower := _objective(*tried, y, c)) < value:
                    break
            else:
                converged = True
                break
            (w, scores), b, value = tried, b + step * (to_b - b), lower
            if converged := step == 1 and np.array_equal(inside, (y * scores < 1) & (c > 0)):
                break
        return Separator(w, b, scores, value, bool(converged))

    def _least_squares(self, y: Floats, weight: Floats, start: Floats) -> tuple[Floats, float]:
        """The w and b that minimise ‖w‖² + Σᵢ weightᵢ (yᵢ − ⟨w, xᵢ⟩ − b)²."""
        n, d = self.X.shape
        if d > _MOST_FEATURES and n <= _MOST_ROWS:
            rows = np.flatnonzero(weight)
            sides = np.column_stack([y[rows], np.ones(len(rows))])
            for_y, for_b = shifted_inverse(self._kernel[rows][:, rows], 1 / weight[rows])(sides).T
            b = for_y.sum() / for_b.sum()
            return self.Xt @ np.bincount(rows, for_y - b * for_b, n), b
        mean_row, mean_y = self.Xt @ weight / weight.sum(), y @ weight / weight.sum()
        pull = self.Xt @ (weight * (y - mean_y))
        if d <= _MOST_FEATURES:
            w = shifted_inverse(self._scatter(weight, mean_row), 1.0)(pull)
        else:
            system = LinearOperator(
                (d, d),
                lambda w: w + self.Xt @ (weight * (self.X @ w - mean_row @ w)),
                dtype=np.float64,
            )
            w, _ = cg(system, pull, start, rtol=1e-8, maxiter=1000)
        return w, float(mean_y - mean_row @ w)

    def _scatter(self, weight: Floats, mean_row: Floats) -> Floats:
        root = np.sqrt(weight)[:, None]
        if sparse.issparse(self.X):
            return row_products((self.X * root).T) - weight.sum() * np.outer(mean_row, mean_row)
        return row_products(((self.X - mean_row) * root).T)

    @cached_property
    def _kernel(self) -> Floats:
        return row_products(self.X)


def _objective(w: Floats, scores: Floats, y: Floats, c: Floats) -> float:
    return float(w @ w / 2 + c @ np.maximum(1 - y * scores, 0) ** 2)


def _swap_pairs(y: Floats, scores: Floats, unknown: Bools) -> bool:
    """Swap the labels of every pair in which the negative row scores above the positive.

    Those are the swaps that lower the loss. Returns whether there were any.
    """
    positive, negative = np.flatnonzero(unknown & (y > 0)), np.flatnonzero(unknown & (y < 0))
    pairs = min(len(positive), len(negative))
    lowest = positive[np.argsort(scores[positive])[:pairs]]
    highest = negative[np.argsort(-scores[negative])[:pairs]]
    wrong = scores[highest] - scores[lowest] > 1e-9
    y[lowest[wrong]], y[highest[wrong]] = -1, 1
    return bool(wrong.any())
