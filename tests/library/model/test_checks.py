"""Warnings at training and at prediction, drift, and comparing two models."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jointfit.errors import InputError, UnknownTaskError
from jointfit.training.additions import add_tasks
from jointfit.training.leaks import leak_warnings
from tests.support.tables import shops
from tests.support.training import dataset, related, reloaded, train

ROW = {"price": 1, "visits": 4, "region": "north", "customer": "c1"}


@cache
def shop_model():
    return reloaded(train(shops(), "bayes"))


def changed(tasks, **columns):
    """Each column is a function of the row and its label."""
    return [
        t
        | {
            "X": [
                x | {k: f(x, y) for k, f in columns.items()}
                for x, y in zip(t["X"], t["y"], strict=True)
            ]
        }
        for t in tasks
    ]


def leaks(tasks, problem):
    y, classes = (data := dataset(tasks)).targets(problem)
    return " ".join(leak_warnings(data, y, len(classes)))


@pytest.mark.parametrize(
    "copy",
    [
        lambda _, y: y,
        lambda _, y: round(5 - 1.8 * y, 1),
        lambda _, y: float(np.exp(y)),
        lambda _, y: round(2 * y),
        lambda _, y: -round(2 * y),
        lambda x, y: y if x["visits"] > 1 else None,
    ],
)
def test_a_copy_of_an_amount_is_named_in_any_unit(copy):
    assert "off column 'after' almost" in leaks(changed(shops(), after=copy), "regression")


@pytest.mark.parametrize(
    "copy",
    [
        lambda _, y: f"was {y}",
        lambda _, y: int(y) % 2 + int(y) / 9,
        lambda x, y: x["price"] + 3 * int(y),
    ],
)
def test_a_column_that_gives_the_class_away_is_named(copy):
    assert "off column 'after' almost" in leaks(
        changed(shops(classes=3), after=copy), "classification"
    )


def test_a_strong_predictor_or_a_measure_of_the_tasks_size_is_no_leak():
    rng = np.random.default_rng(0)
    tasks = [t | {"y": [y + 1000 * k for y in t["y"]]} for k, t in enumerate(shops(60, 5))]
    assert not leaks(changed(tasks, last=lambda _, y: y + rng.normal()), "regression")
    assert not leaks(changed(shops(), guess=lambda _, y: y + rng.normal(0, 0.4)), "regression")
    assert not leaks(changed(tasks, band=lambda _, y: round(y, -3)), "regression")
    assert not leaks(shops(classes=2), "classification")
    assert not leaks(related(2, "a", rows=12, width=1000), "classification")


def test_a_job_warns_of_a_leak_and_of_a_missing_code():
    tasks = changed(shops(3), after=lambda _, y: y, visits=lambda x, _: x["visits"] or -9999)
    code, leak = train(tasks, "bayes").info.warnings
    assert "'visits' holds -9999" in code
    assert "`ignore_columns`" in leak


@pytest.mark.parametrize(
    ("cells", "kind", "said"),
    [
        (
            {"visits": -9999},
            "out_of_range",
            "'visits' holds -9,999, far outside its range in training, 0 to 8",
        ),
        ({"price": None}, "new_gap", "column 'price'"),
        ({"region": None}, "new_gap", "column 'region'"),
        ({"customer": "c99"}, "new_category", "'c99'"),
    ],
)
def test_a_row_unlike_the_training_rows_gets_a_warning(cells, kind, said):
    assert not shop_model().answer([ROW, ROW | {"visits": 15}], "shop 1").warnings
    for rows in [ROW | cells], [ROW, ROW | cells]:
        (warning,) = shop_model().answer(rows, "shop 1").warnings
        assert warning.kind == kind
        assert said in warning


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_an_export_keeps_the_columns_that_are_asked_for(form):
    rows = form([ROW | {"id": "007"}, ROW | {"id": "1.50"}])
    for ask in shop_model().answer, shop_model().explain:
        assert ask(rows, "shop 1", keep_columns=["id"]).kept == {"id": ["007", "1.50"]}
        with pytest.raises(InputError, match="'key', which the rows do not have"):
            ask(rows, "shop 1", keep_columns=["key"])


def test_sparse_rows_times_and_each_tasks_own_columns_are_checked():
    tasks = [task | {"time": np.arange(18)} for task in related(width=(6, 5, 7))]
    model, X = reloaded(train(tasks, "independent", params={"ridge": 1})), tasks[1]["X"]
    assert not model.answer(X, "b", time=30).warnings
    assert "'0' holds" in model.answer(sparse.csr_array(X * 99), "b", time=30).warnings[0]
    assert "'time' holds 2,024" in model.answer(X, "b", time=2024).warnings[0]


def test_gaps_and_ranges_that_training_or_an_added_task_had_are_usual():
    tasks = changed(
        shops(1),
        price=lambda x, _: x["price"] if x["visits"] > 2 else None,
        visits=lambda x, _: 99 * x["visits"],
    )
    larger = add_tasks(shop_model(), dataset([tasks[0] | {"name": "new"}]))
    assert not larger.answer([ROW | {"price": None, "visits": 700}], "new").warnings


def test_a_text_with_no_known_word_gets_a_warning():
    X = [{"note": f"parcel {k} came {'late' if k % 2 else 'early'}"} for k in range(20)]
    tasks = [{"name": "a", "X": X, "y": [k % 2 == 1 for k in range(20)]}]
    model = train(tasks, "pooled", params={"ridge": 1}, options={"text_columns": ["note"]})
    (warning,) = model.answer([X[0], {"note": "paquete tarde"}], "a").warnings
    assert warning.kind == "no_known_word"
    assert "'paquete tarde'" in warning


def test_drift_names_the_columns_that_moved():
    assert not any(own.drifted for own in shop_model().evaluate(dataset(shops(seed=1))).drift)
    moved = changed(shops(seed=1), price=lambda x, _: x["price"] + 1, customer=lambda x, _: "c1")
    drift = {own.column: own for own in shop_model().evaluate(dataset(moved)).drift}
    assert [name for name in drift if drift[name].drifted] == ["customer", "price"]
    assert drift["price"].distance == pytest.approx(0.5, abs=0.07)
    assert drift["price"].outside == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("classes", [0, 2])
def test_versus_gives_the_paired_gain(classes):
    tasks, new = shops(classes=classes), dataset(shops(classes=classes, seed=1))
    trees = train(tasks, "boost", params={"n_trees": 80, "n_leaves": 6, "levels": "hidden"})
    linear = train(tasks, "pooled", params={"ridge": 1})
    found, other = trees.evaluate(new, linear), linear.evaluate(new, trees)
    gain, metric = found.versus, "log_loss" if classes else "rmse"
    assert gain.gain == pytest.approx(other.overall[metric] - found.overall[metric])
    assert [gain.score, gain.other_score] == [found.overall[metric], other.overall[metric]]
    assert (gain.verdict, other.versus.verdict, gain.metric) == ("better", "worse", metric)
    assert gain.summary.startswith("On 300 rows this model beats the other, with a gain of")
    assert [task.name for task in gain.tasks] == list(new.task_names)
    assert trees.evaluate(new, trees).versus.verdict == "unclear"


def test_rows_of_unseen_tasks_are_left_out_or_answered_from_the_common_part():
    model, new, older = shop_model(), dataset(shops(13, seed=1)), train(shops(10), "bayes")
    found = model.evaluate(new, older)
    assert (len(found.tasks), found.versus.n) == (12, 250)
    assert "The model lacks task 'shop 12', so 25 rows" in found.warnings[0]
    assert "`versus` lacks tasks 'shop 10' and 'shop 11'" in found.warnings[1]
    shared = model.evaluate(new, older, unknown_task="shared")
    assert (len(shared.tasks), shared.versus.n, shared.warnings) == (13, 325, [])
    with pytest.raises(UnknownTaskError):
        model.evaluate(dataset(shops(13)[12:]))
    with pytest.raises(InputError, match="cannot be compared"):
        model.evaluate(new, train(shops(classes=2), "pooled", params={"ridge": 1}))


def range_alerts(training, values):
    task = {"name": "a", "X": [{"rate": x} for x in training], "y": np.sin(range(len(training)))}
    model = train([task], "pooled", params={"ridge": 1}, report=False)
    return reloaded(model).answer([{"rate": x} for x in values], "a").warnings


RATES, NORMAL = np.linspace(5.3, 29, 200), np.random.default_rng(0).normal(size=500)


@pytest.mark.parametrize(
    ("training", "values", "said"),
    [
        (RATES, [0.05, 0.29], "0.05"),
        (RATES, [0.12], "holds 0.12"),
        (RATES, [30, 31, None, 33], "All 3 values of column 'rate' lie outside"),
        (RATES - 5, [-1, -2], "All 2 values"),
        (NORMAL, [0, 9], "holds 9"),
        ([*NORMAL, 1e6], [0, 500], "500, far from nearly all values"),
    ],
)
def test_a_shifted_batch_or_a_far_value_is_warned_of(training, values, said):
    alerts = [a for a in range_alerts(training, values) if a.kind == "out_of_range"]
    assert [said in alert for alert in alerts] == [True]


@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential", "lognormal", "poisson"])
def test_rows_like_those_of_training_are_not_warned_of(draw):
    values = getattr(np.random.default_rng(0), draw)(size=1000).tolist()
    assert range_alerts(values[:500], values[500:]) == []
