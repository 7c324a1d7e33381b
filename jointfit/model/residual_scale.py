"""A model of how large a prediction's error is likely to be, below it and above it.

The log of the mean absolute error is additive: curves in the prediction and in a few columns, an
effect for the task, a term that falls as the task's labels grow, and one that rises with the time
since its last label. It is fitted as a gamma regression, in which each curve's shrinkage is
estimated too, so that most stay flat.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from jointfit.data.frame import Frame, dense_columns, name_key
from jointfit.schema.aligned import AlignedRows
from jointfit.stage import Stage
from jointfit.types import Bools, Floats, Ints

#: Where the curves bend, as quantiles of the prediction and of a column.
_PREDICTION_KNOTS = (0.002, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.998)
_COLUMN_KNOTS = (0.005, 0.1, 0.35, 0.65, 0.9, 0.995)
_MOST_EXAMINED, _MOST_COLUMNS, _MOST_LEVELS = 100, 12, 10
#: Columns are used from so many rows on, and the two sides get curves of their own.
_FEWEST_ROWS = 100
_STEPS, _DAMPING, _BLOCK_ROWS = 10, 0.8, 8192
#: The prior variance of a weight: of the prediction's curve, and of a column's.
_PREDICTION_PRIOR, _COLUMN_PRIOR = 0.2, 0.002
#: The numbers of weights of its own that a task may in effect have.
_FREEDOMS = (1, 2, 4, 8, 16, 32)
#: The variance that drift may add over the usual time ahead, as a multiple of the noise's.
_DRIFTS = (0, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16)


class PredictedRows(NamedTuple):
    """Rows with their predictions, and all else that their intervals or sets depend on.

    Attributes:
        predicted: (n,) predictions, or (n, classes) probabilities.
        n_labels: how many labels each row's task had in training.
        weight: 0 or NaN for a row that has none.
        ahead: the time since the task's last label, or 0 where that is not known.
        time: the rows' times, from which a model works out `ahead`.
        frame: the rows' columns, where tasks share them.
    """

    predicted: Floats
    task: Ints
    n_labels: Ints
    weight: Floats
    ahead: Floats
    time: Floats | None = None
    frame: Frame | None = None

    @classmethod
    def of(cls, rows: AlignedRows, predicted: Floats, n_labels: Ints) -> Self:
        zeros = np.zeros(len(predicted))
        task = np.broadcast_to(rows.task, len(predicted))
        weight = zeros if rows.weight is None else rows.weight
        return cls(predicted, task, n_labels, weight, zeros, rows.time, rows.frame)

    def take(self, rows: Bools | Ints | slice) -> "PredictedRows":
        frame = None if self.frame is None else self.frame.take(rows)
        arrays: list[Any] = [None if array is None else array[rows] for array in self[:-1]]
        return PredictedRows._make([*arrays, frame])


@dataclass(frozen=True, eq=False)
class ResidualScale(Stage):
    """Rows' typical errors, (n, 2): where the label is below the prediction, and above it.

    Attributes:
        knots: of the prediction's curve.
        least: added to a prediction before its log is taken; None where some are negative.
        curves: for some columns, the column's number and its knots or its commonest values.
        centre, weights, intercepts: the features' means, and then (features, 2) and (2,).
        task_effects: (T + 1,), ending in 0 for a task never seen.
        variety, freedom: with n labels a task's error variance is 1 + ρ / (1 + nρ / freedom) times
            the noise's, where ρ is `variety`. That is exact for so many random effects.
        drift: the variance grows by this share for each unit of time ahead, as in a random walk.
        weight_range: the least and the greatest weight of a row, if the scale depends on that.
    """

    knots: list[float]
    least: float | None
    curves: list[tuple[int, list[Any]]]
    centre: Floats
    weights: Floats
    intercepts: Floats
    task_effects: Floats
    variety: float
    freedom: float
    drift: float = 0.0
    weight_range: list[float] | None = None

    @classmethod
    def fit(
        cls, rows: PredictedRows, errors: Floats, n_tasks: int, unseen: float, by_weight: bool
    ) -> tuple[Self, Floats]:
        """Also each error divided by the spread that the other rows would have given it.

        `unseen` is the mean squared error in a task never seen, as a multiple of that in these.
        """
        p, n, unit = rows.predicted, len(errors), float(np.abs(errors).mean()) or 1e-300
        sizes, least = np.abs(errors) / unit + 0.01, 0.05 * float(p.mean())
        curves = _likely_curves(rows.frame, sizes) if rows.frame and n >= _FEWEST_ROWS else []
        knots, nothing = _knots(p, _PREDICTION_KNOTS), np.empty(0)
        logged = least if least > 0 and p.min() >= -least else None
        spread = cls(knots, logged, curves, nothing, nothing, nothing, nothing, 0.0, 1.0)
        if by_weight:
            spread = replace(spread, weight_range=[rows.weight.min(), rows.weight.max()])
        blocks = spread._blocks(rows)
        X, curve = np.hstack(blocks), np.repeat(range(len(blocks)), [B.shape[1] for B in blocks])

        X -= (centre := X.mean(axis=0))
        rough = sizes / np.exp(_regress(X[:, curve < 2], curve[curve < 2], sizes).left_out)
        options = (spread._with_size(rows.n_labels, unseen, freedom) for freedom in _FREEDOMS)
        spread = min(options, key=lambda own: _misfit(rough, own._offset(rows)))
        if usual := float(rows.ahead.mean()):
            options = (replace(spread, drift=drift / usual) for drift in _DRIFTS)
            spread = min(options, key=lambda own: _misfit(rough, own._offset(rows)))
        offset = spread._offset(rows)
        both = _regress(X, curve, sizes / np.exp(offset), rows.task, n_tasks)
        weights, intercepts = np.tile(both.weights[:, None], 2), np.full(2, both.intercept)
        logs = offset + both.left_out
        for k, side in enumerate((errors < 0, errors >= 0)):
            if side.sum() >= _FEWEST_ROWS / 2:
                own = _regress(X[side], curve, (sizes / np.exp(logs))[side])
                weights[:, k] += own.weights
                intercepts[k] += own.intercept
                logs[side] += own.left_out
        effects, intercepts = np.append(both.effects, 0), intercepts + np.log(unit)
        fitted = replace(
            spread, centre=centre, weights=weights, intercepts=intercepts, task_effects=effects
        )
        return fitted, errors / (unit * np.exp(logs))

    def of(self, rows: PredictedRows) -> Floats:
        if (n := len(rows.task)) > _BLOCK_ROWS:
            starts = range(0, n, _BLOCK_ROWS)
            return np.vstack([self.of(rows.take(slice(k, k + _BLOCK_ROWS))) for k in starts])
        shared = self.task_effects[rows.task] + self._offset(rows)
        X = np.hstack(self._blocks(rows))
        logs = (X - self.centre[: X.shape[1]]) @ self.weights[: X.shape[1]] + self.intercepts
        return np.exp(logs + shared[:, None])

    def scaled(self, rows: PredictedRows, errors: Floats) -> Floats:
        return errors / np.where(errors < 0, *self.of(rows).T)

    def take_tasks(self, order: Ints) -> Self:
        """A task past the last, or -1, is a new one."""
        known = np.minimum(np.append(order, -1), len(self.task_effects) - 1)
        return replace(self, task_effects=self.task_effects[known])

    def _blocks(self, rows: PredictedRows) -> list[Floats]:
        p = rows.predicted
        power = np.empty((len(p), 0))
        if self.least is not None:
            power = np.log1p(np.maximum(p, 0) / self.least)[:, None]
        if self.weight_range is not None:
            lightest, heaviest = self.weight_range
            power = np.c_[power, np.log(np.clip(rows.weight, lightest, heaviest))]
        blocks = [power, _ramps(p, self.knots)]
        if rows.frame is not None:
            blocks += [_features(rows.frame, *curve) for curve in self.curves]
        return blocks

    def _offset(self, rows: PredictedRows) -> Floats:
        return self._size_term(rows.n_labels) + np.log1p(self.drift * rows.ahead) / 2

    def _size_term(self, labels: Ints) -> Floats:
        return np.log1p(self.variety / (1 + labels * self.variety / self.freedom)) / 2

    def _with_size(self, labels: Ints, unseen: float, freedom: float) -> Self:
        """With the `variety` that makes a task of no labels `unseen` times as uncertain."""
        spread = replace(self, variety=unseen - 1, freedom=freedom)
        for _ in range(3):
            usual = float(np.exp(2 * spread._size_term(labels)).mean())
            spread = replace(spread, variety=unseen * usual - 1)
        return spread


class _Regression(NamedTuple):
    """`left_out` is about each row's fitted log had that row been left out."""

    weights: Floats
    intercept: float
    effects: Floats
    left_out: Floats


def _regress(
    X: Floats, curve: Ints, sizes: Floats, task: Ints | None = None, n_tasks: int = 0
) -> _Regression:
    """Fisher scoring under a log link, with MacKay's updates of each curve's variance."""
    centre, weights, intercept = X.mean(axis=0), np.zeros(X.shape[1]), float(np.log(sizes.mean()))
    X, n = X - centre, len(sizes)
    gram, prior = X.T @ X, np.where(curve < 2, _PREDICTION_PRIOR, _COLUMN_PRIOR)
    variances, same = np.maximum(prior, 0.1), curve[:, None] == curve
    effects, task_variance, own, pull = np.zeros(n_tasks), 0.05, np.zeros(n), np.zeros(n)

    def surprise() -> Floats:
        # Capped, so that one wild error cannot throw a step.
        return np.minimum(sizes * np.exp(-(intercept + X @ weights + own)) - 1, 8)

    for _ in range(_STEPS):
        noise = max(float((residual := surprise()).var()), 0.3)
        inverse = np.linalg.inv(gram + np.diag(ridge := noise / variances))
        weights += _DAMPING * inverse @ (X.T @ residual - ridge * weights)
        intercept += _DAMPING * float(residual.mean())
        used = 1 - ridge * np.diag(inverse)
        variances = (same @ weights**2 + prior / 2) / (same @ used + 0.5)
        if task is not None:
            counts, shrink = np.bincount(task, minlength=n_tasks), noise / task_variance
            slope = np.bincount(task, surprise(), n_tasks) - shrink * effects
            effects += _DAMPING * slope / (counts + shrink)
            task_variance = (effects @ effects + 0.01) / ((counts / (counts + shrink)).sum() + 1)
            own, pull = effects[task], 1 / (counts + shrink)[task]
    leverage = np.minimum(np.einsum("ij,ij->i", X @ inverse, X) + pull + 1 / n, 0.5)
    change = np.log(np.maximum(1 - surprise() * leverage / (1 - leverage), 0.3))
    left_out = intercept + X @ weights + own + change
    return _Regression(weights, intercept - float(centre @ weights), effects, left_out)


def _misfit(sizes: Floats, logs: Floats) -> float:
    """The gamma deviance of `sizes` about the best multiple of exp(logs), but for constants."""
    return float(np.log(np.mean(sizes / np.exp(logs))) + logs.mean())


def _likely_curves(frame: Frame, sizes: Floats) -> list[tuple[int, list[Any]]]:
    """For the columns that go most with the errors' sizes."""
    X, d, curves = frame.numbers, frame.numbers.shape[1], list[tuple[int, list[Any]]]()
    if d <= _MOST_EXAMINED:
        for j, x in enumerate((X.toarray() if sparse.issparse(X) else X).T):
            curves.append((j, _knots(x[~np.isnan(x)], _COLUMN_KNOTS)))
    for k, column in enumerate(frame.strings[:_MOST_EXAMINED]):
        if column.kind == "category":
            codes, counts = np.unique(column.codes[column.codes >= 0], return_counts=True)
            common = codes[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
            curves.append((d + k, [name_key(column.values[code]) for code in common]))

    def strength(curve: tuple[int, list[Any]]) -> float:
        B = _features(frame, *curve)
        B -= B.mean(axis=0)
        return float(((sizes @ B) ** 2 / ((B**2).sum(axis=0) + 1)).max(initial=0))

    curves = [curve for curve in curves if len(curve[1]) > 1]
    return sorted(curves, key=strength, reverse=True)[:_MOST_COLUMNS]


def _knots(values: Floats, quantiles: Sequence[float]) -> list[float]:
    return np.unique(np.quantile(values, quantiles)).tolist() if len(values) else []


def _features(frame: Frame, column: int, marks: Sequence[Any]) -> Floats:
    """Ramps between a column's knots, or an indicator for each of its values among `marks`."""
    if (k := column - frame.numbers.shape[1]) < 0:
        return _ramps(dense_columns(frame.numbers, [column])[:, 0], marks)
    strings, places = frame.strings[k], {value: place for place, value in enumerate(marks)}
    used, codes = np.unique(strings.codes, return_inverse=True)
    found = [places.get(name_key(strings.values[c]), -1) if c >= 0 else -1 for c in used.tolist()]
    return 1.0 * (np.array(found, np.int64)[codes, None] == np.arange(len(marks)))


def _ramps(x: Floats, knots: Sequence[float]) -> Floats:
    """Each rises from 0 to 1 between two knots. A missing value stands halfway up."""
    rises = (x[:, None] - np.array(knots[:-1])) / np.diff(knots)
    return np.where(np.isnan(rises), 0.5, np.clip(rises, 0, 1))
