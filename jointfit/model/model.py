"""A trained model: it matches rows to its columns, and answers from its members."""

import difflib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from jointfit.archive import File, write_archive
from jointfit.data.dataset import Dataset
from jointfit.data.summary import InputColumn
from jointfit.data.tasks import UNSEEN
from jointfit.embedding.text_encoder import EncoderStore, TextEncoder
from jointfit.errors import ConflictError, InputError, UnknownTaskError, warn_of
from jointfit.methods import names_where
from jointfit.model import storage
from jointfit.model.blend import Blend
from jointfit.model.coefficients import coefficients_of
from jointfit.parts.base import by_task
from jointfit.reading.matching import Matched, Matcher, in_order
from jointfit.reading.options import Limits, Source
from jointfit.reading.task_names import known_task, tasks_meant
from jointfit.report.metrics import Decision, Scorer
from jointfit.schemas import Coefficients, ModelInfo, Report, Scores
from jointfit.types import Array, Floats, Ints, Label
from jointfit.wording import listed, quoted

_CATEGORIES_LISTED = 100

UnknownTask: TypeAlias = Literal["error", "shared"]


@dataclass
class Answer:
    """`probabilities` is rows × the model's classes; `tasks` is set where rows name their own."""

    predictions: list[Label]
    probabilities: Floats | None
    warnings: list[str]
    tasks: list[str] | None = None


class Model:
    """Immutable, and safe to share between threads.

    `X` is rows of numbers, a sparse matrix, records or a DataFrame, with the columns that the task
    was trained on. `task` is one name or one a row; left out, it is read from the task column.
    With `unknown_task="shared"`, a task that the model has never seen is answered from what its
    tasks have in common. Rows without column names take their `exposure` and `time` as keywords,
    each with one value or one a row.
    """

    def __init__(
        self, info: ModelInfo, matcher: Matcher, blend: Blend, report: Report | bytes | None = None
    ) -> None:
        self.info, self.matcher, self.blend = info, matcher, blend
        # Kept as JSON: with many tasks it is large, and serving never reads it.
        self._report = report.model_dump_json().encode() if isinstance(report, Report) else report
        self._numbers = {name: t for t, name in enumerate(info.tasks)}
        self._classes = info.classes or []
        self._decision = Decision.of(self._classes, info.positive_class, info.threshold)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the export, and so does not depend on the library's modules."""
        self.save(file := io.BytesIO())
        return load, (io.BytesIO(file.getvalue()),)

    @property
    def report(self) -> Report | None:
        return None if self._report is None else Report.model_validate_json(self._report)

    @property
    def text_encoders(self) -> list[TextEncoder]:
        return self.blend.text_encoders

    @cached_property
    def nbytes(self) -> int:
        """About how much memory the model holds while it serves, besides its text encoders."""
        arrays = sum(array.nbytes for array in storage.contents(self._stored)[1].values())
        return 2 * arrays + 200 * len(self._numbers)

    def predict(
        self, X: Any, task: Any = None, *, unknown_task: UnknownTask = "error", **given: Any
    ) -> Array:
        answer = self.answer(X, task, unknown_task=unknown_task, **given)
        warn_of(answer.warnings)
        return np.array(answer.predictions)

    def predict_proba(
        self, X: Any, task: Any = None, *, unknown_task: UnknownTask = "error", **given: Any
    ) -> Floats:
        """Rows × `info.classes`."""
        answer = self.answer(X, task, unknown_task=unknown_task, **given)
        if answer.probabilities is None:
            raise ConflictError("A regression model gives no probabilities.")
        warn_of(answer.warnings)
        return answer.probabilities

    def transform(
        self, X: Any, task: Any = None, *, unknown_task: UnknownTask = "error", **given: Any
    ) -> Floats:
        """The rows in the shared space."""
        member = self.blend.with_space
        if member is None or (space := member.fit.space) is None:
            raise ConflictError(
                f"A model of `{self.info.method}` has no shared space to map rows into. Models of "
                f"these methods have one: {names_where(lambda m: m.has_space)}.",
                code="no_shared_space",
            )

        def mapped(rows: Matched) -> Floats:
            X = member.mapped(member.encoder.encode(rows, []))
            if isinstance(rows.task, int):
                return space.transform(X, rows.task)
            return by_task(space.transform, X, rows.task)

        groups, _ = self._match_rows(
            X, task, "error" if space.per_task else unknown_task, [], given
        )
        with np.errstate(all="ignore"):
            features = [np.vstack(list(map(mapped, self.blend.blocks(own)))) for own in groups]
        return _finite(in_order(groups, features))

    def answer(
        self, X: Any, task: Any = None, *, unknown_task: UnknownTask = "error", **given: Any
    ) -> Answer:
        warnings: list[str] = []
        matched, tasks = self._match_rows(X, task, unknown_task, warnings, given)
        return self._answer(self._output(matched, warnings), warnings, tasks)

    def answer_rows(
        self, X: Any, tasks: Sequence[str], *, unknown_task: UnknownTask = "error", **given: Any
    ) -> Answer:
        """For rows of any tasks, `tasks` naming each row's. The answer repeats them as given."""
        answer = self.answer(X, tasks, unknown_task=unknown_task, **given)
        answer.tasks = list(tasks)
        return answer

    def answer_files(
        self,
        files: Sequence[Source],
        limits: Limits,
        *,
        task: str | None = None,
        task_column: str | None = None,
        task_names: Sequence[str] | None = None,
        unknown_task: UnknownTask = "error",
        **options: Any,
    ) -> Answer:
        """For files or data frames, read as at training, in input order. See `read_rows`."""
        # Imported late: the readers bring pandas and pyarrow, which serving rows does not need.
        from jointfit.reading.read import read_rows

        trained = self.matcher.trained(self._numbers)
        data = read_rows(
            files,
            limits,
            trained,
            task=task,
            task_column=task_column,
            task_names=task_names,
            **options,
        )
        warnings = list(data.warnings)
        place = slice(None) if data.order is None else np.argsort(data.order)
        tasks = [data.task_names[t] for t in data.row_task[place]]
        output = self._output(self._match(data, unknown_task, warnings), warnings)
        return self._answer(output[place], warnings, tasks)

    def evaluate(self, dataset: Dataset) -> Scores:
        """Metrics on the data set's labelled rows."""
        dataset = self.matcher.with_roles(dataset)
        y = dataset.targets(self.info.problem, self.info.classes)[0]
        known = ~np.isnan(y)
        if not known.any():
            raise InputError("No row of this data set is labelled, so there is nothing to score.")
        row_task = dataset.row_task[known]
        output = self._output(self._match(dataset, "error", []), [])[known]
        block = np.arange(len(row_task)) % 20
        names = list(dataset.task_names)
        weights = None if dataset.weight is None else dataset.weight[known]
        layout = len(names), len(self._classes), self._decision, block
        scorer = Scorer(y[known], row_task, *layout, weights=weights)
        return scorer.scores(names, output)

    def coefficients(self, task: str) -> Coefficients:
        """A linear model's weights, by column name and in the user's units."""
        number = self.task_number(task)
        return coefficients_of(self.info, self.matcher, self.blend, number)

    def input_columns(self, task: str) -> list[InputColumn] | None:
        """The named columns that a row of the task needs."""
        number = self.task_number(task)
        if (columns := self.matcher.columns(number)) is None:
            return None
        features = min(self.blend.encoders, key=lambda encoder: encoder.bridged).spaces[
            self.matcher.space(number)
        ]
        levels = features.levels(self.matcher.inputs(number), _CATEGORIES_LISTED)
        return [InputColumn(name=n, kind=k, categories=levels.get(n)) for n, k in columns.items()]

    def task_number(self, task: str) -> int:
        """The task's place in `info.tasks`."""
        if (number := self._numbers.get(known_task(task, self._numbers))) is not None:
            return number
        near = difflib.get_close_matches(str(task)[:200], self.info.tasks[:2000])
        known = listed(near or self.info.tasks, "task")
        hint = f"Did you mean {known}?" if near else f"It has {known}."
        raise UnknownTaskError(f"The model has no task {quoted(task)}. {hint}")

    def save(self, file: File, *, text_encoders: bool = True) -> None:
        """Without `text_encoders`, the file only names them, and `load` must be given a store."""
        manifest, arrays = storage.contents(self._stored)
        for encoder in self.text_encoders if text_encoders else ():
            arrays |= encoder.arrays()
        write_archive(file, storage.FORMAT, storage.FORMAT_VERSION, manifest, arrays)

    @property
    def _stored(self) -> storage.Stored:
        return storage.Stored(self.info, self.matcher, self.blend, self._report)

    def _number(self, task: str, unknown_task: UnknownTask) -> int:
        if unknown_task != "shared" or known_task(task, self._numbers) in self._numbers:
            return self.task_number(task)
        if self.blend.borrowed_weights is None:
            raise ConflictError(
                f"The model has no task {quoted(task)}, and its tasks have no common part to "
                "answer from. Add the task to the model with a few labels.",
                code="no_common_part",
            )
        return UNSEEN

    def _numbers_of(self, tasks: Sequence[str], unknown_task: UnknownTask) -> Ints:
        numbers = {name: self._number(name, unknown_task) for name in dict.fromkeys(tasks)}
        return np.array([numbers[name] for name in tasks], dtype=np.int64)

    def _match_rows(
        self,
        X: Any,
        task: Any,
        unknown_task: UnknownTask,
        warnings: list[str],
        given: dict[str, Any],
    ) -> tuple[list[Matched], list[str] | None]:
        """`X` in the model's columns, and each row's task where rows have their own."""
        if not isinstance(task, str):
            task = tasks_meant(X, task, self.matcher.task_column, self._numbers)
        if isinstance(task, str):
            return self.matcher.match(X, self._number(task, unknown_task), warnings, **given), None
        return self.matcher.match(X, self._numbers_of(task, unknown_task), warnings, **given), task

    def _match(
        self, data: Dataset, unknown_task: UnknownTask, warnings: list[str]
    ) -> list[Matched]:
        numbers = self._numbers_of(data.task_names, unknown_task)
        return self.matcher.match_dataset(data, numbers, warnings)

    def _output(self, matched: Sequence[Matched], warnings: list[str]) -> Floats:
        """Predictions for regression, and otherwise probabilities."""
        with np.errstate(all="ignore"):
            return _finite(self.blend.output(matched, warnings))

    def _answer(
        self, output: Floats, warnings: list[str], tasks: list[str] | None = None
    ) -> Answer:
        warnings = list(dict.fromkeys(warnings))
        if not self._classes:
            return Answer(output.tolist(), None, warnings, tasks)
        labels = [self._classes[k] for k in self._decision.classes(output).tolist()]
        return Answer(labels, output, warnings, tasks)


def load(file: File, store: EncoderStore | None = None) -> Model:
    """Open an exported model. It needs no server, and nothing in it is ever executed.

    `store` is for a model that was saved without its text encoders.
    """
    return Model(*storage.read(file, store))


# Pickles name it by its public path.
load.__module__ = "jointfit"


def _finite(rows: Floats) -> Floats:
    if not np.isfinite(rows).all():
        row = int(np.nonzero(~np.isfinite(rows))[0][0])
        raise InputError(f"Row {row} has numbers too large to compute with.")
    return rows
