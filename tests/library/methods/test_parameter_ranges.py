"""Every number that a method takes either works or is refused, however large or small."""

import numpy as np
import pytest

from jointfit.errors import InputError
from jointfit.methods import METHODS
from jointfit.validation import LARGEST_PARAMETER, SMALLEST_PARAMETER
from tests.support.training import outputs, related, train


def fields_of(method, kind):
    schemas = method.params.model_json_schema()["properties"]
    return [
        name
        for name, schema in schemas.items()
        if any(option.get("type") == kind for option in schema.get("anyOf", [schema]))
    ]


def tasks_for(method):
    tasks = related(0 if "regression" in method.problems else 2, rows=10, width=4, unlabelled=2)
    return [task | {"fold": [i % 2 for i in range(12)]} for task in tasks]


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_a_number_past_the_range_is_refused(method):
    wrong = [(name, value) for name in fields_of(method, "number") for value in (1e308, 5e-324)]
    wrong = [pair for pair in wrong if pair != ("tol", 5e-324)]
    for name, value in wrong + [(name, 10**30) for name in fields_of(method, "integer")]:
        with pytest.raises(InputError, match=f"`{name}`"):
            train(tasks_for(method), method.name, params={name: value})


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_the_ends_of_the_range_give_finite_answers_or_are_refused(method):
    tasks, numbers = tasks_for(method), fields_of(method, "number")
    params = {"max_iter": 30} if "max_iter" in method.params.model_fields else {}
    params = train(tasks, method.name, params=params, report=False).info.params
    for name in numbers:
        for value in (SMALLEST_PARAMETER, LARGEST_PARAMETER):
            try:
                model = train(tasks, method.name, params=params | {name: value}, report=False)
            except InputError:
                continue
            assert np.isfinite(outputs(model, tasks[0]["X"], "a")).all(), (name, value)
