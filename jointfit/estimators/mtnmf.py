"""MTNMF as a classifier of tasks that may each have features of their own."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

from jointfit.estimators.base import TaskClassifier
from jointfit.estimators.inputs import TaskColumn
from jointfit.heads.semantic_space import SemanticSpace
from jointfit.methods.base import Fit
from jointfit.methods.mtnmf import MTNMF, MTNMFParams

_DEFAULTS = MTNMFParams()


@dataclass(eq=False, repr=False)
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

    n_components: int | None = None
    _: KW_ONLY
    ridge: float | None = None
    view_agreement: float | None = None
    task_coupling: float | None = None
    loss: str | None = None
    alpha: float | Mapping[Any, float] = 1.0
    self_training: bool = False
    tol: float = _DEFAULTS.tol
    max_iter: int = _DEFAULTS.max_iter
    task_column: TaskColumn = None
    n_jobs: int | None = None
    random_state: Any = 0

    def _publish(self, fit: Fit) -> None:
        space = cast(SemanticSpace, fit.space)
        self.H_ = space.H
        self.W_ = {name: space.loadings(t) for name, t in self._numbers.items()}
