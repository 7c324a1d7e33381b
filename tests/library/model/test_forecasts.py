"""The next steps of every task, their intervals for each step ahead, and their totals."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jointfit import JointRegressor
from jointfit.api_types import TrainSpec
from jointfit.errors import InputError, UnknownTaskError
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.job import Training, add_tasks
from jointfit.training.updates import update
from tests.support.panels import as_tasks, panel
from tests.support.training import dataset, related, reloaded, train

N_STORES, N_ITEMS, HORIZON = 12, 5, 6


def walks(steps=66, seed=0):
    """Random walks, named store/item. The items of a store share half of their variance."""
    rng = np.random.default_rng(seed)
    moves = rng.normal(size=(N_STORES, N_ITEMS, steps)) + rng.normal(size=(N_STORES, 1, steps))
    return moves.cumsum(axis=2).reshape(-1, steps)


def as_data(values, start=0):
    dates = pd.date_range("2015-01-01", periods=200, freq="MS")[start:][: values.shape[1]]
    keys = [(f"s{k // N_ITEMS}", f"i{k % N_ITEMS}") for k in range(len(values))]
    rows = pd.concat(
        pd.DataFrame({"store": store, "item": item, "date": dates, "y": y})
        for (store, item), y in zip(keys, values, strict=True)
    )
    return read_frame(rows, ReadOptions(task_column=["store", "item"], problem="regression"))


@cache
def walk_model():
    data = as_data(walks()[:, :60])
    return reloaded(Training(data, TrainSpec(method="theta", horizon=HORIZON, report=True)).run())


def widths(answer, horizon=HORIZON):
    return np.subtract(answer.upper, answer.lower).reshape(-1, horizon).mean(axis=0)


@pytest.mark.parametrize(
    ("freq", "last", "following"),
    [
        ("MS", "2023-11-01", ["2023-12-01", "2024-01-01", "2024-02-01"]),
        ("ME", "2023-12-31", ["2024-01-31", "2024-02-29", "2024-03-31"]),
        ("QE", "2023-06-30", ["2023-09-30", "2023-12-31", "2024-03-31"]),
        ("YS", "2023-01-01", ["2024-01-01", "2025-01-01", "2026-01-01"]),
        ("W", "2023-12-24", ["2023-12-31", "2024-01-07", "2024-01-14"]),
        ("B", "2024-03-07", ["2024-03-08", "2024-03-11", "2024-03-12"]),
        ("h", "2024-03-07T22:00", ["2024-03-07T23:00:00", "2024-03-08T00:00:00"]),
        ("h", "2024-03-07T22:00+10:00", ["2024-03-07T23:00:00+10:00"]),
    ],
)
def test_the_next_steps_keep_the_spacing_of_the_dates(freq, last, following):
    rows = pd.DataFrame({"task": "a", "date": pd.date_range(end=last, periods=40, freq=freq)})
    model = train(as_tasks(rows.assign(y=np.arange(40.0))), "theta", report=False)
    found = model.forecast(len(following))
    assert found.times == following
    assert_allclose(found.predictions, model.predict([{"date": day} for day in following], "a"))


def test_each_task_goes_on_from_its_own_last_label_even_if_added_later():
    def counted(name, times):
        y = [*np.sin(times[:-1]), None]
        return {"name": name, "X": np.empty((len(times), 0)), "y": y, "time": times.tolist()}

    tasks = [counted("a", np.arange(0, 62, 2)), counted("b", np.arange(0, 42, 2))]
    model = add_tasks(
        train(tasks, "seasonal", horizon=2), dataset([counted("c", np.arange(0, 9, 2))])
    )
    found = reloaded(model).forecast(interval=0.5, total_by=[])
    assert (found.tasks, found.times) == (list("aabbcc"), [60, 62, 40, 42, 8, 10])
    assert model.conformal.last_times.tolist() == [58, 38, 6, 58]
    assert "some totals lack some tasks" in found.warnings[0]
    assert model.forecast(1, ["c", "a"]).to_frame().time.tolist() == [8, 60]
    with pytest.raises(UnknownTaskError):
        model.forecast(1, ["d"])


def test_a_forecast_names_what_it_lacks():
    rows = panel().assign(price=lambda table: table.index % 7)
    with pytest.raises(InputError, match="needs the column 'price'"):
        train(as_tasks(rows, ("date", "price")), "pooled", report=False).forecast(3)
    with pytest.raises(InputError, match="no `time_column`"):
        train(related(), "pooled", report=False).forecast(3)
    for horizon in 0, 1.5, True, "3":
        with pytest.raises(InputError, match="whole number"):
            walk_model().forecast(horizon)
    with pytest.raises(InputError, match="'store' and 'item'"):
        walk_model().forecast(total_by=["town"])


def test_a_horizon_that_no_history_supports_is_refused_with_the_longest_that_works():
    tasks = as_tasks(panel(periods=36))
    for horizon in 0, 25:
        with pytest.raises(InputError, match="can test is 24"):
            train(tasks, horizon=horizon)
    assert not train(tasks, "theta", horizon=24).forecast(interval=0.9).warnings
    with pytest.raises(InputError, match="no `time_column`"):
        train(related(), horizon=3)


def test_intervals_widen_as_a_random_walk_does_and_go_on_past_the_horizon():
    model = walk_model()
    assert model.info.horizon == HORIZON
    assert model.report.validation.n == model.report.validation.folds * HORIZON * 60
    within, beyond = (model.forecast(h, interval=0.9) for h in (HORIZON, 4 * HORIZON))
    assert_allclose(widths(within), 2 * 1.645 * np.sqrt(2 * np.arange(1, HORIZON + 1)), rtol=0.2)
    assert (np.diff(widths(beyond, 4 * HORIZON)) > 0).all()
    assert not within.warnings
    assert "past the model's `horizon` of 6" in beyond.warnings[0]


@pytest.mark.parametrize(
    ("total_by", "n_groups", "variance"), [(["store"], 12, 30), (["item"], 5, 24), ([], 1, 360)]
)
def test_totals_add_up_and_their_intervals_follow_the_correlation(total_by, n_groups, variance):
    """`variance` is that of a total's move in one step, where one task's is 2."""
    found = walk_model().forecast(interval=0.9, total_by=total_by)
    rows, totals = found.to_frame(), found.totals.to_frame()
    place = {"store": 0, "item": 1}
    groups = rows.task.str.split("/").str[place[total_by[0]]] if total_by else ["all"] * len(rows)
    sums = rows.assign(group=groups).groupby(["group", "time"]).prediction.sum()
    assert len(totals) == n_groups * HORIZON
    assert_allclose(totals.prediction, sums.reindex([totals.group, totals.time]))
    assert_allclose(widths(found.totals) / widths(found), np.sqrt(variance / 2), rtol=0.25)


def test_a_total_of_one_task_is_that_task():
    rows = [{"date": "2020-02-01"}, {"date": "2020-03-01"}]
    found = walk_model().answer(rows, "s1/i2", interval=0.8, total_by=["item", "store"])
    assert (found.totals.groups, found.totals.times) == (["i2/s1"] * 2, [r["date"] for r in rows])
    assert_allclose([found.totals.lower, found.totals.upper], [found.lower, found.upper])


def test_calm_updates_do_not_narrow_intervals_and_wild_ones_widen_them():
    model, past = walk_model(), walks()[:, :60]
    before = widths(model.forecast(interval=0.9))
    calm = np.reshape(model.forecast().predictions, (-1, HORIZON))
    after = [
        update(model, [as_data(past)], as_data(newer, 60)).model.forecast(interval=0.9)
        for newer in (calm, calm + 8 * walks(HORIZON, 1))
    ]
    assert after[0].times[0] == "2020-07-01"
    assert (widths(after[0]) > 0.97 * before).all()
    assert (widths(after[1]) > 2 * before).all()


def test_the_estimator_forecasts_a_frame():
    rows = panel()
    fitted = JointRegressor("seasonal", horizon=4).fit(rows[["task", "date"]], rows.y)
    found = fitted.forecast(interval=0.9)
    assert list(found) == ["task", "time", "prediction", "lower", "upper"]
    later = found[["task"]].assign(date=pd.to_datetime(found.time))
    assert_allclose(found.prediction, fitted.predict(later))
    totals = fitted.forecast(total_by=[])
    assert_allclose(totals.prediction, found.groupby("time").prediction.sum())
    assert totals.equals(fitted.predict_totals(later, total_by=[]))
