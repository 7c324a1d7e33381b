"""How the labels that a row already has inform its other targets.

A row's errors in its targets are taken as jointly normal. Each target's error then has a mean given
the errors that are known, whichever those are, and its output is shifted by a multiple of that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jointfit.data.tasks import groups_of
from jointfit.stage import Stage
from jointfit.targets.target import Target
from jointfit.types import Bools, Floats, Ints

#: An error counts as at most so many standard deviations, so that a slip in one cell does little.
_WILDEST = 6.0
#: The least variance of any mix of the standardised errors, and the fewest rows that relate two.
_LEAST_VARIANCE, _FEWEST_PAIRS = 1e-3, 8
#: The most that a slope can be: in standard deviations for numbers, and in log-odds for classes.
_STEEPEST = {"regression": 1.0, "classification": 10.0}


class Outcome(NamedTuple):
    """One target's outputs for some rows, and their labels. Either may be NaN."""

    target: Target
    output: Floats
    y: Floats

    def take(self, rows: Bools) -> "Outcome":
        return Outcome(self.target, self.output[rows], self.y[rows])

    @property
    def errors(self) -> Floats:
        """(n, outputs), with NaN where they are not known."""
        labels = self.target.columns(self.y)
        expected = np.column_stack([self.output])[:, -labels.shape[1] :]
        return np.where(np.isnan(self.y)[:, None], np.nan, labels - expected)


@dataclass(frozen=True, eq=False)
class KnownLabels(Stage):
    """The errors' m outputs stand side by side, in the order of the label `columns`.

    Attributes:
        owner: (m,) the place of each output's column.
        scales, correlation: (m,) and (m, m), of the errors on held-out rows.
        slopes: for each column, what turns an expected standardised error into its shift.
    """

    kind = "known_labels"
    columns: list[str]
    owner: Ints
    scales: Floats
    correlation: Floats
    slopes: Floats

    @classmethod
    def fit(cls, held_out: Mapping[str, Outcome]) -> Self:
        """From the same rows of every column, predicted without their labels."""
        blocks = [outcome.errors for outcome in held_out.values()]
        owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        known = ~np.isnan(errors := np.hstack(blocks))
        scales = np.sqrt(np.nansum(errors**2, axis=0) / np.maximum(known.sum(axis=0), 1))
        scales[scales == 0] = 1
        correlation = _correlation(np.nan_to_num(errors / scales).clip(-_WILDEST, _WILDEST), known)
        found = cls(list(held_out), owner, scales, correlation, np.empty(0))
        expected = found._expected_errors(held_out)
        slopes = [
            _best_slope(own, expected[:, owner == k], 1.0 if own.target.classes else scale)
            for k, (own, scale) in enumerate(
                zip(held_out.values(), scales[owner.searchsorted(range(len(blocks)))], strict=True)
            )
        ]
        return replace(found, slopes=np.array(slopes))

    def informed(self, outcomes: Mapping[str, Outcome]) -> dict[str, Floats]:
        """Each column's outputs, given the labels of the other columns. Its own play no part."""
        expected = self._expected_errors(outcomes)
        outputs = {name: outcome.output for name, outcome in outcomes.items()}
        for k, name in enumerate(self.columns):
            if name in outcomes:
                shift = self.slopes[k] * expected[:, self.owner == k]
                outputs[name] = outcomes[name].target.shifted(outputs[name], shift)
        return outputs

    def _expected_errors(self, outcomes: Mapping[str, Outcome]) -> Floats:
        """(n, m) standardised, each given the known errors of the other columns."""
        n, C = len(next(iter(outcomes.values())).y), self.correlation
        errors, expected = np.full((n, len(C)), np.nan), np.zeros((n, len(C)))
        for k, name in enumerate(self.columns):
            if name in outcomes:
                errors[:, self.owner == k] = outcomes[name].errors
        known = ~np.isnan(errors := (errors / self.scales).clip(-_WILDEST, _WILDEST))
        for rows in groups_of(np.unique(known, axis=0, return_inverse=True)[1].ravel()):
            given = np.flatnonzero(known[rows[0]])
            precision, own = np.linalg.inv(C[np.ix_(given, given)]), errors[np.ix_(rows, given)]
            expected[rows] = (solved := own @ precision) @ C[given]
            # For a column that is known itself, this leaves it out.
            same = self.owner[given, None] == self.owner[given]
            expected[np.ix_(rows, given)] = own - np.linalg.solve(precision * same, solved.T).T
        return expected


def _correlation(errors: Floats, known: Bools) -> Floats:
    """Each pair's on the rows that have both, shrunk by its noise, and made positive definite."""
    pairs, squares = known.T @ (1.0 * known), (errors**2).T @ known
    r = errors.T @ errors / np.maximum(np.sqrt(squares * squares.T), 1e-12)
    noise = (1 - r**2) ** 2 / np.maximum(pairs, 1)
    r *= np.maximum(1 - noise / np.maximum(r**2, 1e-12), 0) * (pairs >= _FEWEST_PAIRS)
    np.fill_diagonal(r, 1)
    values, vectors = np.linalg.eigh(r)
    # How far below zero the least is shows how much the pairs' estimates disagree.
    return vectors * np.maximum(values, max(-values[0], _LEAST_VARIANCE)) @ vectors.T


def _best_slope(outcome: Outcome, expected: Floats, unit: float) -> float:
    from scipy.optimize import minimize_scalar  # Slow to import, and predicting does not need it.

    rows = ~np.isnan(outcome.errors[:, 0])
    (target, output, y), expected = outcome.take(rows), unit * expected[rows]

    def loss(slope: float) -> float:
        shifted = target.shifted(output, slope * expected)
        return float(target.row_values(target.metrics[0], y, shifted).sum())

    if not expected.any():
        return 0.0
    return unit * float(minimize_scalar(loss, bounds=(0, _STEEPEST[target.problem])).x)
