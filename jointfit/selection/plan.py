"""What a search will try, as JSON that any worker can act on."""

from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ValidationError

from jointfit.errors import FormatError, InputError
from jointfit.methods import METHODS
from jointfit.methods.auto import Role
from jointfit.methods.base import Params
from jointfit.methods.recipe import Recipe
from jointfit.targets.losses import Loss, loss_named

#: A family's number, and a candidate's number within it.
CandidateId: TypeAlias = tuple[int, int]


class CandidatePath(BaseModel):
    """Candidates of one method that are fitted as one warm-started path.

    Attributes:
        rank: where held-out scores tie within noise, the family of lowest rank is preferred. None
            for one that is only there for its `roles`.
        member: which of the members that the user listed it is a candidate for.
    """

    method: str
    candidates: list[dict[str, Any]]
    rank: int | None = 0
    roles: list[Role] = []
    member: int = 0

    def params(self, k: int) -> Params:
        return METHODS[self.method].params(**self.candidates[k])

    def loss(self, k: int, n_classes: int) -> Loss:
        """Methods with no choice of loss give scores like those of the squared one."""
        return loss_named(self.candidates[k].get("loss", "squared"), n_classes)

    @property
    def recipe(self) -> Recipe:
        return Recipe.of(METHODS[self.method], self.params(0))

    @property
    def is_linear(self) -> bool:
        bends = any(map(self.candidates[0].get, ("nonlinear_features", "log_labels")))
        return METHODS[self.method].linear and not bends

    @property
    def grows(self) -> bool:
        """Whether each candidate goes on from the last, so that the path can be cut short."""
        return METHODS[self.method].warm_start_param is not None and len(self.candidates) > 1


class Failure(BaseModel):
    """Why some candidates of a method could not be fitted."""

    method: str
    message: str
    code: str

    @classmethod
    def of(cls, method: str, error: InputError) -> Self:
        return cls(method=method, message=str(error), code=error.code)

    @property
    def warning(self) -> str:
        return f"Candidates of `{self.method}` were left out. {self.message}"


class Trial(BaseModel):
    """Some candidates of families with one recipe, by family, on one fold or on two in step.

    With no folds, it is one member of the model, to be fitted to all rows. `share` is about its
    part of the whole job's work, and `part` its place in `Plan.parts`.
    """

    folds: list[int]
    candidates: dict[int, list[int]]
    share: float = 0.0
    part: int = 0


class Plan(BaseModel):
    """The trials so far. A plan with none fits its one family's middle candidate.

    Attributes:
        small: the search is too quick to be worth spreading over workers.
        racing: these trials cover the first folds, and decide what the other folds try.
        kept: after a race, the candidates that each half of the held-out rows left in it.
        failures: of the methods that could not propose their candidates.
        parts: for several label columns, the plans whose trials these are.
    """

    version: Literal[3]
    families: list[CandidatePath]
    trials: list[Trial] = []
    report: bool = False
    small: bool = True
    racing: bool = False
    kept: tuple[list[CandidateId], list[CandidateId]] | None = None
    failures: list[Failure] = []
    parts: list["Plan"] = []

    def with_parts(self, parts: list["Plan"]) -> "Plan":
        """With the trials that these plans of its parts add, after those that it has."""
        done = [part.n_trials for part in self.parts] or [0] * len(parts)
        new = [
            trial.model_copy(update={"part": k, "share": trial.share / len(parts)})
            for k, part in enumerate(parts)
            for trial in part.trials[done[k] :]
        ]
        small = all(part.small for part in parts)
        return self.model_copy(update={"parts": parts, "trials": self.trials + new, "small": small})

    @property
    def n_trials(self) -> int:
        return len(self.trials)

    @property
    def shares(self) -> list[float]:
        return [trial.share for trial in self.trials]

    def dump(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def parse(cls, text: bytes) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise FormatError("This search was planned by another release.") from error
