"""Metrics for every task and overall at once, with jackknife standard errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from jointfit.api_types import Metric, Scores, TaskScores
from jointfit.data.task_sizes import TaskMoments
from jointfit.targets.classification import TwoClasses
from jointfit.targets.target import Target
from jointfit.types import Array, Bools, Floats, Ints

#: The metrics of which less is better.
LOSSES: tuple[Metric, ...] = ("rmse", "relative_rmse", "mae", "pinball", "log_loss", "cost")
_RANKING: tuple[Metric, ...] = ("roc_auc", "average_precision")
#: The metrics that are means over tasks, where the others are taken over all rows.
BY_TASK: tuple[Metric, ...] = (*_RANKING, "relative_rmse")


@dataclass(frozen=True)
class Estimate:
    """A metric, or a difference of two, and its jackknife replicates.

    `values` is (1 + blocks, T + 1). Row 0 uses every row, and each later one leaves out a block.
    The last column is the overall value. NaN marks a value that is undefined. `by_key`
    has the same for each of `Scorer.by_key`.
    """

    values: Floats
    by_key: Mapping[str, "Estimate"] = field(default_factory=dict)

    def __sub__(self, other: "Estimate") -> "Estimate":
        by_key = {column: scores - other.by_key[column] for column, scores in self.by_key.items()}
        return Estimate(self.values - other.values, by_key)

    @property
    def overall(self) -> float:
        return float(self.values[0, -1])

    @cached_property
    def errors(self) -> Floats:
        """(T + 1,) standard errors."""
        replicates = self.values[1:]
        if len(replicates) < 2:
            return np.full(self.values.shape[1], np.nan)
        return np.sqrt((len(replicates) - 1) * replicates.var(axis=0))


@dataclass(frozen=True)
class Scorer:
    """Scores the outputs of a model of `target` against the labels `y`.

    `block` is each row's jackknife block, and `fold` its fold if the outputs come from a
    cross-validation. A row counts as often as its weight. `levels` are the tasks' scales for
    `relative_rmse`, if those are known from more labels than `y`. `keys` are `TaskKeys.groups`.
    """

    target: Target
    y: Floats
    row_task: Ints
    n_tasks: int
    block: Ints
    fold: Ints | None = None
    weights: Floats | None = None
    levels: Floats | None = None
    keys: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @cached_property
    def by_key(self) -> dict[str, tuple[list[str], "Scorer"]]:
        """For each key column, its values and a scorer that takes those for the tasks."""
        found = {}
        for column, values in self.keys.items():
            numbers = {value: k for k, value in enumerate(dict.fromkeys(values))}
            row_task = np.array([numbers[value] for value in values])[self.row_task]
            scorer = replace(self, row_task=row_task, n_tasks=len(numbers), levels=None, keys={})
            found[column] = list(numbers), scorer
        return found

    @cached_property
    def task_levels(self) -> Floats:
        """(T,) each task's mean absolute label."""
        if self.levels is not None:
            return self.levels
        rows = slice(None) if self.weights is None else self.weights > 0
        return TaskMoments.of_labels(self.y[rows], self.row_task[rows], self.n_tasks).levels

    @cached_property
    def n_blocks(self) -> int:
        return int(self.block.max(initial=0)) + 1

    @cached_property
    def blocks_by_task(self) -> Ints:
        """(T + 1,) how many blocks each standard error rests on."""
        return (self._counts[1:] < self._counts[0] * (1 - 1e-12)).sum(axis=0)

    @cached_property
    def _counts(self) -> Floats:
        return self._sums(np.ones(len(self.y)))

    def keep(self, mask: Bools | slice) -> "Scorer":
        block = np.unique(self.block[mask], return_inverse=True)[1]
        fold = None if self.fold is None else self.fold[mask]
        weights = None if self.weights is None else self.weights[mask]
        y, row_task = self.y[mask], self.row_task[mask]
        return replace(self, y=y, row_task=row_task, block=block, fold=fold, weights=weights)

    def as_one_task(self) -> "Scorer":
        """For the overall value alone, of a metric that is taken over all rows."""
        return replace(self, row_task=np.zeros_like(self.row_task), n_tasks=1, keys={})

    def row_losses(self, output: Floats, metric: Metric | None = None) -> Floats:
        """Each row's part in the target's default metric, times its weight.

        If they stand in for the `metric` `relative_rmse`, they are on their tasks' own scales.
        """
        losses = self._weighted(self.target.row_values(self.target.metrics[0], self.y, output))
        return self._relative(losses) if metric == "relative_rmse" else losses

    def score(self, metric: Metric, output: Floats) -> Estimate:
        """The metric, negated if it is a loss, so that more is always better."""
        values = self.estimate(metric, output).values
        by_key = {
            column: scorer.score(metric, output) for column, (_, scorer) in self.by_key.items()
        }
        return Estimate(-values if metric in LOSSES else values, by_key)

    def estimate(self, metric: Metric, output: Floats) -> Estimate:
        with np.errstate(all="ignore"):
            return Estimate(self._values(metric, output))

    def summary(self, names: list[str], output: Floats) -> Scores:
        """Every metric that suits the target, overall and for each task."""
        estimates = {m: self.estimate(m, output) for m in self.target.metrics}
        columns = {m: with_nulls(e.values[0]) for m, e in estimates.items()}
        counts = np.bincount(self.row_task, minlength=self.n_tasks).tolist()
        return Scores(
            overall={m: column[-1] for m, column in columns.items()},
            standard_errors={m: with_nulls(e.errors[-1:])[0] for m, e in estimates.items()},
            tasks=[
                TaskScores(name=name, n=n, metrics={m: column[t] for m, column in columns.items()})
                for t, (name, n) in enumerate(zip(names, counts, strict=True))
            ],
            by_key={
                c: scorer.summary(values, output).tasks
                for c, (values, scorer) in self.by_key.items()
            },
        )

    def _values(self, metric: Metric, output: Floats) -> Floats:
        if metric in _RANKING:
            return self._ranking(metric, output[:, self._positive])
        rows = self.target.row_values(metric, self.y, output)
        if metric == "balanced_accuracy":
            return self._mean_recall(rows)
        if metric == "relative_rmse":
            return self._root_means(self._relative(rows))
        mean = self._sums(rows) / self._counts
        return np.sqrt(np.maximum(mean, 0)) if metric == "rmse" else mean

    @property
    def _positive(self) -> int:
        assert isinstance(self.target, TwoClasses)
        return self.target.positive

    def _relative(self, squares: Floats) -> Floats:
        return squares / self.task_levels[self.row_task] ** 2

    def _root_means(self, squares: Floats) -> Floats:
        """Each task's root mean square, and their mean. A replicate never loses a whole task."""
        counts = self._counts[:, :-1]
        roots = np.sqrt(np.maximum(self._sums(squares)[:, :-1] / counts, 0))
        roots = np.where(counts > 1e-12 * counts[0], roots, roots[0])
        return np.column_stack([roots, roots[:, counts[0] > 0].mean(axis=1)])

    def _mean_recall(self, correct: Floats) -> Floats:
        y = self.y
        recalls, present = np.zeros((2, *self._counts.shape))
        for label in np.unique(y):
            total = self._sums(y == label)
            has = total > 1e-12 * total[0]
            recalls += self._sums(correct * (y == label)) / np.where(has, total, 1)
            present += has
        return recalls / present

    def _weighted(self, rows: Array) -> Array:
        return rows if self.weights is None else rows * self.weights

    def _sums(self, rows: Floats | Bools) -> Floats:
        """Weighted sums of `rows`, in the layout of `Estimate.values`."""
        rows = self._weighted(rows)
        shape = (self.n_blocks, self.n_tasks)
        cells = np.bincount(self.block * self.n_tasks + self.row_task, rows, shape[0] * shape[1])
        by_block = np.column_stack([cells.reshape(shape), cells.reshape(shape).sum(axis=1)])
        total = by_block.sum(axis=0)
        return np.vstack([total, total - by_block])

    @cached_property
    def _comparable(self) -> Ints:
        """Codes, rising with the task, of the rows that `roc_auc` ranks against each other.

        A fold that happens to hold more positives was trained on fewer, and so scores lower. Pairs
        from two folds would put a useless model below chance. They are used only if nearly all
        tasks are too small to have others.
        """
        if self.fold is None:
            return self.row_task
        width, is_positive = self.fold.max(initial=0) + 1, self.y == self._positive
        cell = self.row_task * width + self.fold
        mixed = np.intersect1d(cell[is_positive], cell[~is_positive])
        at_all = np.intersect1d(self.row_task[is_positive], self.row_task[~is_positive])
        return cell if len(np.unique(mixed // width)) >= 0.2 * len(at_all) else self.row_task

    def _ranking(self, metric: Metric, scores: Floats) -> Floats:
        """Each task's area under its curve, and their mean over the tasks that have one."""
        cell = self._comparable if metric == "roc_auc" else self.row_task
        order = np.lexsort((-scores, cell))
        cell, block = cell[order], self.block[order]
        is_positive = self.y[order] == self._positive
        weight = 1.0 if self.weights is None else self.weights[order]
        is_new = (np.diff(cell, prepend=-1) != 0) | (np.diff(scores[order], prepend=0) != 0)
        tie, tie_cell, tie_task = np.cumsum(is_new) - 1, cell[is_new], self.row_task[order][is_new]

        def running(counts: Array) -> tuple[Array, Array]:
            """For each tie, its cell's count so far and in all."""
            totals = np.bincount(tie_cell, counts)
            return np.cumsum(counts) - (np.cumsum(totals) - totals)[tie_cell], totals[tie_cell]

        values = np.empty((1 + self.n_blocks, self.n_tasks + 1))
        for row, left_out in zip(values, range(-1, self.n_blocks), strict=True):
            positives = np.bincount(tie, weight * (is_positive & (block != left_out)))
            negatives = np.bincount(tie, weight * (~is_positive & (block != left_out)))
            (hits, P), (false_alarms, N) = running(positives), running(negatives)
            if metric == "roc_auc":
                area, most = negatives * (hits - positives / 2), negatives * P
            else:
                area = positives * hits / np.where(positives > 0, hits + false_alarms, 1)
                most = positives * (N > 0)
            won, possible = (np.bincount(tie_task, part, self.n_tasks) for part in (area, most))
            row[:-1] = np.where(possible > 0, won / possible, np.nan)
            row[-1] = row[:-1][possible > 0].sum() / np.count_nonzero(possible)
        return values


def with_nulls(values: Floats) -> list[float | None]:
    """For JSON, which has no NaN."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
