"""What a method is told of the data when it proposes its candidates for `auto`."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jointfit.data.task_sizes import differ_in_size
from jointfit.data.tasks import Tasks
from jointfit.solvers.hierarchical.effects import MAX_FULL_FEATURES
from jointfit.types import Effort

#: The loss that rows with an exposure get, unless the user names one.
EXPOSURE_LOSS = "poisson"
#: Labels whose standard deviation is below this share of their mean look alike under a log link.
_LEAST_VARIATION = 0.25
#: Where recent rows weigh more, the weight halves over this share of the time that labels cover.
_HALF_LIFE = 0.15
#: Up to so many values, every method is quick enough on rows that are repeated for each target.
_MOST_REPEATED_VALUES = 300_000

#: What a candidate may be needed for besides predicting: as one of the report's baselines, as the
#: linear member that gives coefficients, or for the text encoder that the user named.
Role: TypeAlias = Literal[
    "independent", "pooled", "boosted", "last_period", "self_trained", "linear", "named_encoder"
]
TextKind: TypeAlias = Literal["words", "characters", "embeddings", "none"]


class Entry(NamedTuple):
    """Parameters with which `auto` tries a method. Those left out are searched.

    Where held-out scores tie within noise, the entry of lowest `rank` wins. Entries that share
    more between tasks, or are simpler, rank lower.
    """

    rank: int
    params: dict[str, Any]


@dataclass(frozen=True)
class DataTraits:
    """The training rows, with their text columns in one form.

    Attributes:
        is_table: the tasks share columns that trees can split, and not just words or counts.
        text: the form of the text columns, or None if there are none.
        has_other_columns: there are features other than text.
        time_span: how long a time the labels cover, or None without a time column.
        is_series: the labels are numbers, of which each task has about one a step of time.
        may_rescale: the job lets each task have its own scale, and its loss has no log link.
        n_targets: how many label columns the tasks are, each with the same rows; else 1.
        requested: the methods that the user listed for `auto`.
    """

    tasks: Tasks
    is_table: bool
    text: TextKind | None = None
    has_other_columns: bool = True
    time_span: float | None = None
    is_series: bool = False
    may_rescale: bool = False
    n_targets: int = 1
    requested: Collection[str] = ()
    effort: Effort = "normal"

    @cached_property
    def n_labelled(self) -> int:
        return int(self.tasks.is_labelled.sum())

    @property
    def is_dated(self) -> bool:
        return self.time_span is not None

    @property
    def has_only_time(self) -> bool:
        return self.is_dated and not self.tasks.n_values

    @property
    def is_bare_series(self) -> bool:
        """Series with no other column, to which a linear model adds nothing over a forecaster."""
        return self.is_series and self.has_only_time and self.tasks.shared

    @property
    def is_wide(self) -> bool:
        """For tasks with the same features: whether those are many, as words are."""
        return self.tasks.X.shape[1] > MAX_FULL_FEATURES

    @property
    def is_costly_to_repeat(self) -> bool:
        """Whether several label columns each repeat rows that are too wide to be worth that."""
        if self.n_targets < 3 or not self.is_table or self.effort == "high" or self.requested:
            return False
        rows, width = self.n_labelled / self.n_targets, self.tasks.X.shape[1]
        return rows < 2 * width and self.n_labelled * width > _MOST_REPEATED_VALUES

    @property
    def can_share(self) -> bool:
        """Whether there are several tasks, with the same features."""
        return self.tasks.shared and len(self.tasks) > 1

    @property
    def can_self_train(self) -> bool:
        """Self-training takes the tasks one by one, which past 5,000 would take minutes."""
        tasks = self.tasks
        return bool(tasks.n_classes) and len(tasks) <= 5000 and self.n_labelled < len(tasks.y)

    @property
    def suits_trees(self) -> bool:
        """With fewer than 60 labels, trees find nothing that a linear model does not."""
        return self.is_table and self.n_labelled >= 60

    @property
    def recent(self) -> dict[str, float]:
        """The parameters that make recent rows weigh more."""
        return {"half_life": float(f"{self.time_span * _HALF_LIFE:.2g}")} if self.time_span else {}

    @cached_property
    def log_labels(self) -> dict[str, bool]:
        """The parameter for the labels' logarithms, where those exist and tasks differ in size."""
        tasks = self.tasks
        is_suited = self.may_rescale and tasks.base_score is None and np.nanmin(tasks.y) >= 0
        return {"log_labels": True} if is_suited and differ_in_size(tasks) else {}

    @cached_property
    def log_link(self) -> dict[str, str]:
        """The parameters for the loss with a log link that suits the labels, if one does."""
        y = self.tasks.y[self.tasks.is_labelled]
        if self.tasks.n_classes or y.min() < 0 or not y.any():
            return {}
        if self.tasks.base_score is None and y.std() < _LEAST_VARIATION * y.mean():
            return {}
        is_whole = (y == np.rint(y)).all()
        if y.min() > 0:
            return {"loss": "poisson" if is_whole and y.min() <= 100 else "gamma"}
        return {"loss": "poisson" if is_whole else "tweedie"}
