"""What a search will try, as JSON that any worker can act on."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from pydantic import BaseModel, ValidationError

from jointfit.errors import InputError
from jointfit.methods import METHODS
from jointfit.methods.base import Method, Params
from jointfit.training.recipe import Recipe

MAX_LISTED = 500


class Family(BaseModel):
    """Candidates of one method that are fitted as one warm-started path.

    Attributes:
        rank: where held-out scores tie within noise, the family of lowest rank is chosen. None
            for a baseline that is only there for the report.
        baseline: whether the report compares the model with this family's best.
    """

    method: str
    candidates: list[dict[str, Any]]
    rank: int | None = 0
    baseline: bool = False

    def params(self) -> list[Params]:
        return [METHODS[self.method].params(**candidate) for candidate in self.candidates]

    @property
    def self_trains(self) -> bool:
        return self.recipe.self_training

    @property
    def is_nonlinear(self) -> bool:
        return self.recipe.nonlinear_features > 0

    @property
    def recipe(self) -> Recipe:
        method = METHODS[self.method]
        return Recipe.of(method, method.params(**self.candidates[0]))


class Plan(BaseModel):
    """A trial is one fold of all the families with one recipe or, if `large`, of just one.

    Attributes:
        small: the search is too quick to be worth spreading over workers.
        large: finer trials keep more workers busy. Families that share work stay together.
    """

    families: list[Family]
    folds: list[int]
    report: bool = False
    small: bool = True
    large: bool = False

    def trials(self) -> list[tuple[int, list[int]]]:
        """Each trial's fold, and the numbers of its families."""
        groups: dict[object, list[int]] = {}
        for number, family in enumerate(self.families):
            alone = self.large and family.recipe.is_plain
            groups.setdefault(number if alone else family.recipe, []).append(number)
        return [(fold, group) for group in groups.values() for fold in self.folds]

    @property
    def n_trials(self) -> int:
        return len(self.trials())


def expand(method: Method[Any], given: Mapping[str, Any]) -> list[Params]:
    """Every combination of the user's values and lists, validated."""
    fields = method.params.model_fields
    for name, value in given.items():
        if name not in fields:
            known = ", ".join(f"`{field}`" for field in fields)
            raise InputError(
                f"`{method.name}` has no parameter {name!r}. It takes {known}.",
                code="unknown_parameter",
            )
        if value == [] and name not in method.params.listlike:
            raise InputError(
                f"The list for parameter `{name}` is empty. Give it values, or leave it out.",
                code="invalid_parameter",
            )
    lists: Sequence[list[Any]] = [
        v if isinstance(v, list) and name not in method.params.listlike else [v]
        for name, v in given.items()
    ]
    if (count := prod(map(len, lists))) > MAX_LISTED:
        raise InputError(
            f"The lists in `params` make {count:,} combinations, and at most {MAX_LISTED} are "
            "searched. Shorten them.",
            code="invalid_parameter",
        )
    try:
        return [method.params(**dict(zip(given, row, strict=True))) for row in product(*lists)]
    except ValidationError as error:
        first = error.errors()[0]
        place = f"Parameter `{first['loc'][0]}`" if first["loc"] else "The parameters"
        raise InputError(
            f"{place} of `{method.name}`: {first['msg']}.", code="invalid_parameter"
        ) from None
