"""Weights for a blend, from its candidates' held-out predictions (stacking).

The weights are nonnegative and sum to one. They minimise the held-out negative log-likelihood plus
a pull towards equal weights, whose strength is fixed and so fades as the rows grow. The problem is
solved on the likelihood's quadratic model, which for the squared error is exact.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from jointfit.selection.out_of_fold import Choice, OutOfFoldPredictions
from jointfit.selection.plan import CandidateId
from jointfit.targets.metrics import Scorer
from jointfit.types import Floats

#: The precision of the prior on each weight.
_PULL = 10.0
#: What a member must add to the log-likelihood to stay: in all, and for each held-out row.
_PRICE, _PRICE_A_ROW = 0.3, 1e-4
#: A held-out period of series counts as so many independent rows.
_PERIOD_WORTH = 3
#: A member of a forecast that has less weight than this is left out.
_LEAST_WEIGHT = 0.05


def weighted(
    held_out: OutOfFoldPredictions, places: Sequence[CandidateId], weights: Sequence[float]
) -> Choice:
    """The blend with these weights, calibrated."""
    total = math.fsum(weights)
    pairs = zip(places, weights, strict=True)
    return held_out.blend([held_out.pick(place, weight / total) for place, weight in pairs])


def learned_weights(held_out: OutOfFoldPredictions, places: Sequence[CandidateId]) -> list[float]:
    """A weight for each of `places`, to three decimals; 0 for one that adds nothing."""
    H, g = _quadratic(held_out, places)
    ranks = [held_out.families[number].rank or 0 for number, _ in places]
    price = _PRICE + _PRICE_A_ROW * len(held_out.scorer.y)

    def solved(members: list[int]) -> tuple[float, Floats]:
        weights = np.zeros(len(places))
        weights[members] = _on_simplex(H[np.ix_(members, members)], g[members])
        return float(weights @ H @ weights / 2 - g @ weights), weights

    members = list(range(len(places)))
    value, weights = solved(members)
    while len(members) > 1:
        trials = {k: solved([other for other in members if other != k]) for k in members}
        # The less a member shares, the more it must add.
        surplus = {k: trials[k][0] - value - price * (1 + ranks[k] / 10) for k in members}
        if surplus[weakest := min(members, key=surplus.__getitem__)] > 0:
            break
        members.remove(weakest)
        value, weights = trials[weakest]
    return _rounded(weights)


def forecast_weights(held_out: OutOfFoldPredictions, places: Sequence[CandidateId]) -> list[float]:
    """As `learned_weights`, where the held-out rows are a few periods of series.

    Errors there move together, over dates and over tasks, so the pull fades only with the periods,
    and a member stays unless the others clearly do better. The pull favours the lower ranks.
    """
    H, g = _quadratic(held_out, places)
    worth = min(independent_rows(held_out.scorer) / len(held_out.scorer.y), 1)
    prior = np.array([1 / (1 + (held_out.families[number].rank or 0)) for number, _ in places])
    weights = _on_simplex(worth * H, worth * g + _PULL * prior / prior.sum())
    return _rounded(np.where(weights < min(_LEAST_WEIGHT, weights.max()), 0, weights))


def independent_rows(scorer: Scorer) -> int:
    """About how many independent rows some held-out periods of series are worth."""
    assert scorer.fold is not None
    return _PERIOD_WORTH * len(np.unique(scorer.fold))


def _rounded(weights: Floats) -> list[float]:
    thousandths = np.diff(np.round(1000 * np.cumsum(weights) / weights.sum()), prepend=0)
    return (thousandths / 1000).tolist()


def _quadratic(
    held_out: OutOfFoldPredictions, places: Sequence[CandidateId]
) -> tuple[Floats, Floats]:
    """H and g such that ½aᵀHa − gᵀa is about the negative log-likelihood of the weights a."""
    scorer, target = held_out.scorer, held_out.scorer.target
    labels = target.columns(scorer.y)
    rows = None if scorer.weights is None else scorer.weights / scorer.weights.mean()
    margins = np.array([target.margin(held_out.member(held_out.pick(place))) for place in places])
    loss = target.loss.scaled_to(errors := labels - np.median(margins, axis=0))
    if held_out.metric == "relative_rmse":
        rows = _relative_weights(scorer, errors[:, 0]) * (1 if rows is None else rows)
    each = [np.average(loss.values(labels, margin), weights=rows) for margin in margins]
    each = np.nan_to_num(each, nan=np.inf).tolist()
    centre = margins[np.argmin(each)]
    slope = loss.slope(labels, centre, rows)
    # The loss per unit of log-likelihood: for the squared loss, twice the noise's variance.
    unit = (2 * loss.per_deviance * min(each) if loss.dispersed else 0) or 1.0
    limit = 1e6 * max(unit, unit**0.5)
    moves = np.clip(np.nan_to_num(margins - centre, nan=np.inf), -limit, limit)
    flat, bent = (
        np.reshape(A, (len(places), -1)) for A in (moves, [*map(slope.hessian_times, moves)])
    )
    return flat @ bent.T / unit, flat @ slope.residual.ravel() / unit


def _relative_weights(scorer: Scorer, errors: Floats) -> Floats:
    """Row weights under which the squared error has the gradient of `relative_rmse`, about."""
    task, levels = scorer.row_task, scorer.task_levels[scorer.row_task]
    squares, counts = np.nan_to_num(errors / levels) ** 2, np.bincount(task)[task]
    # One typical row is added to each task, as a few may all be near zero by luck.
    relative = np.sqrt((np.bincount(task, squares)[task] + np.median(squares)) / (counts + 1))
    weights = 1 / (np.maximum(relative, 1e-12) * levels**2 * (counts + 1))
    return weights / weights.mean()


def _on_simplex(H: Floats, g: Floats) -> Floats:
    """Minimise ½aᵀHa − gᵀa plus the pull, over a ≥ 0 with Σa = 1.

    With H = RᵀR and Rᵀb = g that is the point nearest zero in the hull of the columns of R − b.
    Nonnegative least squares finds it up to a factor (Lawson and Hanson 1974, chapter 23).
    """
    values, vectors = np.linalg.eigh(H)
    roots = np.sqrt(np.maximum(values, 0) + _PULL)
    points = (vectors * roots).T - (g @ vectors / roots)[:, None]
    points /= np.linalg.norm(points, axis=0).min() or 1
    weights = nnls(np.vstack([points, np.ones(len(g))]), np.eye(len(g) + 1)[-1])[0]
    return weights / weights.sum()
