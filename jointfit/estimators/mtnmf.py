"""MTNMF as a classifier of tasks that may each have features of their own."""

from collections.abc import Mapping
from typing import Any, cast

from jointfit.estimators.base import TaskClassifier
from jointfit.methods.base import Fit
from jointfit.methods.mtnmf import MTNMF, MTNMFParams
from jointfit.parts.semantic_space import SemanticSpace

_DEFAULTS = MTNMFParams()


class MTNMFClassifier(TaskClassifier):
    """A joint nonnegative factorisation, then regMVMT on each task's two views.

    The parameters are those of the `mtnmf` method. Features must not be negative. Tasks of
    different widths come as dicts.

    Attributes:
        H_: (components, classes).
        W_: each task's (features, components) Wₜ, by name.
        tasks_, classes_: the task names, and the sorted classes of all tasks.
        params_, objective_, n_iter_: the parameters used, and where the factorisation ended.
    """

    _method = MTNMF()

    def __init__(
        self,
        n_components: int | None = None,
        *,
        ridge: float | None = None,
        view_agreement: float | None = None,
        task_coupling: float | None = None,
        loss: str | None = None,
        alpha: float | Mapping[Any, float] = 1.0,
        self_training: bool = False,
        tol: float = _DEFAULTS.tol,
        max_iter: int = _DEFAULTS.max_iter,
        task_column: str | int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.view_agreement = view_agreement
        self.task_coupling = task_coupling
        self.loss = loss
        self.alpha = alpha
        self.self_training = self_training
        self.tol = tol
        self.max_iter = max_iter
        self.task_column = task_column
        self.random_state = random_state

    def _publish(self, fit: Fit) -> None:
        space = cast(SemanticSpace, fit.space)
        self.H_ = space.H
        self.W_ = {name: space.loadings(t) for name, t in self._numbers.items()}
