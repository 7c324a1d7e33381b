"""Predictions summed by key column and time, with intervals of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jointfit.api_types import Time, Totals
from jointfit.data.frame import name_key
from jointfit.data.keys import LABEL
from jointfit.errors import InputError
from jointfit.model.forecasts import written
from jointfit.model.intake import Batch, in_place
from jointfit.schema.aligned import in_order
from jointfit.schema.schema import Schema
from jointfit.schema.task_index import TaskIndex
from jointfit.targets.conformal import Conformal, Intervals
from jointfit.types import Floats, Ints
from jointfit.wording import listed, quoted


@dataclass(frozen=True)
class Cells:
    """Each of `groups` and `times` is that of one total. Row i, of `task[i]`, is in `total[i]`."""

    groups: list[str]
    times: list[Time]
    task: Ints
    total: Ints

    @classmethod
    def of(cls, schema: Schema, batch: Batch, total_by: Sequence[str], has_classes: bool) -> Self:
        if has_classes or "time" not in schema.carried_columns:
            raise InputError("`total_by` is for a regression model that has a `time_column`.")
        assert batch.tasks is not None
        each = [np.c_[r.local_time, np.broadcast_to(r.task, len(r.frame))] for r in batch.groups]
        time, task = in_place(in_order(batch.groups, each), batch.place).T
        if np.isnan(time).any():
            raise InputError(f"Row {np.isnan(time).argmax()} has no time, which `total_by` needs.")
        group_of = _groups(schema.tasks, batch.tasks, total_by)
        codes = {name: k for k, name in enumerate(dict.fromkeys(group_of.values()))}
        pairs = np.column_stack([[codes[group_of[name]] for name in batch.tasks], time])
        pairs, total = np.unique(pairs, axis=0, return_inverse=True)
        names = list(codes)
        offsets = {0.0 if r.time_offset is None else r.time_offset.max() for r in batch.groups}
        is_date = schema.reading["time_kind"] == "date"
        times = written(pairs[:, 1], is_date, offsets.pop() if len(offsets) == 1 else None)
        return cls([names[int(k)] for k in pairs[:, 0]], times, task.astype(np.int64), total)

    def totals(self, output: Floats, bounds: Floats | None, conformal: Conformal | None) -> Totals:
        sums = np.bincount(self.total, output)
        totals = Totals(groups=self.groups, times=self.times, predictions=sums.tolist())
        if bounds is not None and len(sums):
            assert isinstance(conformal, Intervals)
            reach = conformal.total_reach(np.abs(bounds - output[:, None]), self.task, self.total)
            totals.lower, totals.upper = (sums[:, None] + reach * [-1, 1]).T.tolist()
        return totals

    def incomplete(self) -> Iterator[str]:
        """For a forecast: a warning, if the tasks of a group have rows for different times."""
        group = np.unique(self.groups, return_inverse=True)[1]
        n_tasks = np.bincount(group[self.total[np.unique(self.task, return_index=True)[1]]])
        if (lacking := np.bincount(self.total) < n_tasks[group]).any():
            names = list(dict.fromkeys(np.array(self.groups)[lacking].tolist()))
            yield (
                f"The tasks of {listed(names, 'group')} end at different times, so some totals "
                "lack some tasks. For totals of all of them, send rows of the same times to "
                "`predict`, with `total_by`."
            )


def _groups(index: TaskIndex, tasks: Sequence[str], total_by: Sequence[str]) -> dict[str, str]:
    """The name of each task's group. Several label columns are never added to each other."""
    columns, places = list(index.keys.columns if index.keys else index.key_columns), []
    keys = list(map(name_key, columns))
    wanted = [total_by] if isinstance(total_by, str) else total_by
    if not isinstance(wanted, Sequence) or not all(isinstance(name, str) for name in wanted):
        raise InputError("`total_by` is a list of key columns, or [] for all tasks.")
    for name in dict.fromkeys([*wanted, *[LABEL] * (LABEL in columns)]):
        if name_key(name) not in keys:
            raise InputError(
                f"`total_by` names {quoted(name)}, and the model's tasks are named by the "
                f"{listed(index.key_columns, 'column')}.",
                code="no_column",
            )
        places.append(keys.index(name_key(name)))
    found = {}
    for task in dict.fromkeys(tasks):
        key = index.keys.key_of(index.spelled(task)) if index.keys else (index.spelled(task),)
        found[task] = "/".join(key[place] if key else "" for place in places) if places else "all"
    return found
