"""Lets a task depart from a blend's common weights, where its own held-out rows call for that.

Each task is taken to be best served either by the common blend or by one member alone, such as its
own model. Its weights are the mean over those cases, by their posterior probability. The prior is
learned from the tasks of about its size, and starts from nearly all tasks using the common blend.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from jointfit.selection.out_of_fold import Choice, OutOfFoldPredictions
from jointfit.selection.plan import CandidateId
from jointfit.selection.stacking import independent_rows
from jointfit.types import Array, Floats, Ints

#: The prior share of tasks that leave the common blend, and how many tasks that prior is worth.
_LEAVING, _PRIOR_TASKS = 0.06, 10
#: Held-out rows also chose the members, and their errors are not independent, so they count less.
_TEMPER = 0.7
#: Tasks are grouped by size into at most so many groups, of at least so many tasks.
_MOST_GROUPS, _GROUP_TASKS = 4, 12
#: A smaller posterior probability counts as none, so that most tasks run only the common members.
_NEGLIGIBLE = 0.1


def with_task_weights(
    held_out: OutOfFoldPredictions, choice: Choice, also: Sequence[CandidateId], is_series: bool
) -> Choice:
    """`choice`, with weights for each task if some task is better off with one member alone.

    `also` are candidates that a task may turn to although the common blend lacks them.
    """
    scorer, weights = held_out.scorer, {p.place: p.weight for p in choice.picks if p.weight}
    places = list(dict.fromkeys([*weights, *also]))
    if len(places) < 2 or scorer.n_tasks < 2:
        return choice
    most_rows = independent_rows(scorer) if is_series else np.inf
    outputs = map(held_out.output, [choice, *map(held_out.alone, places)])
    common, *alone = (scorer.row_losses(output, held_out.metric) for output in outputs)
    evidence = [_evidence(held_out, common, losses, most_rows) for losses in (common, *alone)]
    posterior = _posterior(_TEMPER * np.column_stack(evidence), _size_groups(held_out))
    posterior[posterior < np.minimum(_NEGLIGIBLE, posterior.max(axis=1, keepdims=True))] = 0
    posterior[:, 1:] *= posterior[:, 1:].max(axis=0) > 0.5
    posterior[~posterior.any(axis=1), 0] = 1
    if not posterior[:, 1:].any():
        return choice
    by_task = posterior[:, :1] * [weights.get(place, 0) for place in places] + posterior[:, 1:]
    by_task /= by_task.sum(axis=1, keepdims=True)
    columns = [(place, w) for place, w in zip(places, by_task.T, strict=True) if w.any()]
    picks = [held_out.pick(place, float(w.mean()))._replace(by_task=w) for place, w in columns]
    return held_out.blend(picks)


def _evidence(
    held_out: OutOfFoldPredictions, common: Floats, other: Floats, most_rows: float
) -> Floats:
    """For each task, the log-likelihood ratio for a model with the row losses `other`."""
    scorer = held_out.scorer

    def sums(values: Floats | None) -> Array:
        return np.bincount(scorer.row_task, values, scorer.n_tasks) + 1e-150

    n = sums(None)
    if not scorer.target.loss.dispersed:
        return (sums(common) - sums(other)) / sums(scorer.weights) * np.minimum(n, most_rows)
    # A few large errors decide a sum of squares, so a task with those counts as having fewer rows.
    shares = common / sums(common)[scorer.row_task]
    n = np.minimum(np.minimum(n, most_rows), 3 / sums(shares**2))
    # One average row is added to both sides: a few equal labels predict each other by luck.
    ratio = (sums(common) + common.mean()) / (sums(other) + common.mean())
    return np.nan_to_num(np.maximum(n - 2, 0) / 2 * np.log(ratio), nan=-1e6)


def _size_groups(held_out: OutOfFoldPredictions) -> Ints:
    scorer = held_out.scorer
    if held_out.metric != "relative_rmse":
        return np.zeros(scorer.n_tasks, np.int64)
    n_groups = np.clip(scorer.n_tasks // _GROUP_TASKS, 1, _MOST_GROUPS)
    return scorer.task_levels.argsort().argsort() * n_groups // scorer.n_tasks


def _posterior(evidence: Floats, group: Ints) -> Floats:
    """(tasks, cases), by a few rounds of expectation and maximisation of each group's prior."""
    n_others = evidence.shape[1] - 1
    prior = start = np.append(1 - _LEAVING, np.full(n_others, _LEAVING / n_others))
    for _ in range(5):
        posterior = softmax(evidence + np.log(prior), axis=1)
        counts = np.column_stack([np.bincount(group, column) for column in posterior.T])
        # A task's own rows must not count twice.
        prior = np.maximum(counts[group] - posterior, 0) + _PRIOR_TASKS * start
    return posterior
