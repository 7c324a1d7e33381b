"""What the levels of a factor, such as the task or a customer, say about the label.

A factor is (n,) codes from 0. Its tables have a last row for a level that is unknown, which the
code -1 picks.
"""

import numpy as np

from jointfit.targets.losses import Loss
from jointfit.types import Floats, Ints

#: A level's mean is taken from the other folds, so that a row never sees its own label.
_FOLDS = 8
#: The least and greatest penalty on an intercept, as multiples of one row's curvature.
_PENALTIES = (0.02, 1e4)


def level_sums(codes: Ints, values: Floats, n_levels: int) -> Floats:
    """(levels + 1, columns) sums of `values`; the last row is that of the code -1."""
    places = codes % (n_levels + 1)
    return np.column_stack([np.bincount(places, column, n_levels + 1) for column in values.T])


class RandomIntercepts:
    """Random intercepts for one factor, fitted a Newton step at a time beside the trees.

    Given each level's (levels, p) `traits`, they are shrunk towards a ridge regression on those.

    Attributes:
        values: (levels + 1, outputs), of which `expected` is what the traits predict.
        slopes: (p, outputs) that regression.
        penalty: the noise over the intercepts' variance, in units of the loss's curvature.
    """

    def __init__(
        self, codes: Ints, n_levels: int, n_outputs: int, penalty: float, traits: Floats | None
    ) -> None:
        self.values, self.expected = np.zeros((2, n_levels + 1, n_outputs))
        self._traits = np.empty((n_levels, 0)) if traits is None else traits
        self.slopes = np.zeros((self._traits.shape[1], n_outputs))
        self.penalty = self._ridge = penalty
        self.freedom = self._slopes_freedom = 0.0
        self._cells = ((codes % (n_levels + 1))[:, None] * n_outputs + np.arange(n_outputs)).ravel()

    def step(self, loss: Loss, gradient: Floats, curvature: Floats) -> Floats:
        """Improve the values, and return the (n, outputs) change in the rows' scores."""
        values, K = self.values, self.values.shape[1]
        G, H = (
            np.bincount(self._cells, rows.ravel(), values.size)
            .reshape(values.shape)
            .astype(float, copy=False)
            for rows in (gradient, curvature)
        )
        kept = self.penalty / (H + self.penalty)
        if self.slopes.size:
            self._regress((H * kept)[:-1], ((H * values - G) * kept)[:-1])
        change = (self.expected - values - G / self.penalty) * kept
        if not loss.quadratic:
            # Classes step against each other, each as if the others stood still.
            change = change.clip(-loss.unit, loss.unit) * (1 if K == 1 else (K - 1) / K)
        change[-1] = 0
        values += change
        self.freedom = float((1 - kept[:-1]).sum())
        return change.take(self._cells).reshape(gradient.shape)

    def learn_penalty(self, noise: float, row_curvature: float) -> None:
        """A variance is Σb² over the effective degrees of freedom (MacKay 1992)."""

        def penalty(b: Floats, freedom: float) -> float:
            energy = float(np.vdot(b, b))
            wanted = noise * freedom / energy if energy else np.inf
            return min(max(wanted, row_curvature * _PENALTIES[0]), row_curvature * _PENALTIES[1])

        left = max(self.freedom - self._slopes_freedom, self.freedom / 2)
        self.penalty = penalty(self.values - self.expected, left)
        if self.slopes.size:
            self._ridge = penalty(self.slopes, self._slopes_freedom)

    def _regress(self, precision: Floats, pull: Floats) -> None:
        """Generalised least squares with the intercepts integrated out, one output at a time."""
        Z = self._traits
        gram = (Z.T * precision.T[:, None, :]) @ Z
        inverse = np.linalg.inv(gram + self._ridge * np.eye(Z.shape[1]))
        self.slopes = np.einsum("kij,jk->ik", inverse, Z.T @ pull)
        self._slopes_freedom = float(np.vdot(inverse, gram))
        self.expected[:-1] = Z @ self.slopes


def prior_rows(codes: Ints, n_levels: int, centred: Floats, weights: Floats) -> float:
    """How many rows at the overall mean to add to each level: a one-way analysis of variance."""
    mass = level_sums(codes, weights[:, None], n_levels)[:-1, 0]
    sums = level_sums(codes, centred * weights[:, None], n_levels)[:-1]
    seen, n, total = mass > 0, len(codes), weights.sum()
    between, n_seen = float((sums[seen] ** 2 / mass[seen, None]).sum()), int(seen.sum())
    noise = (float(weights @ (centred**2).sum(axis=1)) - between) / max(n - n_seen, 1)
    spread = (between - (n_seen - 1) * noise) / np.maximum(total - mass @ mass / total, total / n)
    return float(np.clip(noise / spread if spread > 0 else np.inf, total / n / 2, 50 * total / n))


def level_means(
    codes: Ints, n_levels: int, centred: Floats, weights: Floats, prior: float, seed: int
) -> tuple[Floats, Floats]:
    """Shrunk means of the `centred` labels: a table by level, and each row's out of its fold."""
    both = np.column_stack([centred * weights[:, None], weights]) * (codes >= 0)[:, None]
    totals, rows = level_sums(codes, both, n_levels), np.empty(centred.shape)
    fold = np.random.default_rng(seed).permutation(len(codes)) % _FOLDS
    for held in (fold == k for k in range(_FOLDS)):
        others = (totals - level_sums(codes[held], both[held], n_levels))[codes[held]]
        rows[held] = others[:, :-1] / (others[:, -1:] + prior)
    return totals[:, :-1] / (totals[:, -1:] + prior), rows
