"""Damped exponential smoothing and the Theta method, run on all series at once.

With the one-step error e = y − (l + φb + s), the level, slope and season of a series become

    l ← l + φb + Ke,    b ← φb + βKe,    s ← s + γ(1 − K)e.

K is the Kalman gain of a local level. It settles at α, which gives Holt and Winters' method with a
damped trend, and is larger at a series' start, after a gap and for a heavy value.

Nothing is optimised. Every series is filtered with each of a list of parameters, the series
together show how common each is, and a series takes its posterior mean. A short series therefore
gets the parameters, and the slope, that suit the others.
"""

from dataclasses import dataclass, field
from itertools import product
from typing import ClassVar, NamedTuple, Self

import numpy as np

from jointfit.solvers.forecasting.grid import Forecaster, Grid, learned_prior, posterior, ratio
from jointfit.types import Floats, Ints

_ALPHAS = (0.01, 0.05, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8, 0.999)
#: The parameters are judged on at most so many of the latest steps, for so many series at a time.
_JUDGED_STEPS, _BLOCK = 600, 128
#: No candidate is the true model, so the likelihood counts at this power.
_TEMPERING = 0.5
#: A shorter series can fit some candidate exactly by chance, and so is left to the prior.
_FEWEST_VALUES = 5


class States(NamedTuple):
    """Each is (L, …, T): its value after each step."""

    level: Floats
    slope: Floats
    season: Floats


@dataclass(frozen=True, eq=False)
class Smoothing(Forecaster):
    """Damped exponential smoothing. With the defaults, each series is on its own.

    Attributes:
        prior: the probability of each of the `candidates`, before a series is seen.
        slope_mean, slope_variance: of the series' least-squares slopes.
    """

    kind = "smoothing"
    #: (β, φ, the share of its least-squares slope with which a series starts).
    trends: ClassVar[list[tuple[float, float, float]]] = [
        (0, 1, 0),
        (0, 1, 1),
        *product((0.05, 0.2), (0.8, 0.95), [1]),
    ]
    gammas: ClassVar[tuple[float, ...]] = (0, 0.15, 0.4)

    prior: Floats = field(default_factory=lambda: np.ones(1))
    slope_mean: float = 0.0
    slope_variance: float = 0.0

    @classmethod
    def candidates(cls, period: int) -> Floats:
        """(5, candidates): α, β, φ, the share of the slope, and γ."""
        every = product(_ALPHAS, cls.trends, cls.gammas if period > 1 else [0])
        return np.array([(alpha, *trend, gamma) for alpha, trend, gamma in every]).T

    @classmethod
    def fit(cls, grid: Grid, horizon: int, seed: int) -> Self:
        slopes, noise = _slopes(grid)
        mean, variance = 0.0, 0.0
        if (known := np.isfinite(noise)).sum() > 1:
            slopes, noise = slopes[known], noise[known]
            mean = float(np.median(slopes))
            variance = float(np.median(np.maximum((slopes - mean) ** 2 - noise, 0)))
        undecided = cls(np.ones(1), mean, variance)
        return cls(learned_prior(undecided._log_likelihood(grid)), mean, variance)

    def forecast(self, grid: Grid, task: Ints, origin: Ints, ahead: Ints) -> Floats:
        candidates = self.candidates(grid.period)
        parameters = candidates @ posterior(self._log_likelihood(grid), self.prior)
        states = States(*np.zeros((3, *grid.values.T.shape)))
        run_filter(grid, parameters, self._starting_slopes(grid), states)
        phi = np.minimum(parameters[2], 1 - 1e-9)[task]
        trend = states.slope[origin, task] * phi * (1 - phi**ahead) / (1 - phi)
        same_phase = origin - (-ahead % grid.period)
        season = np.where(same_phase < 0, 0, states.season[same_phase.clip(0), task])
        return states.level[origin, task] + trend + season

    def _starting_slopes(self, grid: Grid) -> Floats:
        slopes, noise = _slopes(grid)
        apart = slopes - self.slope_mean
        # A series that is clearly unlike the others keeps its slope.
        variance = np.maximum(self.slope_variance, apart**2 - 6 * noise)
        return self.slope_mean + ratio(variance, variance + noise) * apart

    def _log_likelihood(self, grid: Grid) -> Floats:
        """(candidates, T)."""
        candidates = self.candidates(grid.period)[:, :, None]
        slopes, found = self._starting_slopes(grid), []
        for start in range(0, len(slopes), _BLOCK):
            block = slice(start, start + _BLOCK)
            found.append(run_filter(grid.take(block, _JUDGED_STEPS), candidates, slopes[block]))
        return _TEMPERING * np.hstack(found) * (grid.counts[:, -1] >= _FEWEST_VALUES)


@dataclass(frozen=True, eq=False)
class Theta(Smoothing):
    """Simple smoothing that drifts by half the series' slope (Hyndman and Billah 2003)."""

    kind = "theta"
    trends: ClassVar[list[tuple[float, float, float]]] = [(0, 1, 0.5)]


def run_filter(
    grid: Grid, parameters: Floats, slopes: Floats, states: States | None = None
) -> Floats:
    """The log-likelihood, with each series' variance at its best. It fills in `states`, if given.

    `parameters` are as `Smoothing.candidates` gives them, and each broadcasts against (T,).
    """
    (alpha, beta, phi, share, gamma), (start, start_weight) = parameters, grid.prior
    slope = share * slopes
    level, squares, logs = np.zeros((3, *slope.shape))
    seasons = np.zeros((grid.period, *slope.shape))
    # In units of the settled one-step variance, the level gains α² a step and the noise is 1 − α.
    level += start
    variance = np.zeros(slope.shape) + (1 - alpha) / (start_weight or 1e-12)
    started = (grid.weights.T > 0) < grid.counts.T
    for t, (y, weight) in enumerate(zip(grid.values.T, grid.weights.T, strict=True)):
        season, is_scored = seasons[t % grid.period], started[t] & (weight > 0)
        slope *= np.where(started[t], phi, 1)
        level += slope * started[t]
        variance += alpha**2 * started[t]
        total = variance * weight + (1 - alpha)
        gain, error = variance * weight / total, y - level - season
        level += gain * error
        variance *= (1 - alpha) / total
        error *= is_scored
        slope += beta * gain * error
        season += gamma * (1 - gain) * error * np.minimum(weight, 1)
        squares += error * error * weight / total
        logs += np.log(total) * is_scored
        if states is not None:
            states.level[t], states.slope[t], states.season[t] = level, slope, season
    return -((grid.counts[:, -1] - 1) * np.log(squares + 1e-12) + logs) / 2


def _slopes(grid: Grid) -> tuple[Floats, Floats]:
    """Each series' least-squares slope, and its variance; infinite for under three values."""
    weights, freedom = grid.weights, grid.counts[:, -1] - 2
    x, y = (
        values - np.average(values, axis=1, weights=weights, keepdims=True)
        for values in np.broadcast_arrays(np.arange(weights.shape[1]), grid.values)
    )
    slopes = ratio((weights * x * y).sum(axis=1), spread := (weights * x * x).sum(axis=1))
    left = (weights * (y - slopes[:, None] * x) ** 2).sum(axis=1)
    return slopes, np.where(freedom > 0, ratio(left, freedom * spread), np.inf)
