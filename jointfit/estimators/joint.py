"""Estimators that train as a job does: any method, on a table of any columns, with its report."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jointfit.api_types import Coefficients, Metric, Report, TrainSpec
from jointfit.archive import File
from jointfit.data.dataset import Dataset
from jointfit.data.label_tasks import of_label_columns
from jointfit.display.progress_bar import progress_bar
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.errors import ConflictError, InputError, UnknownTaskError, warn_of
from jointfit.estimators import inputs, joint_inputs
from jointfit.estimators.joint_inputs import TrainingRows
from jointfit.estimators.rows import for_prediction
from jointfit.io.options import ReadOptions
from jointfit.model.model import Model
from jointfit.model.predictor import Answer
from jointfit.schema.read import Like, read_arrays
from jointfit.schema.task_index import known_task
from jointfit.solvers.task_threads import fit_threads
from jointfit.training.diagnostics import importance
from jointfit.training.multi_target import training_for
from jointfit.training.multi_target_changes import update
from jointfit.types import (
    Array,
    Effort,
    FeatureSpace,
    Floats,
    Label,
    LabelScale,
    Preprocess,
    Problem,
)


@dataclass(eq=False, repr=False)
class JointEstimator(BaseEstimator):
    """A parameter that is named as a job's field or a data set's option means the same."""

    method: str = "auto"
    params: Mapping[str, Any] | None = None
    _: KW_ONLY
    task_column: inputs.TaskColumn = None
    time_column: str | None = None
    group_column: str | None = None
    fold_column: str | None = None
    weight_column: str | None = None
    exposure_column: str | None = None
    text_columns: Sequence[str] | None = None
    image_columns: Sequence[str] | None = None
    views: Mapping[str, Sequence[str]] | None = None
    categorical_columns: Sequence[str] | None = None
    numeric_columns: Sequence[str] | None = None
    ignore_columns: Sequence[str] | None = None
    missing_values: Sequence[Label] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    detect_time: bool | None = None
    detect_missing: bool | None = None
    feature_space: FeatureSpace | None = None
    problem: Mapping[str, Problem] | None = None
    known_labels: bool = False
    horizon: int | None = None
    effort: Effort = "normal"
    label_scale: LabelScale = "auto"
    preprocess: Preprocess = "auto"
    metric: Metric | None = None
    report: Literal["auto"] | bool = "auto"
    text_encoder: TextEncoder | None = None
    image_encoder: TextEncoder | None = None
    unknown_task: inputs.UnseenTask = "warn"
    progress: bool = False
    n_jobs: int | None = None
    random_state: Any = 0

    # Where the task comes as metadata, nothing works without it: there is no need to ask for it.
    __metadata_request__fit: ClassVar = {"task": True}
    __metadata_request__predict: ClassVar = {"task": True}
    __metadata_request__score: ClassVar = {"task": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        accepts, prepares = tags.input_tags, self.preprocess != "none"
        accepts.sparse = True
        accepts.allow_nan = accepts.categorical = accepts.string = prepares
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def set_params(self, **params: Any) -> Self:
        """`params__ridge` sets that one entry of `params`, and so for any mapping."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for key, value in params.items():
            name, _, entry = key.partition("__")
            if entry:
                super().set_params(**{name: {**(getattr(self, name, None) or {}), entry: value}})
        return self

    def fit(self, X: Any, y: Any, task: Any = None, sample_weight: Any = None) -> Self:
        """Train all tasks together. A label that is None or NaN marks an unlabelled row.

        `y` may have several columns. Their answers then stand side by side, or in a list.
        What a reply of the service would list under `warnings` comes as a `JointfitWarning`.
        """
        inputs.start_fit(self, y)
        problem = "classification" if is_classifier(self) else "regression"
        given = {k: v for k, v in self.get_params(deep=False).items() if v is not None}
        given |= {"problem": problem, "seed": inputs.seed_of(self.random_state)}
        encoders = self._encoders()
        given |= {"text_encoder": "none"} | {
            k: encoder.info.name for k, encoder in encoders.items()
        }
        spec = inputs.validated(TrainSpec, given, self)
        rows = joint_inputs.for_training(self, X, y, task, sample_weight)
        if "problem" in rows.options:
            spec.problem = None
        elif self.problem:
            raise InputError("`problem` is for a `y` of several columns. Leave it out.")
        options = inputs.validated(ReadOptions, given | rows.options, self)
        dataset = read_arrays(rows.parts, options)
        warn_of(dataset.warnings)
        with progress_bar(self.progress) as show:
            training = training_for(dataset, spec, encoders=list(encoders.values()))
            model = training.run(lambda done: show(done, "training"), self.n_jobs)
        return self._keep(model, dataset, rows, dataset.warnings)

    def update(self, X: Any, y: Any, task: Any = None, sample_weight: Any = None) -> Self:
        """Refit to the earlier rows and these, which may bring new tasks, with no new search.

        Rows that it already has count once. `report_.update` says how it did on the others.
        """
        check_is_fitted(self)
        if not hasattr(self, "_rows"):
            raise ConflictError("This estimator's release did not keep its rows. Fit it again.")
        rows = joint_inputs.for_training(self, X, y, task, sample_weight)
        like = Like(self.model_.schema, self.model_.problems)
        newer = read_arrays(
            rows.parts, inputs.validated(ReadOptions, rows.options, self), like=like
        )
        earlier = Dataset.load(io.BytesIO(self._rows))
        with progress_bar(self.progress) as show, fit_threads(len(self._rows) // 8, self.n_jobs):
            updated = update(self.model_, [earlier], newer, lambda done: show(done, "updating"))
        return self._keep(*updated, rows._replace(tasks=[*rows.tasks, *self.tasks_]))

    def _keep(
        self, model: Model, dataset: Dataset, rows: TrainingRows, warned: Sequence[str] = ()
    ) -> Self:
        warn_of((text for text in model.info.warnings if text not in warned), stacklevel=3)
        known = set(model.info.tasks)
        values = {known_task(value, known): value for value in rows.tasks}
        self.tasks_ = pd.Index([values.get(name, name) for name in model.info.tasks]).to_numpy()
        if model.parts and is_classifier(self):
            self.classes_: Any = [
                np.array(target.classes or []) for target in model.info.targets.values()
            ]
        elif (classes := model.info.classes) and not model.parts:
            is_text = np.dtype(rows.label_type).kind == "U"  # An update's may be longer.
            self.classes_ = np.array(classes, dtype=str if is_text else rows.label_type)
        dataset.save(file := io.BytesIO())
        self._rows: bytes = file.getvalue()
        self.model_: Model = model
        return self

    @property
    def feature_importances_(self) -> Floats:
        """For each column of X, its share in how far the predictions move. They sum to one.

        Several task columns divide the task's share equally.
        """
        check_is_fitted(self)
        model, schema = self.model_, self.model_.schema
        sizes = defaultdict[str, float](float)
        if schema.shared and hasattr(self, "_rows"):
            rows, columns = Dataset.load(io.BytesIO(self._rows)), model.info.targets
            for name in columns or [""]:
                of_column = of_label_columns(rows, [name], columns) or rows
                for item in importance(model.part(name), of_column):
                    sizes[item.column] += item.share
        if not sizes:
            raise AttributeError("This model cannot say how much each column of X matters.")
        names = joint_inputs.model_columns(self, schema)
        sizes["task"] /= names.count("task") or 1
        found = np.array([sizes.get(name, 0.0) for name in names])
        return found / (found.sum() or 1)

    @property
    def report_(self) -> Report | None:
        """Held-out scores beside the baselines. None if nothing was searched, unless `report`."""
        check_is_fitted(self)
        return self.model_.report

    def predict(self, X: Any, task: Any = None) -> Any:
        def predictions(answer: Answer) -> Array:
            if answer.targets:
                return answer.to_array()
            kind = getattr(
                getattr(self, "classes_", None), "dtype", None if answer.classes else float
            )
            return np.array(answer.predictions, dtype=kind)

        return self._answered(X, task, predictions)

    def predict_frame(self, X: Any, task: Any = None, *, interval: float | None = None) -> Any:
        """A pandas DataFrame of each row's task, prediction and probabilities, with X's index.

        With `interval`, a level such as 0.9, also `lower` and `upper`, or the `set` of classes.
        """
        return self._answered(X, task, Answer.to_frame, interval=interval)

    def explain(self, X: Any, task: Any = None) -> Any:
        """What each column, and the task, adds to each prediction. It has `to_frame()`."""
        return self._answered(X, task, lambda explanation: explanation, Model.explain)

    def drift(self, X: Any, task: Any = None) -> Any:
        """How far the rows and their predictions lie from those of training. It needs no labels."""
        return self._answered(X, task, lambda report: report, Model.drift)

    def coefficients(self, task: Any) -> Coefficients:
        """The linear part's weights for one task, by column and in the columns' own units."""
        check_is_fitted(self)
        return self.model_.coefficients(task)

    def save(self, file: File) -> None:
        """Write the model as a service exports it, for `jointfit.load`."""
        check_is_fitted(self)
        self.model_.save(file)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In Jupyter, the model once there is one, and scikit-learn's diagram until then."""
        if not hasattr(self, "model_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self.model_._repr_html_()}

    def _score(self, X: Any, y: Any, weight: Any, task: Any) -> float:
        """R² or accuracy; for several label columns, the mean of each one's."""
        predicted, targets = self.predict(X, task), self.model_.info.targets
        if not targets or (labels := joint_inputs.label_columns(self, y)) is None:
            metric = accuracy_score if is_classifier(self) else r2_score
            return inputs.compared(metric, predicted, X, y, weight)
        scores = []
        for (name, target), column in zip(targets.items(), predicted.T, strict=True):
            if name in labels and labels[name].notna().any():
                metric, column = (
                    accuracy_score if target.classes else r2_score,
                    np.array(column.tolist()),
                )
                scores.append(inputs.compared(metric, column, X, labels[name], weight))
        return float(np.mean(scores))

    def _encoders(self) -> dict[str, TextEncoder]:
        given = {"text_encoder": self.text_encoder, "image_encoder": self.image_encoder}
        for name, encoder in given.items():
            if not isinstance(encoder, TextEncoder) and encoder not in (None, "auto", "none"):
                raise InputError(
                    f"`{name}` takes an encoder, and not its name. Get one with "
                    "`jointfit.fetch_encoder(NAME_OR_FOLDER)`."
                )
        return {name: value for name, value in given.items() if isinstance(value, TextEncoder)}

    def _answered(
        self, X: Any, task: Any, finish: Any, ask: Any = Model.answer, **more: Any
    ) -> Any:
        """`finish(ask(model, rows))`, in the form that X has."""
        check_is_fitted(self)
        if inputs.is_by_task(X):
            inputs.refuse_task(task)
            return {
                name: self._answered(rows, name, finish, ask, **more) for name, rows in X.items()
            }
        rows, task = for_prediction(self, self.model_.schema, X, task)
        at_first = "shared" if self.unknown_task == "shared" else "error"
        try:
            answer: Answer = ask(self.model_, rows, task, unknown_task=at_first, **more)
        except UnknownTaskError as error:
            if self.model_.blend.cold_start_weights is None:
                raise
            inputs.allow_unseen(self, error)
            answer = ask(self.model_, rows, task, unknown_task="shared", **more)
        warn_of(answer.warnings, stacklevel=3)
        return finish(answer)


class JointRegressor(RegressorMixin, JointEstimator):
    """Predicts numbers for many related tasks, from a table with a column that names the task.

    It makes the model that a job makes of the same rows, settings and seed.

    Args:
        method, params: by default `auto`, which tries several methods and blends the best.
        problem: for a `y` of several columns, that of some by name. By default numbers are
            for regression, and any other labels are classes.
        task_column: a name or a position from 0, or a list of them. By default `task`.
        text_encoder: what `jointfit.fetch_encoder` returns, to embed the text columns with.
        image_encoder: likewise, for columns that hold the bytes of image files.
        unknown_task: a task never seen is answered from what it has in common with the others,
            with a warning. "shared" gives no warning, and "error" refuses it.
        progress: draw a bar in a terminal or a notebook.
        n_jobs: the most threads for a large fit; -1 is all cores. A small fit uses one.
        random_state: the job's `seed`.

    The other parameters are the job's fields and the data set's options of the same names.

    Attributes:
        model_: the `jointfit.Model`, whose `info` says what was chosen.
        report_, tasks_: held-out scores beside the baselines; the tasks, in order of appearance.
    """

    def predict_interval(self, X: Any, task: Any = None, *, interval: float = 0.9) -> Any:
        """(rows, 2) bounds that hold about this share of the labels; or (rows, targets, 2)."""

        def bounds(answer: Any) -> Floats:
            if answer.targets:
                return np.stack(list(map(bounds, answer.targets.values())), axis=1)
            if answer.lower is None:  # One of several label columns holds classes.
                return np.full((len(answer.predictions), 2), np.nan)
            return np.column_stack([answer.lower, answer.upper])

        return self._answered(X, task, bounds, interval=interval)

    def predict_totals(
        self, X: Any, task: Any = None, *, total_by: Sequence[str], interval: float | None = None
    ) -> Any:
        """A pandas DataFrame of the predictions summed by these key columns and by time."""
        return self._answered(X, task, _table, interval=interval, total_by=total_by)

    def forecast(
        self,
        horizon: int | None = None,
        tasks: Any = None,
        *,
        interval: float | None = None,
        total_by: Sequence[str] | None = None,
    ) -> Any:
        """A pandas DataFrame of every task's next steps or, with `total_by`, of their totals."""
        check_is_fitted(self)
        answer = self.model_.forecast(horizon, tasks, interval=interval, total_by=total_by)
        warn_of(answer.warnings)
        return _table(answer)

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None) -> float:
        """R² over the labelled rows."""
        return self._score(X, y, sample_weight, task)


@dataclass(eq=False, repr=False, kw_only=True)
class JointClassifier(ClassifierMixin, JointEstimator):
    """`JointRegressor` for classes, with probabilities that are calibrated on held-out rows.

    Attributes:
        classes_: the sorted classes of all tasks.
    """

    positive_class: Label | None = None
    threshold: float | None = None
    costs: Mapping[str, float] | None = None

    __metadata_request__predict_proba: ClassVar = {"task": True}

    def predict_proba(self, X: Any, task: Any = None) -> Any:
        """(rows, classes)."""
        return self._answered(X, task, partial(_field, "probabilities"))

    def predict_sets(self, X: Any, task: Any = None, *, interval: float = 0.9) -> Any:
        """For each row the classes that it could be, which hold about this share of the labels."""
        return self._answered(X, task, partial(_field, "sets"), interval=interval)

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None) -> float:
        """Accuracy over the labelled rows."""
        return self._score(X, y, sample_weight, task)


def _table(answer: Answer) -> Any:
    return (answer.totals or answer).to_frame()


def _field(name: str, answer: Answer) -> Any:
    """For several label columns, a list with that of each."""
    each = [getattr(target, name) for target in (answer.targets or {}).values()]
    return each or getattr(answer, name)
