"""Percentages, and columns of any size."""

import numpy as np
import pandas as pd
import pytest

from jointfit.errors import InputError
from tests.support.files import (
    EXACT,
    as_csv,
    fit,
    flats,
    of_first_release,
    warned,
)

DISCOUNTS = "discount,y\n" + "".join(f"{k}%,{50.5 + k}\n" for k in (27, 15, 8, 37, 10))


def test_a_bare_number_among_percentages(read, answer):
    model = fit(read(DISCOUNTS), **EXACT)
    assert answer(model, "discount\n20%\n").predictions == pytest.approx([70.5])
    fraction = model.answer([{"discount": 0.2}], "data")
    assert fraction.predictions == pytest.approx([70.5])
    assert warned(fraction, "0.2 has no % sign", "means 20%")
    for bare in (
        lambda: answer(model, "discount\n20\n"),
        lambda: model.predict([{"discount": 20}], "data"),
        lambda: model.predict(pd.DataFrame({"discount": [20]}), "data"),
        lambda: model.predict([[20]], "data"),
        lambda: model.evaluate(read("discount,y\n20,70.5\n")),
        lambda: read({"a.csv": "discount,y\n20,70.5\n", "b.csv": DISCOUNTS}),
    ):
        with pytest.raises(InputError, match=r"'discount'.*means 2,000%"):
            bare()
    assert model.evaluate(read(DISCOUNTS)).overall["rmse"] < 1e-3
    for lenient in (read(DISCOUNTS + "150%,200.5\n"), of_first_release(read(DISCOUNTS))):
        assert warned(answer(fit(lenient), "discount\n20\n"), "means 2,000%")


def test_a_percentage_for_a_model_of_bare_numbers(read, answer):
    model = fit(read(DISCOUNTS.replace("%", "")))
    assert warned(answer(model, "discount\n20%\n"), "'20%' was read as 0.2")


NUMBERS = flats()[["task", "price", "rooms", "y"]].eval("y = y + price / 100")


@pytest.mark.parametrize(
    ("column", "unit"), [("price", 1e-300), ("price", 1e140), ("y", 1e-29), ("y", 1e27)]
)
@pytest.mark.parametrize("method", ["bayes", "pooled"])
def test_the_unit_of_a_column_does_not_matter(read, answer, column, unit, method):
    def predicted(table):
        model = fit(read(as_csv(table)), method, params={})
        return np.array(answer(model, as_csv(table)).predictions)

    found = predicted(NUMBERS.assign(**{column: NUMBERS[column] * unit}))
    assert found / (unit if column == "y" else 1) == pytest.approx(predicted(NUMBERS), rel=1e-3)


@pytest.mark.parametrize(
    ("column", "unit"), [("y", 1e-160), ("y", 1e160), ("price", -1e200), ("price", 1e-315)]
)
def test_a_scale_that_cannot_be_computed_with_is_refused_by_name(read, column, unit):
    with pytest.raises(InputError, match=f"'{column}'.*to compute with"):
        read(as_csv(NUMBERS.assign(**{column: NUMBERS[column] * unit})))


def test_trees_see_a_column_of_tiny_numbers(read):
    table = flats(60)[["price", "y"]].eval("y = y + price / 100")
    tiny = table.assign(price=table.price * 1e-300)
    found, expected = (
        fit(read(as_csv(own)), "boost", params={}).predict(own) for own in (tiny, table)
    )
    assert np.corrcoef(expected, table.price)[0, 1] > 0.9
    assert found == pytest.approx(expected)
