"""Multi-task feature learning as a regressor and as a classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.estimators import inputs
from jointfit.estimators.base import TaskClassifier, TaskEstimator
from jointfit.heads.feature_space import FeatureSpace, LearnedFeatures
from jointfit.heads.linear import LinearHead
from jointfit.methods.base import Fit
from jointfit.methods.mtfl import MTFL
from jointfit.transforms.base import EncodedRows
from jointfit.types import Floats, Ints, Matrix


@dataclass(eq=False, repr=False)
class _MTFLEstimator(TaskEstimator):
    _method = MTFL()

    gamma: float | None = None
    _: KW_ONLY
    penalty: str = "trace"
    ridge: float = 0.0
    fit_intercept: bool = True
    intercept_ridge: float | None = None
    shared_mean: bool = False
    gamma_mean: float | None = None
    nonlinear_features: int = 0
    solver: str = "admm"
    tol: float = 1e-6
    max_iter: int = 10_000
    task_column: inputs.TaskColumn = None
    unknown_task: inputs.UnseenTask = "warn"
    n_jobs: int | None = None
    random_state: Any = 0

    def _publish(self, fit: Fit) -> None:
        head, space = cast(LinearHead, fit.head), cast(FeatureSpace, fit.space)
        self.coef_, self.intercept_ = head.W.T, head.intercepts
        self.column_task_, self.column_class_ = head.column_task, head.column_class
        self.dual_gap_ = fit.diagnostics.gap
        self.D_values_ = space.D_values
        self.D_vectors_ = space.D_vectors if isinstance(space, LearnedFeatures) else None


class MTFLRegressor(RegressorMixin, _MTFLEstimator):
    """Minimises Σₜ ‖yₜ − Xₜwₜ‖² + γ‖W‖², for the trace norm or ℓ₂,₁.

    The parameters are those of the `mtfl` method. A y with several columns, and no `task`, makes
    each column a task on the same rows.

    Attributes:
        coef_, intercept_: (tasks, features) Wᵀ, and (tasks,).
        tasks_: the task names, in that order.
        dual_gap_: the relative duality gap.
        D_values_, D_vectors_: D = V diag(values) Vᵀ. With `l21`, D is diagonal and V is None.
        params_, objective_, n_iter_: the parameters used, and where the solver ended.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Any, task: Any = None) -> Any:
        check_is_fitted(self)
        if task is None and self._by_column and not inputs.is_by_task(X):

            def every_column(X: Matrix, task: Ints) -> Floats:
                return (
                    self._member.head_input(EncodedRows(X, task)) @ self.coef_.T + self.intercept_
                )

            return self._answer(X, 0, every_column)
        return self._answer(X, task, self._output)

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None) -> float:
        """R² over the labelled rows."""
        return inputs.compared(r2_score, self.predict(X, task), X, y, sample_weight)

    def _by_task(self, X: Any, y: Any, task: Any, weight: Any) -> Tasks:
        self._by_column = False
        return super()._by_task(X, y, task, weight)

    def _by_row(self, X: Any, y: Any, task: Any, weight: Any) -> Tasks:
        y = np.asarray(y)
        self._by_column = y.ndim == 2 and task is None and self.task_column is None
        if not self._by_column:
            return super()._by_row(X, y, task, weight)
        X, _ = self._features(X, None)
        n, count = y.shape
        if n != X.shape[0]:
            raise InputError(f"X has {X.shape[0]} rows, but y has {n}.")
        self.tasks_ = np.arange(count)
        if (weight := inputs.weights(weight, n)) is not None:
            weight = np.tile(weight, count)
        return self._tasks((X,) * count, [n] * count, y.T.ravel(), weight, shared=False)


@dataclass(eq=False, repr=False, kw_only=True)
class MTFLClassifier(TaskClassifier, _MTFLEstimator):
    """`MTFLRegressor`'s penalty on the logistic loss, which for many classes is the softmax.

    Attributes:
        classes_: the sorted classes of all tasks.
        coef_: Wᵀ. With two classes it has a row for each task. With more, row i scores class
            `classes_[column_class_[i]]` in task `tasks_[column_task_[i]]`.
    """

    __metadata_request__decision_function: ClassVar = {"task": True}

    loss: str = "logistic"
    self_training: bool = False

    def decision_function(self, X: Any, task: Any = None) -> Any:
        """(rows,) for two classes; else (rows, classes), with -inf for a class a task lacks."""

        def decide(X: Matrix, row_task: Ints) -> Floats:
            scores = self._member.pipeline.scores(EncodedRows(X, row_task), [])
            return scores[:, 0] if scores.shape[1] == 1 else scores

        return self._answer(X, task, decide)
