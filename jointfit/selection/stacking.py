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
    picks = [held_out.pick(place, w / total) for place, w in zip(places, weights, strict=True)]
    members, scorer = [held_out.member(pick) for pick in picks if pick.weight], held_out.scorer
    if len(members) == 1:
        return Choice(picks)
    margins = scorer.target.mean_margin(members)
    return Choice(picks, scorer.target.calibrate(margins, scorer.y, scorer.weights))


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
    and a member stays unless the others clearly do better.
    """
    H, g = _quadratic(held_out, places)
    scorer = held_out.scorer
    assert scorer.fold is not None
    worth = min(_PERIOD_WORTH * len(np.unique(scorer.fold)) / len(scorer.y), 1)
    weights = _on_simplex(worth * H, worth * g)
    return _rounded(np.where(weights < min(_LEAST_WEIGHT, weights.max()), 0, weights))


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
    loss = target.loss.scaled_to(labels - np.median(margins, axis=0))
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
