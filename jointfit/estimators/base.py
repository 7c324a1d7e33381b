"""What the estimators share: arranging the input as tasks, fitting a method, and answering."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from jointfit.api_types import ModelInfo
from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.errors import InputError, UnknownTaskError
from jointfit.estimators import inputs, old_pickles
from jointfit.estimators.rows import (
    for_prediction,
    listed_columns,
    split_columns,
    table_of,
    task_places,
)
from jointfit.features.encoder import Encoder, Encoding
from jointfit.heads.base import by_task
from jointfit.io.dataframes import as_pandas, has_names, is_frame
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.methods.recipe import Recipe
from jointfit.model.blend import Blend
from jointfit.model.member import Member
from jointfit.model.model import Model
from jointfit.schema.aligned import in_order
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.schema.schema import Schema
from jointfit.selection.search import tune
from jointfit.selection.training_data import TrainingData
from jointfit.solvers.task_threads import fit_threads
from jointfit.targets.kinds import target_of
from jointfit.training.members import fit_member
from jointfit.transforms.base import EncodedRows, TransformContext
from jointfit.types import Array, Floats, Ints, Matrix
from jointfit.wording import listed, quoted


class _RowTransformer(TransformerMixin):
    """scikit-learn wraps this `transform` for `set_output`, which a dict cannot go through."""

    _transform: Callable[..., Any]

    def transform(self, X: Any, task: Any = None) -> Any:
        return self._transform(X, task)


class TaskEstimator(_RowTransformer, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """An estimator whose parameters are its method's, `task_column`, `n_jobs` and `random_state`.

    Every method takes rows in two forms: a matrix with `task`, which is one name or one for each
    row, or a dict of matrices by task. A dict is answered with a dict. With `task_column`, a name
    or a position from 0, that column of the matrix gives `task` and is no feature. The values of
    several such columns are joined by `/`.
    """

    _method: ClassVar[Method[Any]]
    task_column: inputs.TaskColumn
    n_jobs: int | None
    random_state: Any
    #: Each task's column names, where tasks came as frames with columns of their own.
    _task_columns: dict[Any, list[str] | None]

    # Nothing works without the task, so it is routed with no need to ask for it.
    __metadata_request__fit: ClassVar = {"task": True}
    __metadata_request__predict: ClassVar = {"task": True}
    __metadata_request__transform: ClassVar = {"task": True}
    __metadata_request__score: ClassVar = {"task": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self._method.nonnegative
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, task: Any = None, sample_weight: Any = None) -> Self:
        """Fit all tasks together. A label that is None or NaN marks an unlabelled row.

        Parameters left at None are chosen by cross-validation; `params_` holds the choice.
        """
        method, params = self._method, self._params()
        inputs.start_fit(self, y)
        self._task_columns = {}
        arrange = self._by_task if inputs.is_by_task(X) else self._by_row
        tasks = arrange(X, y, task, sample_weight)
        widths = [X.shape[1] for X in tasks.blocks]
        method.check(params, tasks.problem, tasks.names, min(widths))
        # One matrix for all tasks is copied for each only where a search or the recipe must.
        repeated = all(X is tasks.blocks[0] for X in tasks.blocks)
        plain = not method.absent(params) and not Recipe.of(method, params).is_costly
        if not (tasks.shared or method.per_task or (repeated and plain)):
            tasks = replace(tasks, blocks=(inputs.stacked(tasks.blocks),), shared=True)

        seed = inputs.seed_of(self.random_state)
        encoder = Encoder.identity(len(widths), tasks.shared or not method.per_task)
        data = TrainingData(lambda _: (encoder, tasks), TransformContext(seed), Encoding())
        with fit_threads(tasks.n_values, self.n_jobs):
            params = tune(method, data, params)
            member = fit_member(method, params, data, FitContext(seed))
        fit = member.fit
        for message in fit.warnings:
            kind = UserWarning if fit.diagnostics.converged else ConvergenceWarning
            warnings.warn(message, kind, stacklevel=2)
        self._numbers = dict(zip(self.tasks_.tolist(), range(len(tasks)), strict=True))
        self.params_ = member.params
        self.objective_, self.n_iter_ = fit.diagnostics.objective, fit.diagnostics.iterations
        self._model = self._model_of(member, widths)
        self._publish(fit)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        old = old_pickles.fitted_parts(state)
        super().__setstate__(vars(type(self)()) | {"_task_columns": {}} | state)
        if old is not None:
            fit, transforms, widths = old
            encoder = Encoder.identity(len(widths), fit.head.has_common_part)
            parts = encoder, transforms, fit, fit.loss.default_calibration()
            self._model = self._model_of(Member(self._method.name, self.params_, *parts), widths)
        elif "_model" in state:  # Release d8364fd kept the columns' names outside the model.
            widths = [space.width for space in self._model.schema.spaces]
            self._model = self._model_of(self._member, widths)

    @abstractmethod
    def _publish(self, fit: Fit) -> None:
        """Set the fitted attributes that are particular to the method."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "params_")

    def transform(self, X: Any, task: Any = None) -> Any:
        """The rows in the space that the tasks share."""
        if inputs.is_by_task(X):
            inputs.refuse_task(task)
            return {name: self.transform(rows, name) for name, rows in X.items()}
        return super().transform(X, task)

    def fit_transform(
        self, X: Any, y: Any = None, task: Any = None, sample_weight: Any = None
    ) -> Any:
        return self.fit(X, y, task, sample_weight).transform(X, task)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives."""
        check_is_fitted(self)
        space = self._member.fit.space
        assert space is not None
        return np.array([f"{type(self).__name__.lower()}{j}" for j in range(space.dim)], object)

    def _transform(self, X: Any, task: Any) -> Any:
        check_is_fitted(self)
        space = self._member.fit.space
        assert space is not None
        if task is None and not space.per_task:
            task = self.tasks_[0]

        def mapped(X: Matrix, task: Ints) -> Floats:
            return by_task(space.transform, self._member.head_input(EncodedRows(X, task)), task)

        return self._answer(X, task, mapped)

    @property
    def _member(self) -> Member:
        return self._model.blend.members[0]

    def _model_of(self, member: Member, widths: list[int]) -> Model:
        """Its classes are the places in `classes_`, whose labels may be any objects."""
        shared = member.encoder.shared
        info = ModelInfo(
            method=member.method,
            problem=member.fit.loss.problem,
            params=member.params,
            preprocess="none",
            feature_space="shared" if shared else "per_task",
            tasks=[str(name) for name in self.tasks_.tolist()],
            classes=list(range(len(getattr(self, "classes_", ())))) or None,
            fit=member.fit.diagnostics,
        )
        return Model(
            info,
            self._schema(widths[: len(member.encoder.spaces)], shared),
            Blend((member,), target_of(info)),
        )

    def _schema(self, widths: list[int], shared: bool) -> Schema:
        """Of the columns that `fit` has seen, for feature spaces of these widths."""
        names, options = list(getattr(self, "feature_names_in_", ())), {}
        if names and self.task_column is not None:
            keys = [names[j] for j in task_places(self)]
            options["task_column"] = keys if len(keys) > 1 else keys[0]
            names = [name for name in names if name not in keys]
        spaces = tuple(
            FeatureColumns(width, names or self._task_columns.get(task), {})
            for width, task in zip(widths, self.tasks_.tolist(), strict=False)
        )
        return Schema(spaces=spaces, shared=shared, reading={"options": options})

    def _features(self, X: Any, task: Any) -> tuple[Matrix, Any]:
        """Learn the columns of X. Returns its numbers, and `task` or else its `task_column`."""
        X = table_of(X, listed_columns(self.task_column))
        validate_data(self, X, skip_check_array=True)
        if self.task_column is not None:
            X, held = split_columns(X, task_places(self))
            task = held if task is None else task
        return inputs.checked(X), task

    def _block(self, X: Any, task: Any, is_first: bool) -> Matrix:
        """One task's rows from a dict. Where tasks share their columns, the first sets them."""
        if self._method.per_task:
            return inputs.checked(X)
        if is_first:
            return self._features(X, task)[0]
        schema = self._schema([self.n_features_in_], shared=True)
        (rows,) = schema.align(for_prediction(self, schema, X, task)[0], 0)
        return inputs.checked(rows.frame.numbers)

    def _params(self) -> Params:
        return inputs.validated(self._method.params, self.get_params(), self)

    def _by_row(self, X: Any, y: Any, task: Any, weight: Any) -> Tasks:
        X, task = self._features(X, task)
        y, weight = inputs.vector(y, X.shape[0]), inputs.weights(weight, X.shape[0])
        row_task, self.tasks_ = inputs.numbered(0 if task is None else task, len(y))
        if (np.diff(row_task) < 0).any():
            order = np.argsort(row_task, kind="stable")
            X, y, weight = X[order], y[order], None if weight is None else weight[order]
        return self._tasks((X,), np.bincount(row_task), y, weight, shared=True)

    def _by_task(self, X: Mapping[Any, Any], y: Any, task: Any, weight: Any) -> Tasks:
        inputs.refuse_task(task, self.task_column)
        labels = inputs.labels_of(X, y)
        self.tasks_ = np.fromiter(X, dtype=object, count=len(X))
        done = dict[int, Matrix]()
        for name, given in X.items():
            try:
                if id(given) not in done:
                    done[id(given)] = self._block(given, name, is_first=not done)
            except ValueError as error:
                raise InputError(f"Task {quoted(name)}: {error}") from error
            if self._method.per_task and is_frame(given) and has_names(given):
                self._task_columns[name] = list(map(str, as_pandas(given).columns))
        blocks, sizes = tuple(done[id(rows)] for rows in X.values()), list(map(len, labels))
        weight = inputs.weights(weight, sum(sizes), X)
        return self._tasks(blocks, sizes, inputs.joined(labels), weight, shared=False)

    def _tasks(
        self, blocks: tuple[Matrix, ...], sizes: Any, y: Array, weight: Floats | None, shared: bool
    ) -> Tasks:
        numbers, classes = inputs.targets(y, is_classifier(self))
        if classes is not None:
            self.classes_ = classes
        names, offsets = tuple(map(str, self.tasks_.tolist())), np.append(0, np.cumsum(sizes))
        n_classes = 0 if classes is None else len(classes)
        return Tasks(names, offsets, blocks, shared, numbers, n_classes, weights=weight)

    def _answer(self, X: Any, task: Any, compute: Callable[[Matrix, Ints], Array]) -> Any:
        """`compute(rows, each row's task number)`, in the form that X has."""
        check_is_fitted(self)
        if inputs.is_by_task(X):
            inputs.refuse_task(task)
            return {name: self._answer(rows, name, compute) for name, rows in X.items()}
        schema = self._model.schema
        rows, task = for_prediction(self, schema, X, task)
        if (
            task is None
            and (task := schema.tasks.only) is None
            and (task := schema.tasks.keys_in(rows)) is None
        ):
            raise InputError(
                f"The model has {len(self.tasks_)} tasks, so pass `task`. scikit-learn's scorers, "
                "`cross_val_predict` and calibration never do: for those, keep the task in a "
                "column of X, and name it in `task_column`."
            )
        row_name, names = inputs.numbered(task, inputs.count(rows))
        numbers = np.array(
            [self._numbers.get(name, schema.tasks.number(name)) for name in names.tolist()]
        )
        if unknown := names[numbers == UNSEEN].tolist():
            error = UnknownTaskError(f"The model was not fitted on {listed(unknown, 'task')}.")
            if not schema.shared:
                raise error
            inputs.allow_unseen(self, error)
        groups = schema.align(rows, numbers[row_name])
        # A frame's blank cells have become NaN, which these estimators do not take.
        blocks = (inputs.checked(group.frame.numbers) for group in groups)
        tasks = (np.broadcast_to(group.task, len(group.frame)) for group in groups)
        return in_order(groups, list(map(compute, blocks, tasks)))

    def _output(self, X: Matrix, row_task: Ints) -> Floats:
        return self._model.blend.output(self._model.schema.align(X, row_task), [])


class TaskClassifier(ClassifierMixin, TaskEstimator):
    __metadata_request__predict_proba: ClassVar = {"task": True}

    def predict_proba(self, X: Any, task: Any = None) -> Any:
        """(rows, classes), not calibrated on held-out rows."""
        return self._answer(X, task, self._output)

    def predict(self, X: Any, task: Any = None) -> Any:
        return self._answer(X, task, lambda *rows: self.classes_[self._output(*rows).argmax(1)])

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None) -> float:
        """Accuracy over the labelled rows."""
        return inputs.compared(accuracy_score, self.predict(X, task), X, y, sample_weight)
