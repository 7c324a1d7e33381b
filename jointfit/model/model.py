"""A trained model: it matches rows to its columns, and answers from its members."""

import difflib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, Literal, TypeAlias

import numpy as np

from jointfit.archive import File, write_archive
from jointfit.data.dataset import Dataset
from jointfit.data.summary import InputColumn
from jointfit.data.tasks import UNSEEN
from jointfit.display import overviews, result_frames
from jointfit.display.result_frames import RowKeys
from jointfit.embedding.text_encoder import EncoderStore, TextEncoder
from jointfit.errors import ConflictError, InputError, UnknownTaskError, warn_of
from jointfit.methods import names_where
from jointfit.model import storage
from jointfit.model.blend import Blend
from jointfit.model.coefficients import coefficients_of
from jointfit.model.conformal import Conformal, Intervals, Sets, check_level, no_intervals
from jointfit.model.evaluation import check_comparable, gain_over, scorer_for
from jointfit.model.explanation import Explainer, Explanation
from jointfit.model.profile import Profile
from jointfit.model.spread import Rows
from jointfit.parts.base import by_task
from jointfit.reading.dataframes import is_frame, options_like
from jointfit.reading.matching import Matched, Matcher, in_order
from jointfit.reading.options import Limits, ReadOptions, Source
from jointfit.reading.task_names import known_task, row_keys, tasks_meant
from jointfit.report.metrics import Decision
from jointfit.schemas import Coefficients, ModelInfo, Report, Scores
from jointfit.types import Array, Floats, Ints, Label
from jointfit.wording import distinct, listed, quoted

_CATEGORIES_LISTED = 100
_ALL = slice(None)

UnknownTask: TypeAlias = Literal["error", "shared"]


@dataclass
class Answer:
    """Each list but `warnings` has an entry a row.

    Attributes:
        probabilities: rows × the model's classes.
        tasks: set where rows name their own.
        lower, upper, sets: for an `interval`, the bounds of amounts or the classes that each row
            could be.
        kept: the cells of each of `keep_columns`.
    """

    predictions: list[Label]
    probabilities: Floats | None
    warnings: list[str]
    tasks: list[str] | None = None
    lower: list[float] | None = None
    upper: list[float] | None = None
    sets: list[list[Label]] | None = None
    kept: dict[str, list[Any]] | None = None
    classes: list[Label] | None = None
    keys: RowKeys = field(default=RowKeys(), repr=False)

    def to_frame(self) -> Any:
        """A pandas DataFrame in the columns of `jointfit predict`, with the index of the rows."""
        return result_frames.of_predictions(self, self.keys)


class Model:
    """Immutable, and safe to share between threads.

    `X` is rows of numbers, a sparse matrix, records or a DataFrame, with the columns that the task
    was trained on. `task` is one name or one a row; left out, it is read from the task column.
    With `unknown_task="shared"`, a task that the model has never seen is answered from what its
    tasks have in common. Rows without column names take their `exposure` and `time` as keywords,
    each with one value or one a row.
    """

    def __init__(
        self,
        info: ModelInfo,
        matcher: Matcher,
        blend: Blend,
        report: Report | bytes | None = None,
        profile: Profile | None = None,
        conformal: Conformal | None = None,
    ) -> None:
        self.info, self.matcher, self.blend = info, matcher, blend
        self.profile, self.conformal = profile, conformal
        # Kept as JSON: with many tasks it is large, and serving never reads it.
        self._report = report.model_dump_json().encode() if isinstance(report, Report) else report
        self._numbers = {name: t for t, name in enumerate(info.tasks)}
        self._classes = info.classes or []
        self._decision = Decision.of(self._classes, info.positive_class, info.threshold)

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
        self,
        X: Any,
        task: Any = None,
        *,
        unknown_task: UnknownTask = "error",
        interval: float | None = None,
        **given: Any,
    ) -> Answer:
        """With `interval`, a level such as 0.9, also bounds for amounts or sets of classes."""
        warnings: list[str] = []
        matched, tasks = self._match_rows(X, task, unknown_task, warnings, given)
        answer = self._answer(matched, warnings, tasks, interval)
        answer.keys = row_keys(X, task, self.matcher.task_column, self.info.tasks[0])
        return answer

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
        interval: float | None = None,
        **options: Any,
    ) -> Answer:
        """For files or data frames, read as at training, in input order. See `read_rows`."""
        options |= {"task": task, "task_column": task_column, "task_names": task_names}
        data, matched, warnings, place = self._match_files(files, limits, unknown_task, options)
        tasks = [data.task_names[t] for t in data.row_task[place]]
        answer = self._answer(matched, warnings, tasks, interval, place)
        answer.kept = dict(data.kept) or None
        return answer

    def explain(
        self, X: Any, task: Any = None, *, unknown_task: UnknownTask = "error", **given: Any
    ) -> Explanation:
        """What each column, and the task, adds to each row's prediction."""
        warnings: list[str] = []
        matched, tasks = self._match_rows(X, task, unknown_task, warnings, given)
        explanation = self._explanation(matched, warnings, tasks)
        explanation.keys = row_keys(X, task, self.matcher.task_column, self.info.tasks[0])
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
        data, matched, warnings, place = self._match_files(files, limits, unknown_task, options)
        tasks = [data.task_names[t] for t in data.row_task[place]]
        explanation = self._explanation(matched, warnings, tasks, place)
        explanation.kept = dict(data.kept) or None
        return explanation

    def explainer(self, matched: Sequence[Matched]) -> Explainer:
        return Explainer(
            self.matcher, self.blend, matched, len(self._classes), self._decision.positive
        )

    def evaluate(
        self,
        dataset: Dataset | Any,
        versus: "Model | None" = None,
        *,
        unknown_task: UnknownTask = "error",
    ) -> Scores:
        """Metrics on the data set's labelled rows, each column's drift, and the gain over `versus`.

        A data frame holds its tasks and labels as the training data did. The rows of a task that a
        model lacks are left out, unless `unknown_task` is "shared".
        """
        warnings: list[str] = []
        if is_frame(dataset):
            from jointfit.reading.read import read_frame

            options = options_like(self.matcher.upload_options(), self.info, dataset)
            dataset = read_frame(dataset, ReadOptions(**options))
        data = self._answerable(dataset, unknown_task, warnings, "The model")
        own = self.matcher.with_roles(data)
        if not (known := ~np.isnan(own.labels.y)).any():
            raise InputError("No row of this data set is labelled, so there is nothing to score.")
        matched = self._match(own, unknown_task, warnings)
        output, gain = self._output(matched, warnings), None
        scores = scorer_for(self.info, own, known).scores(list(own.task_names), output[known])
        if versus is not None:
            check_comparable(self.info, versus.info)
            both = versus._answerable(data, unknown_task, warnings, "`versus`")
            rows = np.isin(data.task_names, both.task_names)[data.row_task]
            outputs = output[rows], versus._output(versus._match(both, unknown_task, []), [])
            metric = None if (report := self.report) is None else report.metric
            gain = gain_over((self.info, versus.info), outputs, own.take(rows), metric)
        drift = self.profile and self.profile.drift(matched, self.info.tasks)
        scores.versus, scores.drift, scores.warnings = gain, drift, distinct(warnings)
        return scores

    def with_conformal(self, conformal: Conformal | None) -> "Model":
        return Model(*self._stored._replace(conformal=conformal))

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
        return storage.Stored(
            self.info, self.matcher, self.blend, self._report, self.profile, self.conformal
        )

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

    def _match_files(
        self,
        files: Sequence[Source],
        limits: Limits,
        unknown_task: UnknownTask,
        options: dict[str, Any],
    ) -> tuple[Dataset, list[Matched], list[str], Ints | slice]:
        """The last is what puts the data set's rows back in the input's order."""
        # Imported late: the readers bring pandas and pyarrow, which serving rows does not need.
        from jointfit.reading.read import read_rows

        data = read_rows(files, limits, self.matcher.trained(self._numbers), **options)
        warnings, place = (
            list(data.warnings),
            _ALL if data.order is None else np.argsort(data.order),
        )
        return data, self._match(data, unknown_task, warnings), warnings, place

    def _answerable(
        self, data: Dataset, unknown_task: UnknownTask, warnings: list[str], who: str
    ) -> Dataset:
        """Without the tasks that the model lacks, unless it is to answer for them."""
        has = np.array(
            [known_task(name, self._numbers) in self._numbers for name in data.task_names]
        )
        if unknown_task == "shared" or has.all():
            return data
        if not has.any():
            self.task_number(data.task_names[0])
        lacking, rows = [data.task_names[t] for t in np.flatnonzero(~has)], has[data.row_task]
        warnings.append(
            f"{who} lacks {listed(lacking, 'task')}, so {np.count_nonzero(~rows):,} rows were left "
            "out. With `unknown_task=shared` they are answered from what the tasks have in common."
        )
        return data.take(rows)

    def _output(self, matched: Sequence[Matched], warnings: list[str]) -> Floats:
        """Predictions for regression, and otherwise probabilities."""
        with np.errstate(all="ignore"):
            if self.profile is not None:
                self.profile.check(matched, self.matcher, warnings)
            return _finite(self.blend.output(matched, warnings))

    def _answer(
        self,
        matched: Sequence[Matched],
        warnings: list[str],
        tasks: list[str] | None,
        interval: float | None = None,
        place: Ints | slice = _ALL,
    ) -> Answer:
        whole = self._output(matched, warnings)
        output, warnings = whole if place is _ALL else whole[place], distinct(warnings)
        if self._classes:
            labels = [self._classes[k] for k in self._decision.classes(output).tolist()]
            answer = Answer(labels, output, warnings, tasks, classes=self._classes)
        else:
            answer = Answer(output.tolist(), None, warnings, tasks)
        if interval is not None:
            found = self._at_level(matched, whole, interval)[place]
            if self._classes:
                answer.sets = [list(compress(self._classes, row)) for row in found.tolist()]
            else:
                answer.lower, answer.upper = _finite(found).T.tolist()
        return answer

    def _at_level(self, matched: Sequence[Matched], output: Floats, level: float) -> Array:
        """(n, 2) bounds, or (n, classes) which of them each row could be."""
        check_level(level)
        if (conformal := self.conformal) is None:
            raise no_intervals()
        found = []
        for rows in matched:
            own, labels = output[rows.places], self.blend.labels_of(rows)
            if isinstance(conformal, Sets):
                predicted = self._decision.classes(own)
                found.append(conformal.members(own, predicted, labels == 0, level))
            elif isinstance(conformal, Intervals):
                task = np.broadcast_to(rows.task, len(own))
                found.append(conformal.bounds(Rows(own, task, labels, rows.frame), level))
        return in_order(matched, found)

    def _explanation(
        self,
        matched: Sequence[Matched],
        warnings: list[str],
        tasks: list[str] | None,
        place: Ints | slice = _ALL,
    ) -> Explanation:
        explainer = self.explainer(matched)
        explainer.check_size()
        answer, (base, terms) = (
            self._answer(matched, warnings, tasks, None, place),
            explainer.split(),
        )
        parts = explainer.columns, base[place], _finite(terms[place].toarray()), explainer.link
        return Explanation(*parts, answer.predictions, answer.warnings, tasks)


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
