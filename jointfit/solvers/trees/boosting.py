"""Gradient boosting of any `Loss`, with random intercepts refitted between the rounds.

LightGBM only grows the trees. It is handed the gradient at the whole score, effects included.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.errors import JointfitError
from jointfit.solvers.task_threads import threads_for
from jointfit.solvers.trees.effects import RandomIntercepts
from jointfit.solvers.trees.forest import Forest
from jointfit.targets.losses import Loss
from jointfit.types import Array, Floats, Ints, Matrix

#: Steps that the intercepts take before the first tree, and for a task that is added.
_SETTLING = 12
_STEP_EVERY = 2
#: The furthest that one leaf moves a score under a link, before the learning rate.
_LONGEST_STEP = 3.0
_SETTINGS = {
    "objective": "none",
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbose": -1,
}


class Effects:
    """Crossed random intercepts on top of other scores. `traits` are those of the first factor.

    Attributes:
        scores: (n, outputs) the sum of `start` and the intercepts.
        row_curvature: the loss's mean curvature at `start`.
    """

    def __init__(
        self,
        loss: Loss,
        targets: Floats,
        weights: Floats | None,
        start: Floats,
        factors: Sequence[tuple[Ints, int]],
        traits: Floats | None = None,
    ) -> None:
        self.loss, self.targets, self.weights, self.scores = loss, targets, weights, start.copy()
        self.row_curvature = float(self.derivatives(0.0)[1].mean()) or 1.0
        self.factors = [
            RandomIntercepts(
                codes, n_levels, targets.shape[1], 5 * self.row_curvature, None if k else traits
            )
            for k, (codes, n_levels) in enumerate(factors)
        ]
        # Where one factor is nested in another, what they have in common goes to the coarser.
        self._order = sorted(self.factors, key=lambda factor: len(factor.values))

    def derivatives(self, added: Floats | float) -> tuple[Floats, Floats]:
        return self.loss.gradient_and_curvature(self.targets, self.scores + added, self.weights)

    def step(self, added: Floats | float, learn: bool = True) -> tuple[Floats, Floats]:
        """Step each factor in turn, and return about the derivatives where that leaves them."""
        gradient, curvature = self.derivatives(added)
        for factor in self._order:
            change = factor.step(self.loss, gradient, curvature)
            self.scores += change
            gradient += curvature * change
        if learn and self.factors:
            noise = self._noise(gradient, curvature)
            for factor in self.factors:
                factor.learn_penalty(noise, self.row_curvature)
        return gradient, curvature

    def settle(self, learn: bool = True) -> None:
        for _ in range(_SETTLING if self.factors else 0):
            self.step(0.0, learn)

    def _noise(self, gradient: Floats, curvature: Floats) -> float:
        """The loss per unit of log-likelihood. For regression it is Pearson's dispersion."""
        if self.loss.link == "logit":
            return 1.0 if self.weights is None else float(self.weights.mean())
        left = gradient.size - sum(factor.freedom for factor in self.factors)
        return float(np.vdot(gradient, gradient / curvature)) / max(left, 0.1 * gradient.size)


class Boosting:
    """Trees on the columns `X`, grown round by round. `settings` are LightGBM's."""

    def __init__(
        self, X: Matrix, categorical: Sequence[int], effects: Effects, settings: Mapping[str, Any]
    ) -> None:
        lightgbm = _lightgbm()
        self.effects, self.rounds = effects, 0
        # With `deterministic` and `force_col_wise`, the trees are the same on any number.
        self._threads = threads_for(X.size)
        self._shape = effects.scores.shape
        effects.settle()
        # LightGBM works in single precision, and its penalties count rows of curvature 1.
        gradient = effects.derivatives(0.0)[0] / effects.row_curvature
        self._unit = float(np.abs(gradient).mean()) or 1.0
        params = {
            **_SETTINGS,
            "num_class": self._shape[1],
            "max_delta_step": 0
            if effects.loss.quadratic
            else _LONGEST_STEP * effects.loss.unit / self._unit,
            "num_threads": self._threads,
            **settings,
        }
        data = lightgbm.Dataset(
            _for_lightgbm(X), categorical_feature=list(categorical), params=params
        )
        self._booster = lightgbm.Booster(params, data)
        self._splittable = any(data.feature_num_bin(j) > 1 for j in range(X.shape[1]))

    def grow(self, rounds: int) -> None:
        """Up to so many rounds in all."""
        while self.rounds < rounds and self._splittable:
            self._booster.update(fobj=self._objective)
            self.rounds += 1

    @property
    def kept_rounds(self) -> int:
        """LightGBM discards a round in which it found no split."""
        return self._booster.current_iteration()

    def predict(self, X: Matrix, start: int = 0) -> Floats:
        """(n, outputs) LightGBM's own sum over the kept rounds from `start` on."""
        if start >= self.kept_rounds or not X.shape[0]:
            return np.zeros((X.shape[0], self._shape[1]))
        scores = self._booster.predict(
            _for_lightgbm(X), start_iteration=start, raw_score=True, num_threads=self._threads
        )
        return self._unit * np.reshape(scores, (X.shape[0], -1))

    def forest(self) -> Forest:
        return _parsed(self._booster.model_to_string(), self._shape[1], self._unit)

    def _objective(self, scores: Array, _: object) -> tuple[Array, Array]:
        # Once the first trees are in, one tree moves the intercepts too little to be worth a step.
        steps = self.rounds < _SETTLING or not self.rounds % _STEP_EVERY
        derive = self.effects.step if steps else self.effects.derivatives
        gradient, curvature = derive(self._unit * scores.reshape(self._shape))
        scale = 1 / self.effects.row_curvature
        gradient, curvature = gradient * (scale / self._unit), curvature * scale
        return gradient.reshape(scores.shape), curvature.reshape(scores.shape)


def robust_forest(
    X: Floats, y: Floats, weights: Floats, limit: Floats, rounds: int, settings: Mapping[str, Any]
) -> Forest:
    """Trees under Huber's loss, which is squared up to each row's `limit` and then absolute."""
    if not rounds:
        return Forest.empty(1)
    params = {**_SETTINGS, "num_threads": 1, "max_bin": 31, "feature_fraction": 0.5, **settings}
    lightgbm = _lightgbm()
    data = lightgbm.Dataset(X, params=params)
    booster = lightgbm.Booster(params, data)
    for _ in range(rounds if any(data.feature_num_bin(j) > 1 for j in range(X.shape[1])) else 0):
        booster.update(fobj=lambda scores, _: (weights * (scores - y).clip(-limit, limit), weights))
    return _parsed(booster.model_to_string(), 1, 1.0)


def _lightgbm() -> Any:
    try:
        import lightgbm  # Slow to import, and predicting does not need it.
    except OSError as error:
        raise JointfitError(
            f"Boosted trees need the system's OpenMP library, and LightGBM says: {error}. "
            "Install `libgomp1` (Debian, Ubuntu), `libgomp` (Fedora, Alpine) or `libomp` "
            "(Homebrew).",
            code="missing_library",
        ) from error
    return lightgbm


def _for_lightgbm(X: Matrix) -> Matrix:
    """It takes only SciPy's older sparse type, and wants a column even if there is none."""
    if not X.shape[1]:
        return np.zeros((X.shape[0], 1))
    return sparse.csr_matrix(X) if sparse.issparse(X) else X


def _parsed(text: str, n_outputs: int, unit: float) -> Forest:
    """The trees of LightGBM's text format, with their values times `unit`."""
    trees = [
        dict(line.split("=") for line in block.splitlines()[1:] if line)
        for block in text[: text.index("end of trees")].split("\nTree=")[1:]
    ]
    leaves = np.array([int(tree["num_leaves"]) for tree in trees], np.int64)
    L = int(leaves.max(initial=2))

    def padded(key: str, kind: type, fill: int = 0) -> Array:
        less = not key.startswith("leaf")
        out: Array = np.full((len(trees), L - less), fill, kind)
        present = np.arange(L - less) < leaves[:, None] - less
        out[present] = np.array(" ".join(tree[key] for tree in trees).split(), float)
        return out

    threshold, decision = padded("threshold", np.float64), padded("decision_type", np.int8)
    is_category, levels = decision & 1 > 0, [np.empty((0, 2), np.int32)]
    for t in np.flatnonzero(is_category.any(axis=1)):
        # A split's threshold numbers a bit set of the levels that go left.
        words = np.array(trees[t]["cat_threshold"].split(), "<u4")
        starts = 32 * np.array(trees[t]["cat_boundaries"].split(), np.int64)
        bits = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
        which, nodes = starts.searchsorted(bits, "right") - 1, np.flatnonzero(is_category[t])
        node = t * (L - 1) + nodes[np.argsort(threshold[t, nodes])][which]
        levels.append(np.column_stack([node, bits - starts[which]]).astype(np.int32))
    # In a column that had no gaps, LightGBM takes a missing value for zero.
    missing_left = np.where(decision >> 2 == 2, decision & 2 > 0, threshold >= 0)
    return Forest(
        feature=padded("split_feature", np.int32, -1),
        threshold=np.where(is_category, np.nan, threshold),
        missing_left=missing_left & ~is_category,
        left_levels=np.concatenate(levels),
        left=padded("left_child", np.int8),
        right=padded("right_child", np.int8),
        node_count=padded("internal_count", np.int32),
        leaf_count=padded("leaf_count", np.int32),
        leaf_value=unit * padded("leaf_value", np.float64),
        n_outputs=n_outputs,
    )
