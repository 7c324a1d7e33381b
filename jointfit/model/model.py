"""A fitted model: encoder → feature map → head → calibration."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from jointfit.archive import File, read_archive, write_archive
from jointfit.data.dataset import Dataset
from jointfit.errors import ConflictError, FormatError, InputError, UnknownTaskError
from jointfit.features.encoder import Encoder
from jointfit.features.nystroem import Nystroem
from jointfit.losses import loss_named
from jointfit.losses.calibration import Calibration
from jointfit.methods import METHODS, names_where
from jointfit.methods.base import Fit
from jointfit.model.coefficients import coefficients_of
from jointfit.parts.linear import LinearHead
from jointfit.reading.matrices import parse_matrix
from jointfit.reading.options import Limits, Source
from jointfit.report.metrics import Decision, Scorer
from jointfit.schemas import Coefficients, ModelInfo, Report, Scores
from jointfit.stage import Stage
from jointfit.types import Array, Floats, Ints, Label, Matrix
from jointfit.wording import listed, quoted

FORMAT = "jointfit model"
FORMAT_VERSION = 1

UnknownTask: TypeAlias = Literal["error", "shared"]


@dataclass
class Answer:
    """`probabilities` is rows × the model's classes; `tasks` is set where rows name their own."""

    predictions: list[Label]
    probabilities: Floats | None
    warnings: list[str]
    tasks: list[str] | None = None


def decision_for(
    classes: Sequence[Label], positive_class: Label | None, threshold: float | None
) -> Decision:
    if positive_class is None or threshold is None:
        return Decision()
    return Decision(classes.index(positive_class), threshold)


class Model:
    """Immutable, and safe to share between threads.

    `X` is rows of numbers, a sparse matrix, records or a DataFrame, with the columns that the task
    was trained on. With `unknown_task="shared"`, a task that the model has never seen is answered
    from what its tasks have in common.
    """

    def __init__(
        self,
        info: ModelInfo,
        encoder: Encoder,
        feature_map: Nystroem | None,
        fit: Fit,
        calibration: Calibration | None,
        report: Report | bytes | None,
    ) -> None:
        self.info, self.encoder, self.feature_map = info, encoder, feature_map
        self.fit, self.calibration = fit, calibration
        # Kept as JSON: with many tasks it is large, and serving never reads it.
        self._report = report.model_dump_json().encode() if isinstance(report, Report) else report
        self._numbers = {name: t for t, name in enumerate(info.tasks)}
        self._classes = info.classes or []
        self._decision = decision_for(self._classes, info.positive_class, info.threshold)

    @property
    def report(self) -> Report | None:
        return None if self._report is None else Report.model_validate_json(self._report)

    @cached_property
    def nbytes(self) -> int:
        """About how much memory the model holds while it serves."""
        arrays = sum(array.nbytes for array in self._contents()[1].values())
        return 2 * arrays + 200 * len(self._numbers)

    def predict(self, X: Any, task: str, *, unknown_task: UnknownTask = "error") -> Array:
        return np.array(self.answer(X, task, unknown_task=unknown_task).predictions)

    def predict_proba(self, X: Any, task: str, *, unknown_task: UnknownTask = "error") -> Floats:
        """Rows × `info.classes`."""
        probabilities = self.answer(X, task, unknown_task=unknown_task).probabilities
        if probabilities is None:
            raise ConflictError("A regression model gives no probabilities.")
        return probabilities

    def transform(self, X: Any, task: str, *, unknown_task: UnknownTask = "error") -> Floats:
        """The rows in the shared space."""
        space = self.fit.space
        if space is None:
            raise ConflictError(
                f"A model of `{self.info.method}` has no shared space to map rows into. Models of "
                f"these methods have one: {names_where(lambda m: m.has_space)}.",
                code="no_shared_space",
            )
        number = self._number(task, "error" if space.per_task else unknown_task)
        with np.errstate(all="ignore"):
            features = space.transform(self._mapped(self.encoder.encode(X, number)), number or 0)
        _require_finite(np.abs(features).max(axis=1, initial=0))
        return features

    def answer(self, X: Any, task: str, *, unknown_task: UnknownTask = "error") -> Answer:
        number = self._number(task, unknown_task)
        warnings: list[str] = []
        with np.errstate(all="ignore"):
            scores = self._scores(self.encoder.encode(X, number, warnings), number)
            return self._answer(scores, warnings)

    def answer_rows(
        self, X: Any, tasks: Sequence[str], *, unknown_task: UnknownTask = "error"
    ) -> Answer:
        """For rows of any tasks, `tasks` naming each row's."""
        names, row_name = np.unique(np.array(tasks, dtype=object), return_inverse=True)
        numbers = [self._number(name, unknown_task) for name in names]
        rows = parse_matrix(X)
        if (n := rows.shape[0] if hasattr(rows, "shape") else len(rows)) != len(tasks):
            raise InputError(f"There are {n} rows but {len(tasks)} task names.")
        order = np.argsort(row_name, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(row_name))[:-1])
        scores, warnings = np.empty((n, self._n_outputs)), list[str]()
        with np.errstate(all="ignore"):
            for number, group in zip(numbers, groups, strict=False):
                own = [rows[i] for i in group] if isinstance(rows, list) else rows[group]
                scores[group] = self._scores(self.encoder.encode(own, number, warnings), number)
            return self._answer(scores, list(dict.fromkeys(warnings)), list(tasks))

    def answer_files(
        self,
        files: Sequence[Source],
        limits: Limits,
        *,
        task: str | None = None,
        task_column: str | None = None,
        task_names: Sequence[str] | None = None,
        unknown_task: UnknownTask = "error",
    ) -> Answer:
        """For the rows of files, read as at training, in input order."""
        # Imported late: the readers bring pandas and pyarrow, which serving rows does not need.
        from jointfit.reading.read import read_rows

        trained = self.encoder.trained(self._numbers)
        data = read_rows(
            files, limits, trained, task=task, task_column=task_column, task_names=task_names
        )
        warnings = list(data.warnings)
        place = slice(None) if data.order is None else np.argsort(data.order)
        tasks = [data.task_names[t] for t in data.row_task[place]]
        with np.errstate(all="ignore"):
            scores = self._score_dataset(data, unknown_task, warnings)[place]
            return self._answer(scores, list(dict.fromkeys(warnings)), tasks)

    def evaluate(self, dataset: Dataset) -> Scores:
        """Metrics on the data set's labelled rows."""
        y = dataset.targets(self.info.problem, self.info.classes)[0]
        known = ~np.isnan(y)
        if not known.any():
            raise InputError("No row of this data set is labelled, so there is nothing to score.")
        row_task = dataset.row_task[known]
        with np.errstate(all="ignore"):
            output = self._output(self._score_dataset(dataset, "error", [])[known])
        block = np.arange(len(row_task)) % 20
        names = list(dataset.task_names)
        scorer = Scorer(y[known], row_task, len(names), len(self._classes), self._decision, block)
        return scorer.scores(names, output)

    def coefficients(self, task: str) -> Coefficients:
        """A linear model's weights, by column name and in the user's units."""
        number = self.task_number(task)
        if self.feature_map is not None:
            raise ConflictError(
                "This model has `nonlinear_features`, so no weights by column describe it. "
                "Submit its method and params again without them for a linear model.",
                code="not_linear",
            )
        return coefficients_of(self.info, self.encoder, self.fit.head, self.calibration, number)

    def task_number(self, task: str) -> int:
        """The task's place in `info.tasks`."""
        if (number := self._numbers.get(task)) is not None:
            return number
        near = difflib.get_close_matches(str(task)[:200], self.info.tasks[:2000])
        known = listed(near or self.info.tasks, "task")
        hint = f"Did you mean {known}?" if near else f"It has {known}."
        raise UnknownTaskError(f"The model has no task {quoted(task)}. {hint}")

    def save(self, file: File) -> None:
        write_archive(file, FORMAT, FORMAT_VERSION, *self._contents())

    @property
    def _n_outputs(self) -> int:
        return len(self._classes) if len(self._classes) > 2 else 1

    def _number(self, task: str, unknown_task: UnknownTask) -> int | None:
        """None stands for the common part."""
        if unknown_task != "shared" or task in self._numbers:
            return self.task_number(task)
        if not METHODS[self.info.method].shares or self.fit.head.common_weights() is None:
            raise ConflictError(
                f"The model has no task {quoted(task)}, and its tasks have no common part to "
                "answer from. Add the task to the model with a few labels.",
                code="no_common_part",
            )
        return None

    def _mapped(self, X: Matrix) -> Matrix:
        return X if self.feature_map is None else self.feature_map.transform(X)

    def _scores(self, X: Matrix, number: int | None) -> Floats:
        if number is not None:
            return self.fit.head.scores(self._mapped(X), number)
        common = self.fit.head.common_weights()
        assert common is not None
        return self._mapped(X) @ common[0] + common[1]

    def _score_dataset(
        self, dataset: Dataset, unknown_task: UnknownTask, warnings: list[str]
    ) -> Floats:
        numbers = [self._number(name, unknown_task) for name in dataset.task_names]
        blocks, ends = self.encoder.encode_dataset(dataset, numbers, warnings), dataset.offsets
        if self.info.feature_space == "shared":
            if isinstance(self.fit.head, LinearHead) and None not in numbers:
                row_task: Ints = np.repeat(np.array(numbers), np.diff(ends))
                return self.fit.head.score_rows(self._mapped(blocks[0]), row_task)
            blocks = tuple(blocks[0][ends[t] : ends[t + 1]] for t in range(len(numbers)))
        return np.vstack([self._scores(X, t) for X, t in zip(blocks, numbers, strict=True)])

    def _output(self, scores: Floats) -> Floats:
        """Predictions for regression, and otherwise probabilities."""
        if self.calibration is None:
            return _require_finite(scores[:, 0])
        probabilities = self.calibration.probabilities(scores)
        _require_finite(probabilities[:, 0])
        return probabilities

    def _answer(
        self, scores: Floats, warnings: list[str], tasks: list[str] | None = None
    ) -> Answer:
        output = self._output(scores)
        if self.calibration is None:
            return Answer(output.tolist(), None, warnings, tasks)
        labels = [self._classes[k] for k in self._decision.classes(output).tolist()]
        return Answer(labels, output, warnings, tasks)

    def _contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        stages: dict[str, Stage | None] = {
            "encoder": self.encoder,
            "feature_map": self.feature_map,
            "head": self.fit.head,
            "space": self.fit.space,
            "calibration": self.calibration,
        }
        arrays, described = dict(self.fit.state), {}
        for role, stage in stages.items():
            if stage is not None:
                settings, own = stage.dump()
                assert not own.keys() & arrays.keys()
                described[role] = {"kind": stage.kind, "settings": settings, "arrays": list(own)}
                arrays |= own
        if self._report is not None:
            arrays["report"] = np.frombuffer(self._report, np.uint8)
        manifest = {
            "info": self.info.model_dump(),
            "stages": described,
            "state": list(self.fit.state),
        }
        return manifest, arrays


def load(file: File) -> Model:
    """Open an exported model. It needs no server, and nothing in it is ever executed."""
    manifest, arrays = read_archive(file, FORMAT, FORMAT_VERSION)
    try:
        info = ModelInfo(**manifest["info"])
        kinds = {stage["kind"] for stage in manifest["stages"].values()}
        if info.method not in METHODS or not kinds <= Stage.kinds.keys():
            raise FormatError(
                f"This model of {quoted(info.method)} was made by a newer release. Upgrade "
                "jointfit to open it.",
                code="newer_format",
            )
        stages: dict[str, Any] = {
            role: Stage.kinds[stage["kind"]].restore(
                stage["settings"], {name: arrays[name] for name in stage["arrays"]}
            )
            for role, stage in manifest["stages"].items()
        }
        state = {name: arrays[name] for name in manifest["state"]}
        loss = loss_named(info.params.get("loss") or "squared", len(info.classes or ()))
        fit = Fit(stages["head"], stages.get("space"), info.fit, state, loss=loss)
        report = arrays["report"].tobytes() if "report" in arrays else None
        return Model(
            info,
            stages["encoder"],
            stages.get("feature_map"),
            fit,
            stages.get("calibration"),
            report,
        )
    except FormatError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f"This file is not a whole {FORMAT}: {error!r}") from error


def _require_finite(values: Floats) -> Floats:
    """`values` has one number a row."""
    if not np.isfinite(values).all():
        row = int(np.flatnonzero(~np.isfinite(values))[0])
        raise InputError(f"Row {row} has numbers too large to compute with.")
    return values
