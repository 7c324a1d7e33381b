"""One model of how a series goes on from its lags and rolling means, learned from all series.

Any step of any series can be the origin of an example. What was known there is centred on the
series' recent level and divided by its usual change, so that all series teach the same thing. A
robust ridge regression is fitted at a few distances ahead, and boosted trees to what they leave.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from jointfit.solvers.forecasting.grid import Forecaster, Grid, ratio
from jointfit.solvers.trees.boosting import robust_forest
from jointfit.solvers.trees.forest import Forest
from jointfit.types import Array, Floats, Ints

#: How much of a rolling mean its latest value is: of levels, of changes and of seasons.
_LEVEL_RATES = (1, 0.7, 0.45, 0.25, 0.12, 0.05)
_CHANGE_RATES = (0.99, 0.5, 0.2, 0.01)
_SEASON_RATES = (1, 0.5, 0.15)
#: A regression is fitted at so many distances up to the horizon, and at twice the horizon.
_DISTANCES, _EXAMPLES, _FEWEST_EXAMPLES = 6, 6000, 50
#: An example's weight halves for so many cycles before its series' end, or at least so many steps.
_HALF_LIFE, _LEAST_HALF_LIFE = 10, 10
_PENALTY, _REWEIGHTINGS = 50.0, 5
#: Where the loss turns from squared to absolute: in usual changes, and then in median errors.
_RIDGE_THRESHOLD, _TREE_THRESHOLD = 0.3, 0.7
#: No input goes further from the centre than so many usual changes.
_FURTHEST = 15
_TREES = {"learning_rate": 0.15, "num_leaves": 15, "min_data_in_leaf": 100, "extra_trees": True}
_ROUNDS, _EXAMPLES_A_ROUND = 100, 100


class Inputs(NamedTuple):
    """For n examples. A forecast is `start` plus `scale` times what the models give.

    Attributes:
        terms: (n, terms) lags and rolling means, in units of `scale`.
        traits: (n, traits) what kind of series it is, for the trees alone.
    """

    start: Floats
    scale: Floats
    terms: Floats
    traits: Floats


@dataclass(frozen=True, eq=False)
class Lags(Forecaster):
    """`weights[k]` is the regression for `distances[k]` steps, and `errors[k]` its median error."""

    kind = "lags"
    distances: Ints
    weights: Floats
    errors: Floats
    forest: Forest

    @classmethod
    def fit(cls, grid: Grid, horizon: int, seed: int) -> Self:
        wanted = np.unique(np.rint([*np.geomspace(1, horizon, _DISTANCES), 2 * horizon]))
        rng = np.random.default_rng(seed)
        drawn = [_examples(grid, int(distance), rng) for distance in wanted]
        drawn = drawn[:1] + [some for some in drawn[1:] if len(some[0]) >= _FEWEST_EXAMPLES]
        distances = wanted[: len(drawn)].astype(np.int64)
        task, origin, ahead, weight = map(np.concatenate, zip(*drawn, strict=True))
        inputs = inputs_at(grid, task, origin, ahead)
        left = (grid.values[task, origin + ahead] - inputs.start) / inputs.scale
        # The median of a series that is often zero is no forecast of it, so its loss stays squared.
        leeway = np.where(((grid.values == 0) & (grid.weights > 0)).any(axis=1), 30, 1)[task]
        weights, errors = np.zeros((len(distances), inputs.terms.shape[1])), np.ones(len(distances))
        linear = np.zeros(len(task))
        for k, distance in enumerate(distances):
            if len(rows := np.flatnonzero(ahead == distance)):
                X, limit = inputs.terms[rows], _RIDGE_THRESHOLD * leeway[rows]
                weights[k] = huber_ridge(X, left[rows], weight[rows], limit, _PENALTY)
                linear[rows] = X @ weights[k]
                errors[k] = max(np.median(np.abs(left - linear)[rows]), 0.05)
        left = (left - linear) / np.interp(ahead, distances, errors)
        rounds = min(_ROUNDS, len(task) // _EXAMPLES_A_ROUND)
        X, limit = _for_trees(inputs, linear, ahead), _TREE_THRESHOLD * leeway
        forest = robust_forest(X, left, weight, limit, rounds, _TREES | {"seed": seed})
        return cls(distances, weights, errors, forest)

    def forecast(self, grid: Grid, task: Ints, origin: Ints, ahead: Ints) -> Floats:
        inputs = inputs_at(grid, task, origin, ahead)
        pairs = zip(inputs.terms.T, self.weights.T, strict=True)
        linear = np.sum([x * np.interp(ahead, self.distances, w) for x, w in pairs], axis=0)
        trees = self.forest.scores(_for_trees(inputs, linear, ahead))[:, 0]
        change = linear + trees * np.interp(ahead, self.distances, self.errors)
        return inputs.start + inputs.scale * change

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays = {"distances": self.distances, "weights": self.weights, "errors": self.errors}
        return {}, arrays | {name: getattr(self.forest, name) for name in _FOREST_ARRAYS}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        forest = Forest(**{name: arrays[name] for name in _FOREST_ARRAYS}, n_outputs=1)
        return cls(arrays["distances"], arrays["weights"], arrays["errors"], forest)


_FOREST_ARRAYS = [field.name for field in fields(Forest) if field.name != "n_outputs"]


def inputs_at(grid: Grid, task: Ints, origin: Ints, ahead: Ints) -> Inputs:
    """No value after an example's origin has any part in its inputs."""
    Z, W, m, at = grid.values, grid.weights, grid.period, (task, origin)
    cycle_change, cycle_weights = _changes(Z, W, m)
    step_change, step_weights = _changes(Z, W, 1)
    sizes = np.abs(np.where(cycle_weights > 0, cycle_change, step_change))
    size_weights = np.maximum(cycle_weights, step_weights)
    recent, usual = (rolling_mean(sizes, size_weights, rate)[at] for rate in (0.1 / (m + 1), 1e-4))
    scale = np.maximum(recent, 0.1 * usual + 1e-3 * np.abs(rolling_mean(Z, W, 0.1)[at]) + 1e-6)

    # The level is a mean of rolling means, weighted by how well each has foretold the next value.
    means = np.array([rolling_mean(Z, W, rate) for rate in _LEVEL_RATES])
    scored = W * (_shifted(grid.counts, 1) > 0)
    misses = np.array([rolling_mean((Z - _shifted(M, 1)) ** 2, scored, 0.1 / m)[at] for M in means])
    evidence = np.minimum(grid.counts[at], 10 * m) / 4
    belief = ((misses.min(axis=0) + 1e-12) / (misses + 1e-12)) ** evidence
    belief /= belief.sum(axis=0)
    level, pace = (belief * means[:, task, origin]).sum(axis=0), _LEVEL_RATES @ belief

    lags = [(_shifted(means[0], k)[at] - level) * (grid.counts[at] > k) for k in (1, 2)]
    slow = [rolling_mean(Z, W, rate / m)[at] - level for rate in (0.5, 0.15)]
    changes = [rolling_mean(cycle_change, cycle_weights, rate / m)[at] for rate in _CHANGE_RATES]
    trend = rolling_mean(cycle_change, cycle_weights, 0.1 / m)[at] / scale
    seasons = _seasons(grid, task, origin, ahead) if m > 1 else []
    terms = np.array([*(means[:, task, origin] - level), *lags, *seasons, *slow, *changes]) / scale
    strength = np.minimum(np.abs(trend), 1.5)
    terms = np.vstack([terms, terms[-6:] * pace, terms[-5:] * strength, np.ones(len(task))])
    roughness = rolling_mean(np.abs(step_change), step_weights, 0.1 / m)[at] / scale
    traits = [roughness, trend, pace, grid.counts[at], scale / (np.abs(level) + 1e-3)]
    # With few examples the forecast stays near that of the Theta method.
    drift = changes[-1] / m * ahead / 2 * (1 - 8 / (8 + grid.counts[at] / m))
    return Inputs(level + drift, scale, terms.T.clip(-_FURTHEST, _FURTHEST), np.array(traits).T)


def rolling_mean(values: Floats, weights: Floats, rate: float) -> Floats:
    """Along each row, exponentially weighted; 0 before its first value."""
    from scipy.signal import lfilter  # Slow to import, and predicting does not need it.

    sums, totals = lfilter([1], [1, min(rate, 0.999) - 1], [values * weights, weights])
    # Over a long gap both would fade to nothing, so the mean is carried from the last value.
    last = np.maximum.accumulate(np.where(weights > 0, np.arange(values.shape[1]), 0), axis=1)
    return np.take_along_axis(ratio(sums, totals), last, axis=1)


def huber_ridge(X: Floats, y: Floats, weights: Floats, limit: Floats, penalty: float) -> Floats:
    """By reweighted least squares. An error counts as r² / (2·limit) up to `limit`, then as |r|."""
    coefficients: Array = np.zeros(X.shape[1])
    for _ in range(_REWEIGHTINGS):
        scaled = X.T * (weights / np.maximum(np.abs(y - X @ coefficients), limit))
        coefficients = np.linalg.solve(scaled @ X + penalty * np.eye(X.shape[1]), scaled @ y)
    return coefficients


def _examples(
    grid: Grid, distance: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Ints, Floats]:
    """Their tasks, origins, steps ahead and weights. Where there are many, more recent ones."""
    outcomes = grid.weights[:, distance:]
    task, origin = np.nonzero((grid.counts[:, :-distance] >= grid.period + 2) & (outcomes > 0))
    age = (outcomes.shape[1] - origin) / max(_HALF_LIFE * grid.period, _LEAST_HALF_LIFE * distance)
    weight = outcomes[task, origin] * 0.5 ** np.minimum(age, 30)
    if len(task) > _EXAMPLES:
        kept = np.argpartition(rng.exponential(size=len(task)) / weight, _EXAMPLES)[:_EXAMPLES]
        task, origin = task[kept], origin[kept]
        weight = np.maximum(weight[kept], weight.sum() / _EXAMPLES)
    return task, origin, np.full(len(task), distance), ratio(len(task) * weight, weight.sum())


def _seasons(grid: Grid, task: Ints, origin: Ints, ahead: Ints) -> list[Floats]:
    """How far earlier values at the same point of the cycle lay from the level about them."""
    Z, W, m = grid.values, grid.weights, grid.period
    slope = rolling_mean(*_changes(Z, W, m), 0.2 / m) / m
    departures = Z - _cycle_mean(Z, W, m) - slope * (m - 1) / 2
    found = []
    for rate in _SEASON_RATES:
        S = np.zeros(Z.shape)
        for phase in range(min(m, Z.shape[1])):
            same = np.s_[:, phase::m]
            S[same] = rolling_mean(departures[same], (W * (grid.counts >= m))[same], rate)
        centre = _cycle_mean(S, np.ones(S.shape), m)[task, origin]
        # The steadiest is also read beside the target, and at the origin.
        for steps in [ahead] + (rate == _SEASON_RATES[-1]) * [ahead - 1, ahead + 1, 0 * ahead]:
            found.append(S[task, np.maximum(origin - (-steps % m), 0)] - centre)
    return found


def _for_trees(inputs: Inputs, linear: Floats, ahead: Ints) -> Floats:
    """Trees find products by themselves."""
    return np.column_stack([inputs.terms[:, :-12], inputs.traits, linear, ahead])


def _cycle_mean(values: Floats, weights: Floats, period: int) -> Floats:
    sums, totals = np.cumsum([values * weights, weights], axis=2)
    return ratio(sums - _shifted(sums, period), totals - _shifted(totals, period))


def _changes(values: Floats, weights: Floats, steps: int) -> tuple[Floats, Floats]:
    return values - _shifted(values, steps), np.minimum(weights, _shifted(weights, steps))


def _shifted(values: Array, steps: int) -> Array:
    """Each row so many steps later, starting with zeros."""
    return np.pad(values, ((0, 0), (steps, 0)))[:, :-steps]
