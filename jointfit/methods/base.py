"""The contract between a method and everything that searches, stores or serves it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar, get_args

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import Tasks
from jointfit.errors import InputError, JointfitError
from jointfit.features.encoder import Encoding
from jointfit.heads.base import Head, Space
from jointfit.methods.auto import DataTraits, Entry, Role, TextKind
from jointfit.targets.losses import Loss, loss_name
from jointfit.transforms.base import Step
from jointfit.transforms.label_scale import LogLabels, ScoreCeiling, TaskScale
from jointfit.transforms.recency import Recency
from jointfit.transforms.time_features import TimeFeatures, TimeUse
from jointfit.types import Array, Floats, Problem, Progress, no_progress
from jointfit.validation import Checked, check_range


class BaseParams(Checked):
    """What a job's `params` may hold."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    #: Fields whose one value is a list, which is therefore no list of values to search.
    listlike: ClassVar[tuple[str, ...]] = ()

    @field_validator("*")
    @classmethod
    def _within_range(cls, value: Any, info: ValidationInfo) -> Any:
        # A tiny `tol` just means not to stop early.
        if info.field_name != "tol" or (value or 0) > 1:
            check_range(value)
        return value


class QuantileParams(BaseParams):
    """For whatever has a `loss` that may be `quantile`."""

    quantile: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="With `loss: quantile`, the quantile to predict: by default 0.5, the median.",
        exclude_if=lambda value: value is None,
    )

    @model_validator(mode="after")
    def _needs_its_loss(self) -> Self:
        if self.quantile is not None and getattr(self, "loss", None) != "quantile":
            raise ValueError("`quantile` is only for `loss: quantile`")
        return self


class Params(BaseParams):
    """A method's parameters. A field that is `None` and listed in `Method.searched` is searched."""

    text_features: str | None = Field(
        None,
        description="What text columns become: `words`, `characters`, `none`, or the embeddings of "
        "the text encoder of this name. By default words and the stored encoders are searched.",
        exclude_if=lambda value: value is None,
    )
    image_features: str | None = Field(
        None,
        description="What image columns become: the embeddings of the image encoder of this name, "
        "or `none`. By default the stored encoders are searched.",
        exclude_if=lambda value: value is None,
    )
    text_weight: float = Field(
        1.0,
        ge=1e-3,
        le=1e3,
        description="The length of a text's or image's features, where a number's deviation is 1.",
        exclude_if=lambda value: value == 1,
    )
    log_labels: bool = Field(
        False,
        description="Fit the logarithm of labels that are not negative, and of skewed columns. "
        "The prediction is then about the median, in the label's own units.",
        exclude_if=lambda value: not value,
    )
    half_life: float | None = Field(
        None,
        gt=0,
        description="With a time column: a row's weight halves for so many days before its task's "
        "last, or so many units of a time that is a plain number.",
        exclude_if=lambda value: value is None,
    )
    time_features: bool = Field(
        True,
        description="With a time column: add its trend, cycles, recent level and usual season to "
        "the other columns.",
        exclude_if=bool,
    )


class SelfTraining(Params):
    """For a method that reads its labels from `Tasks.class_shares`."""

    self_training: bool = Field(
        False, description="Give the unlabelled rows soft labels first, and learn from them too."
    )


class NonlinearFeatures(Params):
    """For a method that can take more columns than the data has."""

    nonlinear_features: int = Field(
        0, ge=0, le=4096, description="Add this many shared Nyström features of an RBF kernel."
    )


@dataclass(frozen=True)
class FitContext:
    """How one fit runs.

    Attributes:
        screening: the fit only has to rank candidates on held-out rows. It may stop at a loose
            tolerance, and only its head is used.
        names: for `Method.extend`, the tasks that the fit already has.
    """

    seed: int = 0
    progress: Progress = no_progress
    screening: bool = False
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fit:
    """What a method learned.

    Attributes:
        head: scores rows.
        space: maps rows into the shared space, if the method has one.
        state: further arrays that `Method.extend` needs; they are stored with the model. One
            whose name starts with `task_` has a row for each task.
        findings: JSON for the report, in task names. Under a key that ends in `_features`, a
            list of encoded column numbers (or such a list for each task name) is shown by name.
        loss: says what the scores mean: their link, and their calibration.
    """

    head: Head
    space: Space | None = None
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    state: dict[str, Array] = field(default_factory=dict)
    findings: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    loss: Loss = field(kw_only=True)


P = TypeVar("P", bound=Params)


class Method(ABC, Generic[P]):
    """One way to fit tasks. Subclass this in a module of its own, and `register` an instance."""

    name: ClassVar[str]
    summary: ClassVar[str]
    params: type[P]
    #: Parameters that cross-validation chooses when the user leaves them out.
    searched: ClassVar[tuple[str, ...]] = ()
    problems: ClassVar[tuple[Problem, ...]] = ("regression", "classification")
    #: Whether it takes tasks whose columns do not correspond.
    per_task: ClassVar[bool] = False
    #: Whether it needs features without negative values.
    nonnegative: ClassVar[bool] = False
    #: Whether its models have a shared space, and so a `transform`.
    has_space: ClassVar[bool] = False
    #: Whether a task learns anything from the other tasks' rows.
    shares: ClassVar[bool] = True
    #: Whether its scores are linear in the features that it is given.
    linear: ClassVar[bool] = True
    #: Whether its models predict nothing below zero where no label was negative.
    floors: ClassVar[bool] = False
    #: A parameter, such as a number of rounds, whose larger values go on from the smaller ones.
    warm_start_param: ClassVar[str | None] = None
    #: Whether it honours `Tasks.weights`.
    takes_weights: ClassVar[bool] = False
    #: Whether it looks at any column but the time.
    uses_features: ClassVar[bool] = True
    #: Whether it can answer for a task that has no labels.
    fits_unlabelled_tasks: ClassVar[bool] = True
    #: Whether it stays quick where many tasks have the same wide rows, as label columns do.
    suits_repeated_rows: ClassVar[bool] = False
    #: About how long its search takes, where that of a linear model takes 1.
    cost: ClassVar[float] = 1.0
    #: The forms of text on which `auto` tries it, unless the user lists it.
    auto_text: ClassVar[tuple[TextKind, ...]] = ("words",)

    def auto_entries(self, data: DataTraits) -> Iterable[Entry]:
        """How `auto` is to try it on this data. By default it does only if the user lists it."""
        return ()

    def baselines(self, data: DataTraits) -> dict[Role, dict[str, Any]]:
        """The roles that it fills on this data, such as a report's baseline, with parameters."""
        return {}

    def encoding(self, params: P) -> Encoding:
        """The form in which it wants its features."""
        return Encoding(self.nonnegative, logarithms=params.log_labels)

    def transforms(self, params: P) -> list[Step]:
        """The transforms that its rows go through, in order. Extend the list to add one."""
        steps, time_use = list[Step](), self.time_use(params)
        if self.uses_features:
            steps = [Step(LogLabels) if params.log_labels else Step(TaskScale, time_use.log)]
            steps += [Step(ScoreCeiling)] if time_use.log else []
        steps += [Step(TimeFeatures, time_use)] if params.time_features else []
        return steps + ([Step(Recency, params.half_life)] if params.half_life else [])

    def time_use(self, params: P) -> TimeUse:
        """What it wants of a time column."""
        name, encoding = getattr(params, "loss", None), self.encoding(params)
        return TimeUse(
            history="shared" if self.shares else "separate",
            log=any(loss.name == name and loss.link == "log" for loss in Loss.listed),
            raw=encoding.raw,
            nonnegative=encoding.nonnegative,
        )

    def check(self, params: P, problem: Problem, names: Sequence[str], narrowest: int) -> None:
        """Raise `InputError` for parameters that cannot work, before any rows are loaded.

        `narrowest` is an upper bound on the encoded width of the narrowest task.
        """
        loss_name(getattr(params, "loss", None), problem)

    def absent(self, params: P) -> list[str]:
        """The parameters that `params` leaves to the search."""
        return [name for name in self.searched if getattr(params, name) is None]

    def candidates(self, tasks: Tasks, params: P) -> list[P]:
        """Fill in the absent parameters in each way worth trying, in a good warm-start order.

        The middle candidate is the default where there is nothing to cross-validate on.
        """
        return [params]

    def for_more_rows(self, params: P, factor: float) -> P:
        """`params`, which were chosen on a sample, for `factor` times as many rows."""
        return params

    def takes_loss(self, name: str) -> bool:
        field = self.params.model_fields.get("loss")
        return field is not None and name in get_args(get_args(field.annotation)[0])

    @abstractmethod
    def path(self, tasks: Tasks, candidates: Sequence[P], context: FitContext) -> Iterator[Fit]:
        """Fit each complete candidate in turn, reusing whatever work they have in common."""

    def fit(self, tasks: Tasks, params: P, context: FitContext) -> Fit:
        return next(self.path(tasks, [params], context))

    def extend(self, fit: Fit, params: P, new: Tasks, context: FitContext) -> Fit:
        """Append the tasks `new` to `fit`, whose shared part and earlier tasks stay as they are.

        `new` numbers classes as the model does. A method that does not override this cannot
        add tasks.
        """
        raise NotImplementedError

    def covering(self, params: P, names: Sequence[str]) -> P:
        """A model's `params` once it has grown to the tasks `names`, for one that lists them."""
        return params

    def standard_errors(self, fit: Fit, task: int) -> tuple[Floats, Floats] | None:
        """Of a task's weights and of the common ones, if it has them: (1 + features, outputs).

        The first row is for the score at `Tasks.origin`.
        """
        return None

    @property
    def extendable(self) -> bool:
        return type(self).extend is not Method.extend

    def memory(self, tasks: Tasks, params: P) -> int:
        """Bytes that a fit needs at the least, beyond the data: here, its weights."""
        widths = [X.shape[1] for X in tasks.blocks]
        return 8 * tasks.n_outputs * sum(widths) * (len(tasks) if tasks.shared else 1)


@contextmanager
def clear_errors(method: str) -> Iterator[None]:
    """Turn whatever a fit raises into an `InputError`, which a search takes as one lost candidate.

    A lack of memory is left to the worker, which owns the limit.
    """
    try:
        yield
    except (JointfitError, MemoryError):
        raise
    except Exception as error:
        logging.getLogger("jointfit.fits").info("A fit of %s failed.", method, exc_info=True)
        raise InputError(
            f"`{method}` could not fit this data ({type(error).__name__}: {error}). Look for "
            "extreme values in the data and the parameters, or use another method.",
            code="fit_failed",
        ) from error


def overflow() -> InputError:
    return InputError("The fit overflowed. Rescale the numbers, or use `preprocess: auto`.")
