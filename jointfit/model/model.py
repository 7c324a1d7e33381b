"""A trained model, as its users call it."""

import io
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jointfit.api_types import Coefficients, DriftReport, ModelInfo, Report, Scores
from jointfit.archive import File, write_archive
from jointfit.data.dataset import Dataset
from jointfit.data.keys import split_task
from jointfit.data.summary import InputColumn
from jointfit.display import overviews
from jointfit.embedding.text_encoder import EncoderStore, TextEncoder
from jointfit.errors import ConflictError, InputError, warn_of
from jointfit.io.options import Limits, Source
from jointfit.methods import names_where
from jointfit.model import evaluation, multi_target_scores, storage
from jointfit.model.blend import Blend
from jointfit.model.coefficients import coefficients_of
from jointfit.model.drift import DriftMeter
from jointfit.model.explanation import Explanation
from jointfit.model.forecasts import next_steps, past_horizon
from jointfit.model.intake import UnknownTask
from jointfit.model.multi_target import MultiTargetIntake, MultiTargetPredictor, one_after_another
from jointfit.model.predictor import Answer, Predictor
from jointfit.model.profile import Profile
from jointfit.model.totals import Cells
from jointfit.schema.row_keys import row_keys
from jointfit.schema.schema import Schema
from jointfit.targets.conformal import Conformal
from jointfit.targets.known_labels import KnownLabels
from jointfit.types import Array, Floats, Problem
from jointfit.wording import listed

_CATEGORIES_LISTED = 100


class Model:
    """Immutable, and safe to share between threads.

    `X` is rows of numbers, a sparse matrix, records or a DataFrame, with the columns that the task
    was trained on. `task` is one name or one a row; left out, it is read from the task column.
    With `unknown_task="shared"`, a task that the model has never seen is answered from what its
    tasks have in common. Rows without column names take their `exposure` and `time` as keywords,
    each with one value or one a row. `keep_columns` names columns to repeat in an answer or an
    explanation. `threshold` overrides that of a model of two classes.

    A model of several label columns answers for all of them, unless `task` names one. It is made
    of `parts`, which are models of some columns each. Its own `schema` and `blend` are the first's.
    """

    def __init__(
        self,
        info: ModelInfo,
        schema: Schema,
        blend: Blend,
        report: Report | bytes | None = None,
        profile: Profile | None = None,
        conformal: Conformal | None = None,
        parts: Sequence["Model | storage.Stored"] = (),
        known: KnownLabels | None = None,
    ) -> None:
        self.parts = [part if isinstance(part, Model) else Model(*part) for part in parts]
        schema = self.parts[0].schema if parts else replace(schema, task_names=info.tasks)
        self.schema: Schema = schema
        self.info, self.blend, self.known = info, blend, known
        self.profile, self.conformal = profile, conformal
        # Kept as JSON: with many tasks it is large, and serving never reads it.
        self._report = report.model_dump_json().encode() if isinstance(report, Report) else report
        self.predictor = Predictor(info, schema, blend, profile, conformal)
        if parts:
            by_column = {
                name: self.parts[target.part].predictor for name, target in info.targets.items()
            }
            self.predictor = MultiTargetPredictor(info, by_column, known)
            self.profile = self.predictor.profile
        self._intake = self.predictor.intake

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the export, and so does not depend on the library's modules."""
        self.save(file := io.BytesIO())
        return load, (io.BytesIO(file.getvalue()),)

    def __repr__(self) -> str:
        info = self.info
        return f"<jointfit.Model: {info.method}, {info.problem}, {listed(info.tasks, 'task')}>"

    def _repr_html_(self) -> str:
        return overviews.of_model(self.info, report=self.report)

    @property
    def report(self) -> Report | None:
        return None if self._report is None else Report.model_validate_json(self._report)

    @cached_property
    def text_encoders(self) -> list[TextEncoder]:
        used = (encoder for part in self.parts or [self] for encoder in part.blend.text_encoders)
        return list({encoder.info.name: encoder for encoder in used}.values())

    @property
    def problems(self) -> Problem | dict[str, Problem]:
        """Its `problem`, as more labelled rows are to be read: perhaps by label column."""
        return {
            name: target.problem for name, target in self.info.targets.items()
        } or self.info.problem

    def part(self, task: Any) -> "Model":
        """The model that predicts this task or label column: itself, unless it has `parts`."""
        if isinstance(self._intake, MultiTargetIntake) and (column := self._intake.column_of(task)):
            return self.parts[self.info.targets[column].part]
        return self.parts[0] if self.parts else self

    @cached_property
    def nbytes(self) -> int:
        """About how much memory the model holds while it serves, besides its text encoders."""
        arrays = sum(array.nbytes for array in storage.contents(self._stored)[1].values())
        return 2 * arrays + (200 + 300 * len(self.blend.members)) * len(self.info.tasks)

    def predict(
        self,
        X: Any,
        task: Any = None,
        *,
        unknown_task: UnknownTask = "error",
        threshold: float | None = None,
        **given: Any,
    ) -> Array:
        batch = self._intake.rows(X, task, unknown_task, **given)
        answer = self.predictor.answer(batch, threshold=threshold)
        warn_of(answer.warnings)
        return answer.to_array()

    def predict_proba(
        self, X: Any, task: Any = None, *, unknown_task: UnknownTask = "error", **given: Any
    ) -> Floats:
        """Rows × `info.classes`."""
        answer = self.predictor.answer(self._intake.rows(X, task, unknown_task, **given))
        if answer.targets:
            raise InputError("Name one label column in `task`, or use `answer` for all of them.")
        if answer.probabilities is None:
            raise ConflictError("A regression model gives no probabilities.")
        warn_of(answer.warnings)
        return answer.probabilities

    def transform(
        self, X: Any, task: Any = None, *, unknown_task: UnknownTask = "error", **given: Any
    ) -> Floats:
        """The rows in the shared space."""
        if self.parts:
            return self.part(task).transform(X, task, unknown_task=unknown_task, **given)
        member = self.blend.with_space
        if member is None or (space := member.fit.space) is None:
            raise ConflictError(
                f"A model of `{self.info.method}` has no shared space to map rows into. Models of "
                f"these methods have one: {names_where(lambda m: m.has_space)}.",
                code="no_shared_space",
            )
        batch = self._intake.rows(X, task, "error" if space.per_task else unknown_task, **given)
        return self.predictor.features(batch.groups)

    def answer(
        self,
        X: Any,
        task: Any = None,
        *,
        unknown_task: UnknownTask = "error",
        interval: float | None = None,
        threshold: float | None = None,
        total_by: Sequence[str] | None = None,
        **given: Any,
    ) -> Answer:
        """With `interval`, a level such as 0.9, also bounds for numbers or sets of classes.

        With `total_by`, some key columns or `[]` for all tasks, also their `totals` at each time.
        """
        batch = self._intake.rows(X, task, unknown_task, **given)
        if total_by is not None and batch.tasks is None and not self.parts:
            name = str(self.schema.tasks.of_rows(X, task))
            batch = batch._replace(tasks=[name] * len(batch.groups[0].frame))
        answer = self.predictor.answer(batch, interval, threshold, total_by)
        answer.keys = row_keys(X, task, self.schema.tasks)
        return answer

    def forecast(
        self,
        horizon: int | None = None,
        tasks: Sequence[str] | None = None,
        *,
        interval: float | None = None,
        total_by: Sequence[str] | None = None,
    ) -> Answer:
        """The steps after each task's last label: by default `info.horizon` of them, for all tasks.

        The answer has an entry for each task and step, and their `times`.
        """
        if self.parts:
            by_part: dict[Model, Any] = {p: None for p in self.parts if p.schema.tasks.numbers}
            if tasks is not None:
                named = [tasks] if isinstance(tasks, str) else tasks
                parts = dict.fromkeys(map(self.part, named or [""]))
                by_part = {p: [task for task in named if self.part(task) is p] for p in parts}
            asked: Any = {"interval": interval, "total_by": total_by}
            return one_after_another(
                [p.forecast(horizon, names, **asked) for p, names in by_part.items()]
            )
        index = self.schema.tasks
        given = index.numbers if tasks is None else [tasks] if isinstance(tasks, str) else tasks
        names = list(dict.fromkeys(self.info.tasks[self.task_number(task)] for task in given))
        horizon = self.info.horizon if horizon is None else horizon
        row_tasks, times = next_steps(self.schema, self.blend, names, horizon)
        batch = self._intake.rows(np.empty((len(times), 0)), row_tasks, "error", time=times)
        batch.warnings.extend(past_horizon(self.blend, batch.groups))
        if total_by is not None:
            batch.warnings.extend(Cells.of(self.schema, batch, total_by, False).incomplete())
        return replace(self.predictor.answer(batch, interval, None, total_by), times=times)

    def answer_files(
        self,
        files: Sequence[Source],
        limits: Limits,
        *,
        task: str | None = None,
        task_column: str | list[str] | None = None,
        task_names: Sequence[str] | None = None,
        unknown_task: UnknownTask = "error",
        interval: float | None = None,
        threshold: float | None = None,
        total_by: Sequence[str] | None = None,
        **options: Any,
    ) -> Answer:
        """For files or data frames, read as at training, in input order. See `read_rows`."""
        options |= {"task": task, "task_column": task_column, "task_names": task_names}
        batch = self._intake.files(files, limits, unknown_task, **options)
        return self.predictor.answer(batch, interval, threshold, total_by)

    def explain(
        self, X: Any, task: Any = None, *, unknown_task: UnknownTask = "error", **given: Any
    ) -> Explanation:
        """What each column, and the task, adds to each row's prediction."""
        explanation = self.predictor.explanation(self._intake.rows(X, task, unknown_task, **given))
        explanation.keys = row_keys(X, task, self.schema.tasks)
        return explanation

    def explain_files(
        self,
        files: Sequence[Source],
        limits: Limits,
        *,
        unknown_task: UnknownTask = "error",
        **options: Any,
    ) -> Explanation:
        """As `explain`, for what `answer_files` takes."""
        batch = self._intake.files(files, limits, unknown_task, **options)
        return self.predictor.explanation(batch)

    def evaluate(
        self,
        dataset: Dataset | Any,
        versus: "Model | None" = None,
        *,
        y: Any = None,
        task: Any = None,
        unknown_task: UnknownTask = "error",
    ) -> Scores:
        """Metrics on the data set's labelled rows, each column's drift, and the gain over `versus`.

        `dataset` may also be rows with their `y`, or a data frame that holds its labels. The rows
        of a task that a model lacks are left out, unless `unknown_task` is "shared".
        """
        if not isinstance(dataset, Dataset):
            from jointfit.schema.read import Like, read_labelled

            dataset = read_labelled(dataset, y, task, Like(self.schema, self.problems))
            warn_of(dataset.warnings)
        metric = report.metric if versus and (report := self.report) else None
        rival = versus if self.parts or versus is None else versus.part(self.info.tasks[0])
        other = rival.predictor if rival else None
        if isinstance(self.predictor, MultiTargetPredictor):
            return multi_target_scores.evaluate(
                self.predictor, dataset, unknown_task, other, metric
            )
        return evaluation.evaluate(self.predictor, dataset, unknown_task, other, metric)

    def drift(self, X: Any, task: Any = None, **options: Any) -> DriftReport:
        """How far these rows and their predictions lie from those of training, with no labels."""
        return self.drift_of(self.answer(X, task, **options))

    def drift_of(self, answer: Answer) -> DriftReport:
        """As `drift`, for rows that this model has answered."""
        meter = self.drift_meter
        assert answer.scored is not None
        report = meter.report(meter.count(answer.scored))
        report.warnings = answer.warnings
        return report

    @cached_property
    def drift_meter(self) -> DriftMeter:
        if self.profile is None:
            raise ConflictError(
                "This model has no record of its training rows to measure drift from. Train it "
                "again.",
                code="no_profile",
            )
        return DriftMeter(self.profile, self.schema)

    def for_tasks(self, names: Container[str]) -> "Model | None":
        """A view that answers as if it had these tasks alone; None if it has none of them.

        Where each of several label columns is a task, a name without the column means them all.
        """
        columns = self.info.targets.keys() or {name.rpartition("/")[2] for name in self.info.tasks}
        by_label = self.schema.reading.get("label_tasks")
        visible = [
            task
            for task in self.info.tasks
            if task in names or (by_label and split_task(task, columns)[0] in names)
        ]
        schema = replace(self.schema, visible_tasks=visible)
        parts, shown = [], set(visible)
        for part in self._stored.parts:
            own = [task for task in part.info.tasks if task in shown]
            parts.append(part._replace(schema=replace(part.schema, visible_tasks=own)))
        return Model(*self._stored._replace(schema=schema, parts=parts)) if visible else None

    def with_conformal(self, conformal: Conformal | None) -> "Model":
        return Model(*self._stored._replace(conformal=conformal))

    def coefficients(self, task: str) -> Coefficients:
        """A linear model's weights, by column name and in the user's units."""
        part = self.part(task)
        return coefficients_of(part.info, part.schema, part.blend, part.task_number(task))

    def input_columns(self, task: str) -> list[InputColumn] | None:
        """The named columns that a row of the task needs."""
        if self.parts:
            return self.part(task).input_columns(task)
        number = self.task_number(task)
        if (columns := self.schema.columns(number)) is None:
            return None
        features = min(self.blend.encoders, key=lambda encoder: encoder.embedding_only).spaces[
            self.schema.space(number)
        ]
        levels = features.levels(self.schema.inputs(number), _CATEGORIES_LISTED)
        return [InputColumn(name=n, kind=k, categories=levels.get(n)) for n, k in columns.items()]

    def task_number(self, task: str) -> int:
        """The task's place in `info.tasks`, or in those of its `part`."""
        return self.part(task)._intake.number(task)

    def save(self, file: File, *, text_encoders: bool = True) -> None:
        """Without `text_encoders`, the file only names them, and `load` must be given a store."""
        manifest, arrays = storage.contents(self._stored)
        for encoder in self.text_encoders if text_encoders else ():
            arrays |= encoder.arrays()
        write_archive(file, storage.FORMAT, storage.FORMAT_VERSION, manifest, arrays)

    @property
    def _stored(self) -> storage.Stored:
        stored = self.info, self.schema, self.blend, self._report, self.profile, self.conformal
        return storage.Stored(*stored, [part._stored for part in self.parts], self.known)


def load(file: File, store: EncoderStore | None = None) -> Model:
    """Open an exported model. It needs no server, and nothing in it is ever executed.

    `store` is for a model that was saved without its text encoders.
    """
    return Model(*storage.read(file, store))


# Pickles name it by its public path.
load.__module__ = "jointfit"
