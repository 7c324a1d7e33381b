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
from jointfit.estimators import inputs, old_pickles
from jointfit.features.encoder import Encoder, Encoding
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.model.blend import Blend
from jointfit.model.member import Member
from jointfit.model.model import Model
from jointfit.parts.base import by_task
from jointfit.reading.matching import Matcher
from jointfit.reading.signature import Signature
from jointfit.schemas import ModelInfo
from jointfit.training.recipe import Recipe, fit_member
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
        widths = [X.shape[1] for X in tasks.blocks]
        method.check(params, tasks.problem, tasks.names, min(widths))
        # One matrix for all tasks is copied for each only where a search or the recipe must.
        repeated = all(X is tasks.blocks[0] for X in tasks.blocks)
        plain = not method.absent(params) and Recipe.of(method, params).is_plain
        if not (tasks.shared or method.per_task or (repeated and plain)):
            tasks = replace(tasks, blocks=(inputs.stacked(tasks.blocks),), shared=True)

        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        encoder = Encoder.identity(len(widths), tasks.shared or not method.per_task)

        def encode(_: Encoding) -> tuple[Encoder, Tasks]:
            return encoder, tasks

        member = fit_member(method, tune(method, encode, params, seed), encode, FitContext(seed))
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
        super().__setstate__(vars(type(self)()) | state)
        if old is not None:
            fit, feature_map, widths = old
            encoder = Encoder.identity(len(widths), fit.head.has_common_part)
            parts = encoder, feature_map, fit, fit.loss.default_calibration()
            self._model = self._model_of(Member(self._method.name, self.params_, *parts), widths)

    @abstractmethod
    def _publish(self, fit: Fit) -> None:
        """Set the fitted attributes that are particular to the method."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "params_")

    def transform(self, X: Any, task: Any = None) -> Any:
        """The rows in the space that the tasks share."""
        check_is_fitted(self)
        space = self._member.fit.space
        assert space is not None
        if task is None and not space.per_task and not inputs.is_by_task(X):
            task = self.tasks_[0]
        mapped = self._member.mapped
        return self._answer(X, task, lambda X, task: by_task(space.transform, mapped(X), task))

    def fit_transform(self, X: Any, y: Any = None, task: Any = None) -> Any:
        return self.fit(X, y, task).transform(X, task)

    @property
    def _member(self) -> Member:
        return self._model.blend.members[0]

    def _model_of(self, member: Member, widths: list[int]) -> Model:
        """Its classes are the places in `classes_`, whose labels may be any objects."""
        shared = member.encoder.shared
        spaces = tuple(Signature(width, None, {}) for width in widths[: len(member.encoder.spaces)])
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
        return Model(info, Matcher(spaces=spaces, shared=shared), Blend((member,)))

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
            if (width := self._model.matcher.input_width(t)) != X.shape[1]:
                raise InputError(
                    f"X has {X.shape[1]} features, but task {quoted(name)} has {width}."
                )
        return compute(X, np.array(numbers)[row_name])

    def _output(self, X: Matrix, row_task: Ints) -> Floats:
        return self._model.blend.output(self._model.matcher.match(X, row_task), [])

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
        return self._answer(X, task, self._output)

    def predict(self, X: Any, task: Any = None) -> Any:
        return self._answer(X, task, lambda *rows: self.classes_[self._output(*rows).argmax(1)])

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None) -> float:
        """Accuracy over the labelled rows."""
        return self._compare(accuracy_score, X, y, task, sample_weight)


def _refuse_task(task: Any) -> None:
    if task is not None:
        raise InputError("A dict names its tasks itself. Leave out `task`.")
