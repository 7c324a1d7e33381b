"""From a request's parameters, with their lists and gaps, to families of complete candidates."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, TypeVar

from pydantic import ValidationError

from jointfit.errors import InputError
from jointfit.methods.base import BaseParams, Method, Params
from jointfit.methods.recipe import Recipe
from jointfit.selection.plan import CandidatePath
from jointfit.selection.training_data import TrainingData

MAX_LISTED = 500

P = TypeVar("P", bound=BaseParams)


def expand(name: str, schema: type[P], given: Mapping[str, Any]) -> list[P]:
    """Every combination of the user's values and lists for the method `name`, validated."""
    lists = []
    for field, value in given.items():
        if field not in schema.model_fields:
            known = ", ".join(f"`{each}`" for each in schema.model_fields)
            raise InputError(
                f"`{name}` has no parameter {field!r}. It takes {known}.", code="unknown_parameter"
            )
        lists.append(value if isinstance(value, list) and field not in schema.listlike else [value])
        if not lists[-1]:
            raise InputError(
                f"The list for parameter `{field}` is empty. Give it values, or leave it out.",
                code="invalid_parameter",
            )
    if (count := prod(map(len, lists))) > MAX_LISTED:
        raise InputError(
            f"The lists in `params` make {count:,} combinations, and at most {MAX_LISTED} are "
            "searched. Shorten them.",
            code="invalid_parameter",
        )
    try:
        return [schema(**dict(zip(given, row, strict=True))) for row in product(*lists)]
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(str(part) for part in first["loc"][: 3 if schema.listlike else 1])
        place = f"Parameter `{path}`" if path else "The parameters"
        raise InputError(
            f"{place} of `{name}`: {first['msg']}.", code="invalid_parameter"
        ) from None


def families_of(
    method: Method[Any], given: Sequence[Params], data: TrainingData
) -> list[CandidatePath]:
    """The method's candidates for each of `given`, in one family for each path."""
    paths: dict[object, list[dict[str, Any]]] = {}
    growing = method.warm_start_param
    for params in given:
        recipe = Recipe.of(method, params)
        for candidate in method.candidates(data.preview(recipe), params):
            values = candidate.model_dump()
            others = growing and candidate.model_dump_json(exclude={growing})
            if values not in (path := paths.setdefault((recipe, others), [])):
                path.append(values)
    if growing is not None:
        for path in paths.values():
            path.sort(key=lambda values: values[growing])
    return [CandidatePath(method=method.name, candidates=path) for path in paths.values()]
