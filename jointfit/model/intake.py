"""From the rows and task names that users send to a model's own columns and task numbers."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.tasks import UNSEEN
from jointfit.errors import ConflictError, UnknownTaskError
from jointfit.io.options import Limits, Source
from jointfit.model.blend import Blend
from jointfit.schema.aligned import AlignedRows
from jointfit.schema.kept import kept_cells
from jointfit.schema.schema import Schema
from jointfit.types import Floats, Ints
from jointfit.wording import listed, quoted

UnknownTask: TypeAlias = Literal["error", "shared"]


class Batch(NamedTuple):
    """Rows that are ready to predict.

    Attributes:
        warnings: from reading them. Predicting adds to these.
        tasks: each row's, where rows name their own.
        kept: the cells of each of `keep_columns`.
        place: what puts the groups' rows back in the input's order, if they are not in it.
        by_target: for a model of several label columns, the rows as tasks of each that is needed.
        asked: the label column that each row asks for, or all do; None if they ask for every one.
        labels: in a batch of `by_target`, that column's known labels, in the input's order.
    """

    groups: list[AlignedRows]
    warnings: list[str]
    tasks: list[str] | None = None
    kept: dict[str, list[Any]] | None = None
    place: Ints | None = None
    by_target: dict[str, "Batch"] | None = None
    asked: list[Any] | None = None
    labels: Floats | None = None


class Intake:
    """Prepares users' rows, in any form, for one model."""

    def __init__(self, schema: Schema, blend: Blend) -> None:
        self._schema, self._tasks, self._blend = schema, schema.tasks, blend

    def number(self, task: str, unknown_task: UnknownTask = "error") -> int:
        """The task's place among the model's, or `UNSEEN`."""
        if (number := self._tasks.number(task)) != UNSEEN:
            return number
        if unknown_task != "shared" or self._tasks.visible is not None:
            raise self._tasks.unknown(task)
        if self._blend.cold_start_weights is None:
            raise ConflictError(
                f"The model has no task {quoted(task)}, and its tasks have no common part to "
                "answer from. Add the task to the model with a few labels.",
                code="no_common_part",
            )
        return UNSEEN

    def rows(
        self,
        X: Any,
        task: Any,
        unknown_task: UnknownTask,
        keep_columns: list[str] | None = None,
        **given: Any,
    ) -> Batch:
        """Of what `Model.answer` takes."""
        warnings: list[str] = []
        kept = kept_cells(X, keep_columns) if keep_columns else None
        if not isinstance(task, str):
            task = self._tasks.of_rows(X, task)
        if isinstance(task, str):
            groups = self._schema.align(X, self.number(task, unknown_task), warnings, **given)
            return Batch(self._schema.with_levels(groups, [task]), warnings, None, kept)
        groups = self._schema.align(X, self._numbers_of(task, unknown_task), warnings, **given)
        return Batch(self._schema.with_levels(groups, task), warnings, task, kept)

    def files(
        self, files: Sequence[Source], limits: Limits, unknown_task: UnknownTask, **options: Any
    ) -> Batch:
        # Imported late: the readers bring pandas and pyarrow, which serving rows does not need.
        from jointfit.schema.read import read_rows

        return self.read(read_rows(files, limits, self._schema, **options), unknown_task)

    def read(self, data: Dataset, unknown_task: UnknownTask) -> Batch:
        """Of what `read_rows` gives."""
        warnings, place = [*data.warnings], None if data.order is None else np.argsort(data.order)
        tasks = [data.task_names[t] for t in in_place(data.row_task, place)]
        try:
            groups = self.dataset(data, unknown_task, warnings)
        except UnknownTaskError as error:
            unknown = next(name for name in data.task_names if self._tasks.number(name) == UNSEEN)
            error.rows = np.flatnonzero([name == unknown for name in tasks])
            raise
        return Batch(groups, warnings, tasks, dict(data.kept) or None, place)

    def dataset(
        self, data: Dataset, unknown_task: UnknownTask, warnings: list[str]
    ) -> list[AlignedRows]:
        numbers = self._numbers_of(data.task_names, unknown_task)
        groups = self._schema.align(data, numbers, warnings)
        return self._schema.with_levels(groups, data.task_names, data.row_task)

    def answerable(
        self, data: Dataset, unknown_task: UnknownTask, warnings: list[str], who: str
    ) -> Dataset:
        """Without the tasks that the model, `who`, lacks, unless it is to answer for them."""
        known = np.array([name in self._tasks for name in data.task_names])
        if unknown_task == "shared" or known.all():
            return data
        if not known.any():
            self.number(data.task_names[0])
        lacking, rows = [data.task_names[t] for t in np.flatnonzero(~known)], known[data.row_task]
        left_out = np.count_nonzero(~rows)
        warnings.append(
            f"{who} lacks {listed(lacking, 'task')}, so {left_out:,} "
            f"{'row was' if left_out == 1 else 'rows were'} left out. With `unknown_task=shared` "
            "such rows are answered from what the tasks have in common."
        )
        return data.take(rows)

    def _numbers_of(self, tasks: Sequence[str], unknown_task: UnknownTask) -> Ints:
        numbers = {name: self.number(name, unknown_task) for name in dict.fromkeys(tasks)}
        return np.array([numbers[name] for name in tasks], dtype=np.int64)


def in_place(rows: Any, place: Ints | None) -> Any:
    """An array's rows in the input's order: see `Batch.place`."""
    return rows if place is None else rows[place]
