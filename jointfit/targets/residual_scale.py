"""A model of how large a prediction's error is likely to be.

The log of the mean absolute error is additive: curves in the prediction and in a few columns, an
effect for the task, a term that falls as the task's labels grow, and one that rises with the time
since its last label. It is fitted as a gamma regression, in which each curve's shrinkage is
estimated too, so that most stay flat.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from jointfit.data.frame import Frame, dense_columns, name_key
from jointfit.data.task_sizes import SizeModel, TaskMoments
from jointfit.schema.aligned import AlignedRows
from jointfit.stage import Stage
from jointfit.types import Bools, Floats, Ints

#: Where the curves bend, as quantiles of the prediction and of a column.
_PREDICTION_KNOTS = (0.005, 0.5, 0.995)
_COLUMN_KNOTS = (0.005, 0.1, 0.35, 0.65, 0.9, 0.995)
_MOST_EXAMINED, _MOST_COLUMNS, _MOST_LEVELS = 100, 12, 10
#: With fewer held-out rows than this, the columns get no curves.
_FEWEST_ROWS = 100
_FEWEST_LABELS = 5
_STEPS, _DAMPING, _BLOCK_ROWS = 10, 0.8, 8192
#: The prior variance of a weight: of the prediction's curve, and of a column's.
_PREDICTION_PRIOR, _COLUMN_PRIOR = 0.2, 0.002
#: The number of weights that a task is taken to fit for itself.
_FREEDOM = 4.0
#: What `drift` times the usual time ahead may be, and its `power`. None is 0: levels always move.
_DRIFTS, _POWERS = (0.05, 0.12, 0.25, 0.5, 1, 2, 4, 8, 16, 64), (0.5, 0.75, 1)


class PredictedRows(NamedTuple):
    """Rows with their predictions, and all else that their intervals or sets depend on.

    Attributes:
        predicted: (n,) predictions, or (n, classes) probabilities.
        n_labels: how many labels each row's task had in training.
        weight: 0 or NaN for a row that has none.
        ahead: the time since the task's last label, or 0 where that is not known.
        time: the rows' times, from which a model works out `ahead`.
        levels: as in `AlignedRows`.
        frame: the rows' columns, where tasks share them.
    """

    predicted: Floats
    task: Ints
    n_labels: Ints
    weight: Floats
    ahead: Floats
    time: Floats | None = None
    levels: Ints | None = None
    frame: Frame | None = None

    @classmethod
    def of(cls, rows: AlignedRows, predicted: Floats, n_labels: Ints) -> Self:
        zeros = np.zeros(len(predicted))
        task = np.broadcast_to(rows.task, len(predicted))
        weight = zeros if rows.weight is None else rows.weight
        return cls(predicted, task, n_labels, weight, zeros, rows.time, rows.levels, rows.frame)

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
        centre, weights, intercepts: the features' means, and then (features, 2) and (2,). Stored
            models may have different ones for the two sides; new fits do not, as it gained nothing.
        task_effects: (T + 1,), ending in 0 for a task never seen.
        variety, freedom: with n labels a task's error variance is 1 + ρ / (1 + nρ / freedom) times
            the noise's, where ρ is `variety`. That is exact for so many random effects.
        drift, power: the scale grows as (1 + drift × the time ahead) to this power, which is ½ in
            a random walk and 1 where the slope is in doubt.
        weight_range: the least and the greatest weight of a row, if the scale depends on that.
        units: (T + 1,) what a task's predictions and errors are divided by first, where tasks
            differ in size. `sizes` holds the fields of the `SizeModel` that gives them.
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
    power: float = 0.5
    weight_range: list[float] | None = None
    sizes: dict[str, Any] | None = None
    units: Floats | None = None

    @classmethod
    def fit(
        cls,
        rows: PredictedRows,
        errors: Floats,
        labels: TaskMoments,
        unseen: float,
        by_weight: bool,
    ) -> tuple[Self, Floats]:
        """Also each error divided by the scale that the other rows would have given it.

        `unseen` is the mean squared error in a task never seen, as a multiple of that in these.
        """
        # The held-out errors of a task of few labels mirror each other, and would seem to predict
        # each other's size. So such tasks share one effect, and a unit follows the task's level.
        model, units = SizeModel.fit_scales(labels)
        model = replace(model, between=0.0)
        units = model.scales(labels) if (units != 1).any() else units
        effect = np.where(labels.counts < _FEWEST_LABELS, len(units), np.arange(len(units)))
        rows = rows._replace(predicted=rows.predicted / units[rows.task])
        errors = errors / units[rows.task]
        p, n, unit = rows.predicted, len(errors), float(np.abs(errors).mean()) or 1e-300
        sizes, least = np.abs(errors) / unit + 0.01, 0.05 * float(p.mean())
        curves = _likely_curves(rows.frame, sizes) if rows.frame and n >= _FEWEST_ROWS else []
        knots, nothing = _knots(p, _PREDICTION_KNOTS), np.empty(0)
        logged = least if least > 0 and p.min() >= -least else None
        span = [rows.weight.min(), rows.weight.max()] if by_weight else None
        unfitted = nothing, nothing, nothing, nothing
        scale = cls(knots, logged, curves, *unfitted, unseen - 1, _FREEDOM, weight_range=span)
        for _ in range(3):  # Until a task of no labels is `unseen` times as uncertain as these.
            usual = float(np.exp(2 * scale._size_term(rows.n_labels)).mean())
            scale = replace(scale, variety=unseen * usual - 1)
        blocks = scale._blocks(rows)
        X, curve = np.hstack(blocks), np.repeat(range(len(blocks)), [B.shape[1] for B in blocks])
        X -= (centre := X.mean(axis=0))

        def regression(scale: ResidualScale, used: Bools | slice) -> _Regression:
            relative = sizes / np.exp(scale._offset(rows))
            return _regress(X[:, used], curve[used], relative, effect[rows.task], len(units) + 1)

        if usual := float(rows.ahead.mean()):
            rough = sizes / np.exp(regression(scale, curve < 2).left_out)
            options = (replace(scale, drift=d / usual, power=k) for d in _DRIFTS for k in _POWERS)
            scale = min(options, key=lambda option: _deviance(rough, option._offset(rows)))
        found = regression(scale, slice(None))
        scale = replace(
            scale,
            centre=centre,
            weights=np.tile(found.weights[:, None], 2),
            intercepts=np.full(2, found.intercept + np.log(unit)),
            task_effects=np.append(found.effects[effect], 0),
            sizes=asdict(model),
            units=np.append(units, 1),
        )
        return scale, errors / (unit * np.exp(scale._offset(rows) + found.left_out))

    def of(self, rows: PredictedRows) -> Floats:
        if (n := len(rows.task)) > _BLOCK_ROWS:
            starts = range(0, n, _BLOCK_ROWS)
            return np.vstack([self.of(rows.take(slice(k, k + _BLOCK_ROWS))) for k in starts])
        units = 1.0 if self.units is None else self.units[rows.task]
        shared = self.task_effects[rows.task] + self._offset(rows) + np.log(units)
        X = np.hstack(self._blocks(rows._replace(predicted=rows.predicted / units)))
        logs = (X - self.centre[: X.shape[1]]) @ self.weights[: X.shape[1]] + self.intercepts
        return np.exp(logs + shared[:, None])

    def scaled(self, rows: PredictedRows, errors: Floats) -> Floats:
        return errors / np.where(errors < 0, *self.of(rows).T)

    def for_tasks(self, order: Ints, labels: TaskMoments) -> Self:
        """A task past the last, or -1, is a new one. `labels` are of the tasks in this order."""
        known = np.minimum(np.append(order, -1), last := len(self.task_effects) - 1)
        if (units := self.units) is not None and self.sizes is not None:
            of_new = np.append(SizeModel(**self.sizes).scales(labels), 1)
            units = np.where(np.isin(known, (-1, last)), of_new, units[known])
        return replace(self, task_effects=self.task_effects[known], units=units)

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
        return self._size_term(rows.n_labels) + self.power * np.log1p(self.drift * rows.ahead)

    def _size_term(self, labels: Ints) -> Floats:
        return np.log1p(self.variety / (1 + labels * self.variety / self.freedom)) / 2


class _Regression(NamedTuple):
    """`left_out` is about each row's fitted log had that row been left out."""

    weights: Floats
    intercept: float
    effects: Floats
    left_out: Floats


def _regress(X: Floats, curve: Ints, sizes: Floats, task: Ints, n_tasks: int) -> _Regression:
    """Fisher scoring under a log link, with MacKay's updates of each curve's variance.

    The columns of X are centred, and `curve` says which curve each belongs to.
    """
    weights, intercept = np.zeros(X.shape[1]), float(np.log(sizes.mean()))
    gram, prior = X.T @ X, np.where(curve < 2, _PREDICTION_PRIOR, _COLUMN_PRIOR)
    variances, same = np.maximum(prior, 0.1), curve[:, None] == curve
    effects, task_variance, counts = np.zeros(n_tasks), 0.05, np.bincount(task, minlength=n_tasks)

    def residuals() -> Floats:
        # Capped, so that one wild error cannot throw a step.
        return np.minimum(sizes * np.exp(-(intercept + X @ weights + effects[task])) - 1, 8)

    for _ in range(_STEPS):
        noise = max(float((residual := residuals()).var()), 0.3)
        inverse = np.linalg.inv(gram + np.diag(ridge := noise / variances))
        weights += _DAMPING * inverse @ (X.T @ residual - ridge * weights)
        intercept += _DAMPING * float(residual.mean())
        used = 1 - ridge * np.diag(inverse)
        variances = (same @ weights**2 + prior / 2) / (same @ used + 0.5)
        precision = counts + (shrink := noise / task_variance)
        effects += (
            _DAMPING * (np.bincount(task, residuals(), n_tasks) - shrink * effects) / precision
        )
        task_variance = (effects @ effects + 0.01) / ((counts / precision).sum() + 1)
    leverage = np.einsum("ij,ij->i", X @ inverse, X) + 1 / precision[task] + 1 / len(sizes)
    leverage = np.minimum(leverage, 0.5)
    change = np.log(np.maximum(1 - residuals() * leverage / (1 - leverage), 0.3))
    return _Regression(
        weights, intercept, effects, intercept + X @ weights + effects[task] + change
    )


def _deviance(sizes: Floats, logs: Floats) -> float:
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
