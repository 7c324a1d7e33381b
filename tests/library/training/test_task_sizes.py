"""No small task pays for a large one."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jointfit.api_types import TrainSpec
from jointfit.errors import InputError
from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.schema.read import read_files, read_frame
from jointfit.selection.portfolio import Portfolio
from jointfit.training.additions import add_tasks
from jointfit.training.job import Training
from jointfit.training.updates import update
from tests.support.needs import need_data
from tests.support.training import assert_adds_up, reloaded

pytestmark = pytest.mark.filterwarnings("ignore::jointfit.JointfitWarning")
FEATURES = ["a", "b", "c"]


def firms(sizes, *, signed=False, dated=False, n_labels=30, variety=0.2):
    """Training and test rows of tasks that are alike, but for their `sizes`."""
    rng, parts = np.random.default_rng(0), []
    n = n_labels + (24 if dated else 200)
    for t, size in enumerate(sizes):
        X = rng.normal(size=(n, 3))
        signal = X @ (np.array([1, -0.6, 0.3]) + variety * rng.normal(size=3)) + rng.normal(
            0, 0.6, n
        )
        part = pd.DataFrame(X, columns=FEATURES)
        part["task"], part["y"] = f"t{t}", size * (signal if signed else np.exp(0.2 * signal))
        if dated:
            part["day"] = pd.date_range("2020-01-01", periods=n, freq="MS")
        parts.append(part)
    return (pd.concat([part[rows] for part in parts]) for rows in np.s_[:n_labels, n_labels:])


def read(table):
    return read_frame(table, ReadOptions(problem="regression"))


def fit(table, **fields):
    return reloaded(Training(read(table), TrainSpec(**fields)).run())


def errors(model, test):
    squares = (model.predict(test.drop(columns="y")) - test.y) ** 2
    return squares.groupby(test.task, sort=False).mean() ** 0.5


@cache
def spanning(signed, dated):
    train, test = firms(np.logspace(0, 6, 12), signed=signed, dated=dated)
    return fit(train), train, test


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("signed", [False, True])
def test_no_task_does_much_worse_than_alone(signed, dated):
    model, train, test = spanning(signed, dated)
    ratios = errors(model, test) / errors(fit(train, method="independent"), test)
    assert ratios.max() < 1.3
    assert ratios.mean() < 1
    assert model.report.metric == "relative_rmse"
    assert model.report.model.overall["rmse"] > 1000


@pytest.mark.parametrize("signed", [False, True])
def test_intervals_and_explanations_are_in_each_tasks_units(signed):
    model, _, test = spanning(signed, False)
    answer = model.answer(test.drop(columns="y"), interval=0.9)
    covered = test.y.between(np.array(answer.lower), np.array(answer.upper))
    by_task = covered.groupby(test.task, sort=False).mean()
    assert 0.84 < by_task[:3].mean() < 0.97
    assert 0.84 < by_task[-3:].mean() < 0.97
    for task in "t0", "t11":
        assert_adds_up(model, test[FEATURES][:5], task)


@pytest.mark.parametrize("method", ["bayes", "pooled", "mtfl", "boost"])
def test_a_named_method_shares_on_the_tasks_own_scales(method):
    sizes = np.logspace(0, 6, 6)
    train, test = firms(sizes, signed=True)
    model = fit(train, method=method, report=False)
    assert (errors(model, test) < sizes).all()  # The noise is 0.6, and the labels' spread 1.4.
    if method != "boost":
        found = model.coefficients("t5").outputs[0]
        by_hand = found.intercept + test[FEATURES] @ pd.Series(found.weights)
        assert_allclose(by_hand, model.predict(test[FEATURES], "t5"), rtol=1e-7)


def test_the_label_scale_can_be_set_and_is_kept_by_an_update():
    train, test = firms([1, 1e4], signed=True)
    shared = fit(train, method="pooled", label_scale="shared")
    assert shared.report.metric == "rmse"
    assert errors(shared, test)["t0"] > 1000
    assert errors(update(shared, [read(train)], read(test[::50])).model, test)["t0"] > 1000
    train, test = firms([1, 1, 2, 2], signed=True, n_labels=100)
    usual, each = (fit(train, method="pooled", label_scale=s) for s in ("auto", "per_task"))
    assert errors(each, test)["t0"] < 0.85 * errors(usual, test)["t0"]


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("how", ["train", "update", "add"])
def test_a_large_new_task_with_one_row_is_answered_and_harms_no_other(how, dated):
    train, test = firms([*np.linspace(50, 100, 8), 7500], dated=dated)
    old, new = train[train.task != "t8"], train[-1:]
    before = fitted_shops(dated)
    if how == "train":
        model = fit(pd.concat([old, new]))
    elif how == "update":
        model = update(before, [read(old)], read(new)).model
    else:
        model = add_tasks(before, read(new))
    found = errors(model, test)
    assert found.pop("t8") < 0.6 * 7500
    answer = model.answer(test[-6:].drop(columns="y"), interval=0.9)
    assert test.y[-6:].between(np.array(answer.lower), np.array(answer.upper)).mean() > 0.6
    assert found.mean() < 1.1 * errors(before, test[test.task != "t8"]).mean()


@cache
def fitted_shops(dated):
    return fit(next(firms(np.linspace(50, 100, 8), dated=dated)))


def test_a_wild_label_or_value_moves_nothing_and_is_named_by_its_line(tmp_path):
    train, test = firms([20] * 6)
    clean = errors(fit(train), test)
    train.iloc[40, train.columns.get_loc("y")] = 1e9
    train.iloc[100, train.columns.get_loc("b")] = -1e7
    train.to_csv(path := tmp_path / "shops.csv", index=False)
    model = Training(
        read_files([Source(path.name, path)], ReadOptions(), Limits()), TrainSpec()
    ).run()
    assert (errors(model, test) < 1.1 * clean).all()
    label, value = (text for text in model.info.warnings if "far from all others" in text)
    assert "line 42" in label
    assert "line 102" in value
    test[:3].assign(y=test.y[:3].mask([False, True, False], -3e8)).to_csv(path, index=False)
    newer = read_files([Source(path.name, path)], ReadOptions(problem="regression"), Limits())
    updated = update(model, [read(train)], newer).model
    assert (errors(updated, test) < 1.1 * clean).all()
    assert "shops.csv, line 3, column 'y' (-3e+08)" in " ".join(updated.info.warnings)


def test_a_log_link_levels_off_on_a_far_row():
    train, _ = firms([100] * 4)
    far = pd.DataFrame({"a": [10, 1500], "b": 0, "c": 0})
    for params in {"loss": "gamma"}, {"log_labels": True}:
        near, distant = fit(train, method="bayes", params=params).predict(far, "t0")
        assert 150 < near <= distant < 2 * train.y.max()


def test_log_labels_are_refused_where_they_mean_nothing():
    train, _ = firms([1, 1], signed=True)
    with pytest.raises(InputError, match="negative, so it has no logarithm"):
        fit(train, method="pooled", params={"log_labels": True})


def contrary():
    """Tasks that follow one rule, but for the first, which follows the opposite."""
    for table in firms([1] * 40, signed=True, n_labels=15, variety=0):
        table.loc[table.task == "t0", "y"] *= -1
        yield table


def test_a_task_that_sharing_hurts_leans_on_its_own_model():
    train, test = contrary()
    model = fit(train, params={"methods": ["pooled", "independent"]})
    alone = errors(fit(train, method="independent"), test)
    assert errors(model, test)["t0"] < 1.05 * alone["t0"]
    own = [member.method for member in model.blend.members].index("independent")
    assert model.blend.task_weights[0, own] > 0.9 > model.blend.task_weights[1:, own].mean()
    assert_adds_up(model, test[FEATURES][::100], test.task[::100].tolist())
    newer = test[::100].replace({"task": {"t1": "new"}})
    updated = update(model, [read(train)], read(newer)).model
    for later in updated, add_tasks(model, read(newer[2:4])):
        assert errors(later, test)["t0"] < 1.05 * alone["t0"]


def test_the_report_leads_with_the_tasks_and_names_one_that_was_hurt():
    members = [{"method": name, "weight": 1} for name in ("pooled", "bayes")]
    report = fit(next(contrary()), method="blend", params={"members": members}).report
    gains = [task.gain for task in report.versus_independent.tasks]
    assert report.summary.startswith(
        f"Of 40 tasks, {sum(g > 0 for g in gains)} did better than with a model of their own, and "
        f"{sum(g < 0 for g in gains)} did worse. The worst loss is in task 't0'"
    )
    assert "Sharing clearly hurt task 't0'" in report.summary
    assert "Sharing helped" not in report.summary


def test_a_small_series_is_forecast_on_its_own_scale():
    inputs = need_data().parent / "inputs"
    train, new = (pd.read_csv(inputs / f"small-and-large-{part}.csv") for part in ("train", "new"))
    model = fit(train)
    assert_allclose(model.predict(new.drop(columns="right")), new.right, rtol=0.15)


def test_auto_never_ships_a_model_that_is_clearly_worse_than_the_tasks_alone(monkeypatch):
    """The choice is made to be as bad as can be: one pooled model, for contrary tasks."""

    def pooled(self, held_out):
        return held_out.alone(held_out.best(held_out.numbers(lambda f: "pooled" in f.roles)))

    monkeypatch.setattr(Portfolio, "choose", pooled)
    tables = firms([1, 1], signed=True)
    train, test = (t.assign(y=t.y.where(t.task == "t0", -t.y)) for t in tables)
    model = fit(train)
    assert model.blend.heaviest_first[0].method == "independent"
    assert model.report.versus_independent.verdict != "worse"
    assert (errors(model, test) < 0.75).all()
    assert np.isfinite(model.predict(test[FEATURES], "new", unknown_task="shared")).all()
