"""Many series as the rows of one array, and what every forecaster of them can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jointfit.stage import Stage
from jointfit.types import Array, Floats, Ints

#: Each candidate keeps a share of the prior, as if so many more tasks favoured none.
_UNDECIDED_TASKS = 10
_EM_STEPS = 10


@dataclass(frozen=True, eq=False)
class Grid:
    """T series of L even steps, each ending in the last column and each with a value.

    Attributes:
        values: (T, L), on a scale at which the series are comparable; 0 where the weight is.
        weights: (T, L), about 1 for an ordinary value and 0 for one that is missing.
        period: the steps in the shortest cycle, or 1.
        prior: a level that a series has before its first value, and the weight of that guess.
    """

    values: Floats
    weights: Floats
    period: int = 1
    prior: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def counts(self) -> Ints:
        """(T, L) how many values each series has up to each step."""
        return np.cumsum(self.weights > 0, axis=1)

    def take(self, tasks: slice, steps: int = 0) -> Self:
        """Only these series, and only so many of their last steps if that is given."""
        part = tasks, slice(-steps, None)
        return replace(self, values=self.values[part], weights=self.weights[part])


class Forecaster(Stage, ABC):
    """What has been learned from some series, with which it can also forecast others."""

    @classmethod
    @abstractmethod
    def fit(cls, grid: Grid, horizon: int, seed: int) -> Self:
        """`horizon` is the most steps ahead that matter."""

    @abstractmethod
    def forecast(self, grid: Grid, task: Ints, origin: Ints, ahead: Ints) -> Floats:
        """For each entry, the series `task` so many steps `ahead` of the column `origin`."""


def posterior(log_likelihood: Floats, prior: Floats) -> Floats:
    """(candidates, T) each task's belief in each candidate."""
    odds = np.exp(log_likelihood - log_likelihood.max(axis=0)) * prior[:, None]
    return odds / odds.sum(axis=0)


def learned_prior(log_likelihood: Floats) -> Floats:
    """(candidates,) how common each is among the tasks: empirical Bayes, by EM."""
    prior = np.ones(len(log_likelihood))
    for _ in range(_EM_STEPS):
        prior = posterior(log_likelihood, prior).sum(axis=1) + _UNDECIDED_TASKS / len(prior)
    return prior / prior.sum()


def ratio(top: Array, bottom: Array | float) -> Floats:
    """Zero where `bottom` is."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)
