"""One fitted method, with all that takes matched rows to its scores."""

from dataclasses import dataclass, replace
from typing import Any, Self

from jointfit.features.encoder import Encoder
from jointfit.features.nystroem import Nystroem
from jointfit.losses.calibration import Calibration
from jointfit.methods import METHODS
from jointfit.methods.base import Fit
from jointfit.schemas import MemberInfo
from jointfit.types import Floats, Ints, Matrix


@dataclass(frozen=True, eq=False)
class Member:
    """encoder → feature map → head → link or calibration.

    Attributes:
        calibration: set for classes.
        weight: its share of the model. One of weight 0 is kept for its coefficients.
    """

    method: str
    params: dict[str, Any]
    encoder: Encoder
    feature_map: Nystroem | None
    fit: Fit
    calibration: Calibration | None = None
    weight: float = 1.0

    @property
    def info(self) -> MemberInfo:
        return MemberInfo(method=self.method, params=self.params, weight=self.weight)

    @property
    def borrows(self) -> bool:
        """Whether it can answer for a task from the other tasks' rows alone."""
        return METHODS[self.method].shares and self.fit.head.has_common_part

    def mapped(self, X: Matrix) -> Matrix:
        """Encoded rows as the head takes them."""
        return X if self.feature_map is None else self.feature_map.transform(X)

    def scores(self, X: Matrix, task: int | Ints) -> Floats:
        """(n, outputs) for encoded rows."""
        scores, time = self.fit.head.score_rows(self.mapped(X), task), self.encoder.time
        return scores + time.start(X)[:, None] if time and time.starts else scores

    def take_tasks(self, order: Ints) -> Self:
        fit = self.fit
        fit = replace(
            fit,
            head=fit.head.take_tasks(order),
            space=fit.space and fit.space.take_tasks(order),
            state={k: v[order] if k.startswith("task_") else v for k, v in fit.state.items()},
        )
        return replace(self, fit=fit)
