"""Weights for a blend, from its candidates' held-out predictions (stacking).

The weights are nonnegative and sum to one. They minimise the held-out negative log-likelihood plus
a pull towards equal weights, whose strength is fixed and so fades as the rows grow. The problem is
solved on the likelihood's quadratic model, which for amounts is exact.
"""

import math
from collections.abc import Sequence

import numpy as np

from jointfit.selection.out_of_fold import Choice, OutOfFoldPredictions, Pick
from jointfit.selection.plan import CandidateId
from jointfit.targets.losses import loss_named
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
    picks = [
        Pick(place, weight / total, held_out.calibration(place))
        for place, weight in zip(places, weights, strict=True)
    ]
    active, scorer = [pick for pick in picks if pick.weight], held_out.scorer
    if len(active) == 1 or not scorer.n_classes:
        return Choice(picks)
    margins = np.sum(
        [weight * held_out.margin(place, own) for place, weight, own in active], axis=0
    )
    loss = loss_named(None, scorer.n_classes)
    return Choice(picks, loss.calibration(margins, scorer.y, scorer.weights))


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
    scorer = held_out.scorer
    loss, targets = loss_named(None, scorer.n_classes), scorer.y[:, None]
    if scorer.n_classes:
        targets = 1.0 * (targets == np.arange(scorer.n_classes))[:, scorer.n_classes == 2 :]
    rows = None if scorer.weights is None else scorer.weights / scorer.weights.mean()
    margins = np.array([held_out.margin(place, held_out.calibration(place)) for place in places])
    each = [np.average(loss.values(targets, own), weights=rows) for own in margins]
    each = np.nan_to_num(each, nan=np.inf).tolist()
    centre = margins[np.argmin(each)]
    slope = loss.slope(targets, centre, rows)
    # The squared loss is twice the noise's variance times the Gaussian's negative log-likelihood.
    unit = 1.0 if scorer.n_classes else 2 * min(each) or 1.0
    moves = np.clip(np.nan_to_num(margins - centre, nan=np.inf), -1e6 * unit**0.5, 1e6 * unit**0.5)
    flat, bent = (
        np.reshape(A, (len(places), -1)) for A in (moves, [*map(slope.hessian_times, moves)])
    )
    return flat @ bent.T / unit, flat @ slope.residual.ravel() / unit


def _on_simplex(H: Floats, g: Floats) -> Floats:
    """Minimise ½aᵀHa − gᵀa plus the pull, over a ≥ 0 with Σa = 1, by an active set."""
    H, weights = H + _PULL * np.eye(len(g)), np.zeros(len(g))
    weights[np.argmin(np.diag(H) / 2 - g)] = 1
    free = weights > 0
    for _ in range(10 * len(g)):
        gradient = H @ weights - g
        if gradient.min() >= gradient @ weights - 1e-9:
            break
        free[gradient.argmin()] = True
        while True:
            level, tilt = np.linalg.solve(H[np.ix_(free, free)], np.c_[np.ones(len(g)), g][free]).T
            step = tilt + level * (1 - tilt.sum()) / level.sum() - weights[free]
            room = np.divide(weights[free], -step, np.full(len(step), np.inf), where=step < 0)
            weights[free] += min(room.min(), 1) * step
            if room.min() >= 1:
                break
            free[np.flatnonzero(free)[room.argmin()]] = False
            weights[~free] = 0
    return weights
