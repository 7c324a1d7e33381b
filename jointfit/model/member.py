"""One fitted method, with all that takes matched rows to its scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from jointfit.api_types import MemberInfo
from jointfit.features.columns import joined
from jointfit.features.encoder import Encoder
from jointfit.features.nystroem import Nystroem
from jointfit.heads.linear import LinearHead
from jointfit.methods import METHODS
from jointfit.methods.base import Fit
from jointfit.targets.calibration import Calibration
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
        if self.feature_map is None or self._whitening_head is None:
            scores = self.fit.head.score_rows(self.mapped(X), task)
        else:
            inputs = joined([X, self.feature_map.similarities(X)])
            scores = self._whitening_head.score_rows(inputs, task)
        time = self.encoder.time
        return scores + time.start(X)[:, None] if time and time.starts else scores

    @cached_property
    def _whitening_head(self) -> LinearHead | None:
        """Linear weights take in the feature map's whitening, which is most of a row's work."""
        head, features = self.fit.head, self.feature_map
        if features is None or not isinstance(head, LinearHead):
            return None
        return head.behind(features.whitening)

    def take_tasks(self, order: Ints) -> Self:
        fit = self.fit
        fit = replace(
            fit,
            head=fit.head.take_tasks(order),
            space=fit.space and fit.space.take_tasks(order),
            state={k: v[order] if k.startswith("task_") else v for k, v in fit.state.items()},
        )
        return replace(self, fit=fit)
