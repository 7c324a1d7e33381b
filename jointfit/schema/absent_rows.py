"""Dates on which a task has no row, between its first and its last: unknown, or zero."""

from dataclasses import replace

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.labels import Labels
from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.schema.periods import DAY, WEEK, Periods
from jointfit.types import Bools, Floats, Ints

#: With a larger share of dates absent, counts that are never 0 are too likely to have lost them.
_DOUBTFUL = 0.3
#: Whole numbers that are all larger are more likely to be prices or measures than counts.
_LEAST_COUNT = 100
_MOST_ROWS, _MOST_GROWTH = 1_000_000, 50


def with_absent_rows(dataset: Dataset, context: Context) -> Dataset:
    """Follow the option `absent_rows`, or ask for it where much depends on it."""
    if context.options.absent_rows == "zero":
        if dataset.time is None or dataset.labels.values is not None:
            raise InputError("`absent_rows: zero` needs numeric labels and a `time_column`.")
        dataset, _, added = with_zeros(dataset)
        if added.any() and any(frame.width for frame in dataset.frames):
            context.warn(
                f"{added.sum():,} rows of zero were added for absent dates. Each has the other "
                "columns of its task's previous row."
            )
    is_open = (
        not (context.options.absent_rows or context.expected.tasks) and dataset.time is not None
    )
    if is_open and _are_counts(dataset) and (share := _share_absent(dataset)) > _DOUBTFUL:
        raise InputError(
            f"Tasks have no row on {share:.0%} of the dates between their first and last, and no "
            "label is 0. Set `absent_rows` to zero if there was nothing to count on those dates, "
            "or to missing if they were not recorded.",
            code="ambiguous",
        )
    return dataset


def with_zeros(dataset: Dataset) -> tuple[Dataset, Ints, Bools]:
    """With a row of label 0 for each absent date; each row's source row; and which were added."""
    rows = np.arange(dataset.n_rows)
    if (periods := _periods(dataset)) is None:
        if dataset.time is not None and len(np.unique(dataset.time)) > 2:
            raise InputError("`absent_rows: zero` needs times that are whole steps apart.")
        return dataset, rows, rows < 0
    numbers, following = _absent_after(dataset, periods)
    if following.sum() > _MOST_ROWS + _MOST_GROWTH * dataset.n_rows:
        raise InputError(
            f"`absent_rows: zero` would add {following.sum():,} rows to {dataset.n_rows:,}. Give "
            "the times in whole periods, such as days, with one row for each."
        )
    rows = np.repeat(rows, following + 1)
    steps = np.arange(len(rows)) - np.searchsorted(rows, rows)
    filled, shift = dataset.repeated(rows), periods.time(numbers[rows] + steps)
    assert filled.time is not None
    time = filled.time + (shift - periods.time(numbers[rows]))
    labels = Labels(np.where(steps > 0, 0, filled.labels.y))
    return replace(filled, time=time, labels=labels, time_source=None), rows, steps > 0


def _are_counts(dataset: Dataset) -> bool:
    y = dataset.labels.y[~np.isnan(dataset.labels.y)]
    problem = dataset.problem or dataset.labels.problem()
    whole = dataset.labels.values is None and len(y) > 0 and not (y % 1).any()
    return whole and problem != "classification" and 0 < y.min() <= _LEAST_COUNT


def _periods(dataset: Dataset) -> Periods | None:
    if stored := dataset.reading.get("periods"):
        return Periods(*stored)
    times = dataset.local_time
    return None if times is None else Periods.of(times, dataset.time_is_date)


def _absent_after(dataset: Dataset, periods: Periods) -> tuple[Floats, Ints]:
    """Each row's period, and how many absent ones follow it in its task."""
    assert dataset.local_time is not None
    numbers, task = periods.number(dataset.local_time), dataset.row_task
    order, following = np.lexsort((numbers, task)), np.zeros(dataset.n_rows, np.int64)
    following[order[:-1]] = (np.diff(numbers[order]) - 1).clip(0) * (np.diff(task[order]) == 0)
    return numbers, following


def _share_absent(dataset: Dataset) -> float:
    """0 unless the rows are a series. Weekdays and hours that no task has do not count."""
    periods = _periods(dataset)
    if periods is None or (
        dataset.time_is_date and not periods.in_months and periods.length < 3600
    ):
        return 0.0
    numbers, following = _absent_after(dataset, periods)
    present = len(np.unique(numbers + 1j * dataset.row_task))
    if present < 0.9 * dataset.n_rows or present < 5 * len(dataset.task_names):
        return 0.0
    dates = present + following.sum()
    if dataset.time_is_date and not periods.in_months and periods.length <= DAY:
        in_a_week = WEEK / periods.length
        dates *= min(1, len(np.unique(numbers % in_a_week)) / in_a_week)
    return float(1 - present / dates)
