"""What the estimators share: arranging the input as tasks, fitting a method, and answering."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError, UnknownTaskError
from jointfit.estimators import inputs
from jointfit.methods.base import FitContext, Method, Params
from jointfit.parts.linear import LinearHead
from jointfit.training.recipe import Ingredients, mapped
from jointfit.training.search import tune
from jointfit.types import Array, Floats, Ints, Matrix
from jointfit.wording import listed, quoted


class TaskEstimator(TransformerMixin, BaseEstimator, ABC):
    """An estimator whose parameters, but for `random_state`, are those of its method.

    Every method takes rows in two forms: a matrix with `task`, which is one name or one for each
    row, or a dict of matrices by task. A dict is answered with a dict.
    """

    _method: ClassVar[Method[Any]]
    random_state: Any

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

    def fit(self, X: Any, y: Any, task: Any = None) -> Self:
        """Fit all tasks together. A label that is None or NaN marks an unlabelled row.

        Parameters left at None are chosen by cross-validation; `params_` holds the choice.
        """
        method, params = self._method, self._params()
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        tasks = self._by_task(X, y, task) if inputs.is_by_task(X) else self._by_row(X, y, task)
        self._widths = [X.shape[1] for X in tasks.blocks] * (len(tasks) if tasks.shared else 1)
        method.check(params, tasks.problem, tasks.names, min(self._widths))
        ingredients = Ingredients.of(params)
        # One matrix for all tasks is copied for each only where a search or an ingredient must.
        repeated = all(X is tasks.blocks[0] for X in tasks.blocks)
        plain = not method.absent(params) and ingredients == Ingredients()
        if not (tasks.shared or method.per_task or (repeated and plain)):
            tasks = replace(tasks, blocks=(inputs.stacked(tasks.blocks),), shared=True)

        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        params = tune(method, tasks, params, seed)
        self._feature_map = ingredients.feature_map(tasks, seed)
        prepared = mapped(ingredients.label(tasks, seed), self._feature_map)
        self._fit = fit = method.fit(prepared, params, FitContext(seed))
        for message in fit.warnings:
            kind = UserWarning if fit.diagnostics.converged else ConvergenceWarning
            warnings.warn(message, kind, stacklevel=2)
        self._numbers = dict(zip(self.tasks_.tolist(), range(len(tasks)), strict=True))
        self.params_ = params.model_dump()
        self.objective_, self.n_iter_ = fit.diagnostics.objective, fit.diagnostics.iterations
        self._publish()
        return self

    @abstractmethod
    def _publish(self) -> None:
        """Set the fitted attributes that are particular to the method."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "params_")

    def transform(self, X: Any, task: Any = None) -> Any:
        """The rows in the space that the tasks share."""
        check_is_fitted(self)
        space = self._fit.space
        assert space is not None
        if task is None and not space.per_task and not inputs.is_by_task(X):
            task = self.tasks_[0]
        return self._answer(X, task, lambda X, row_task: _by_group(space.transform, X, row_task))

    def fit_transform(self, X: Any, y: Any = None, task: Any = None) -> Any:
        return self.fit(X, y, task).transform(X, task)

    def _params(self) -> Params:
        given = self.get_params()
        del given["random_state"]
        if isinstance(given.get("alpha"), Mapping):
            given["alpha"] = {str(name): value for name, value in given["alpha"].items()}
        try:
            return self._method.params(**given)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"Parameter `{first['loc'][0]}` of {type(self).__name__}: {first['msg']}."
            ) from None

    def _by_row(self, X: Any, y: Any, task: Any) -> Tasks:
        X = inputs.checked(X, self, reset=True)
        y = inputs.vector(y, X.shape[0])
        row_task, self.tasks_ = inputs.numbered(0 if task is None else task, len(y))
        if (np.diff(row_task) < 0).any():
            order = np.argsort(row_task, kind="stable")
            X, y = X[order], y[order]
        return self._tasks((X,), np.bincount(row_task), y, shared=True)

    def _by_task(self, X: Mapping[Any, Any], y: Any, task: Any) -> Tasks:
        _refuse_task(task)
        labels = inputs.labels_of(X, y)
        self.tasks_ = np.fromiter(X, dtype=object, count=len(X))
        owner, done = None if self._method.per_task else self, dict[int, Matrix]()
        for name, rows in X.items():
            if id(rows) not in done:
                try:
                    done[id(rows)] = inputs.checked(rows, owner, reset=not done)
                except ValueError as error:
                    raise InputError(f"Task {quoted(name)}: {error}") from error
        if len({own.dtype.kind in "biuf" for own in labels}) > 1:
            labels = [own.astype(object) for own in labels]
        blocks = tuple(done[id(rows)] for rows in X.values())
        return self._tasks(blocks, [len(own) for own in labels], np.concatenate(labels), False)

    def _tasks(self, blocks: tuple[Matrix, ...], sizes: Any, y: Array, shared: bool) -> Tasks:
        numbers, classes = inputs.targets(y, is_classifier(self))
        if classes is not None:
            self.classes_ = classes
        names, offsets = tuple(map(str, self.tasks_.tolist())), np.append(0, np.cumsum(sizes))
        return Tasks(
            names, offsets, blocks, shared, numbers, 0 if classes is None else len(classes)
        )

    def _answer(self, X: Any, task: Any, compute: Callable[[Matrix, Ints], Array]) -> Any:
        """`compute(rows, each row's task number)`, in the form that X has."""
        check_is_fitted(self)
        if inputs.is_by_task(X):
            _refuse_task(task)
            return {name: self._answer(rows, name, compute) for name, rows in X.items()}
        if task is None and len(self.tasks_) > 1:
            raise InputError(
                f"The model has {len(self.tasks_)} tasks, so pass `task`. A Pipeline or a search "
                "passes it on under `sklearn.set_config(enable_metadata_routing=True)`."
            )
        X = inputs.checked(X, self if hasattr(self, "n_features_in_") else None)
        row_name, names = inputs.numbered(self.tasks_[0] if task is None else task, X.shape[0])
        if unknown := [name for name in names.tolist() if name not in self._numbers]:
            raise UnknownTaskError(f"The model was not fitted on {listed(unknown, 'task')}.")
        numbers = [self._numbers[name] for name in names.tolist()]
        for name, t in zip(names.tolist(), numbers, strict=True):
            if self._widths[t] != X.shape[1]:
                raise InputError(
                    f"X has {X.shape[1]} features, but task {quoted(name)} has {self._widths[t]}."
                )
        if self._feature_map is not None:
            X = self._feature_map.transform(X)
        return compute(X, np.array(numbers)[row_name])

    def _scores(self, X: Matrix, row_task: Ints) -> Floats:
        head = self._fit.head
        if isinstance(head, LinearHead):
            return head.score_rows(X, row_task)
        return _by_group(head.scores, X, row_task)

    def _compare(
        self, metric: Callable[..., float], X: Any, y: Any, task: Any, sample_weight: Any
    ) -> float:
        """A metric of the predictions, over the labelled rows of all tasks together."""
        predicted = self.predict(X, task)
        if inputs.is_by_task(X):
            y, predicted = map(np.concatenate, (inputs.labels_of(X, y), list(predicted.values())))
        known = ~pd.isna(np.asarray(y)).reshape(len(predicted), -1).any(axis=1)
        weight = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(metric(np.asarray(y)[known].tolist(), predicted[known], sample_weight=weight))


class TaskClassifier(ClassifierMixin, TaskEstimator):
    __metadata_request__predict_proba: ClassVar = {"task": True}

    def predict_proba(self, X: Any, task: Any = None) -> Any:
        """(rows, classes), not calibrated on held-out rows."""
        return self._answer(X, task, self._probabilities)

    def predict(self, X: Any, task: Any = None) -> Any:
        return self._answer(
            X, task, lambda *rows: self.classes_[self._probabilities(*rows).argmax(1)]
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None) -> float:
        """Accuracy over the labelled rows."""
        return self._compare(accuracy_score, X, y, task, sample_weight)

    def _probabilities(self, X: Matrix, row_task: Ints) -> Floats:
        calibration = self._fit.loss.default_calibration()
        assert calibration is not None
        return calibration.probabilities(self._scores(X, row_task))


def _refuse_task(task: Any) -> None:
    if task is not None:
        raise InputError("A dict names its tasks itself. Leave out `task`.")


def _by_group(compute: Callable[[Matrix, int], Floats], X: Matrix, row_task: Ints) -> Floats:
    """`compute(rows, task)` for each task's rows, put back in the order of X."""
    order = np.argsort(row_task, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(row_task[order])) + 1)
    results = np.concatenate([compute(X[rows], int(row_task[rows[0]])) for rows in groups])
    return results[np.argsort(order)]
