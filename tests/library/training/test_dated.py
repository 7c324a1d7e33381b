"""Tables with a date: what the time column gives, and that no fold sees its future."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointfit.api_types import TrainSpec
from jointfit.errors import InputError, JointfitWarning
from jointfit.features.time.calendar import Calendar
from jointfit.training.job import Training
from jointfit.training.updates import update
from tests.support.panels import as_tasks, panel
from tests.support.training import assert_adds_up, dataset, outputs, related, reloaded, train

BACKTEST = {"params": {"methods": ["lags", "theta", "seasonal", "pooled", "last_period", "boost"]}}


def predicted(model, rows):
    return model.predict(rows[["task", "date"]])


@cache
def monthly():
    """A default model of five years, and those rows with the next year's."""
    table = panel(periods=72)
    return reloaded(train(as_tasks(table[table.date < "2023"]))), table


def test_a_default_job_finds_the_time_and_predicts_later_rows_of_every_size():
    model, table = monthly()
    later, report = table[table.date >= "2023"], model.report
    errors = np.abs(predicted(model, later) / later.truth - 1)
    assert errors.groupby(later.task).mean().max() < 0.06
    assert report.validation.scheme == "time"
    assert report.model.overall["rmse"] < report.last_period.overall["rmse"]
    error = np.sqrt(np.mean((predicted(model, later) - later.y) ** 2))
    assert 1 / 1.5 < report.model.overall["rmse"] / error < 1.5


def test_far_from_the_training_dates_nothing_collapses_or_explodes():
    model, table = monthly()
    last = table[table.date == "2022-03-01"]
    for date in "1990-03-01", "2100-03-01":
        with pytest.warns(JointfitWarning, match="far outside"):
            ratios = predicted(model, last.assign(date=pd.Timestamp(date))) / last.truth
        assert ratios.between(0.7, 1.5).all()


def test_a_falling_series_levels_off_above_zero():
    table = panel(growth=-0.19)
    model = train(as_tasks(table), "seasonal", report=False)
    later = panel(periods=120)
    assert predicted(model, later[later.date >= "2023"]).min() > 0


@pytest.mark.parametrize(
    ("freq", "periods", "cycles"),
    [
        ("YS", 20, []),
        ("QS", 12, ["year"]),
        ("MS", 8, []),
        ("W", 110, ["year"]),
        ("D", 100, ["week"]),
        ("D", 400, ["year", "week"]),
        ("h", 100, ["day"]),
    ],
)
def test_only_cycles_that_the_dates_can_show_get_features(freq, periods, cycles):
    seconds = pd.date_range("2020", periods=periods, freq=freq).as_unit("s").asi8.astype(float)
    assert Calendar.fit(seconds, np.zeros(periods, int), True).cycles == cycles


@pytest.mark.parametrize(("freq", "periods", "ahead"), [("QS", 28, 4), ("D", 800, 60)])
def test_seasons_and_levels_recover_the_truth(freq, periods, ahead):
    table = panel(freq, periods)
    is_later = table.date.isin(table.date.unique()[-ahead:])
    model, later = train(as_tasks(table[~is_later]), "seasonal", report=False), table[is_later]
    assert np.abs(predicted(model, later) / later.truth - 1).mean() < 0.04


@pytest.mark.parametrize(
    ("freq", "periods", "lag"),
    [
        ("MS", 30, pd.DateOffset(years=1)),
        ("D", 400, pd.Timedelta(days=364)),
        ("YS", 9, pd.DateOffset(years=1)),
    ],
)
def test_the_last_period_is_the_label_a_year_earlier(freq, periods, lag):
    table = panel(freq, periods)
    later = table[table.date == table.date.max()]
    model = train(as_tasks(table.drop(later.index)), "last_period", report=False)
    assert_allclose(predicted(model, later), table.y[table.date == table.date.max() - lag])


def test_no_held_out_prediction_depends_on_labels_after_its_cut():
    """Not through the features, the race, the search or the blend."""
    table = panel(periods=48)
    true = train(as_tasks(table), **BACKTEST).report.held_out
    times, rng = np.array(true.time), np.random.default_rng(0)
    for cut in np.unique(times)[[0, len(np.unique(times)) // 2]]:
        is_after = table.date >= pd.Timestamp(cut, unit="s")
        spoilt = table.assign(y=table.y * np.where(is_after, rng.uniform(2, 9, len(table)), 1))
        other = train(as_tasks(spoilt), **BACKTEST).report.held_out
        same = np.equal(other.predicted, true.predicted)
        # The rows at the cut itself have new labels, and must not notice.
        assert same[times <= cut].all()
        assert not same[times == times.max()].any()


def promoted(periods=60, sizes=(0.5, 10, 1e3, 1e6)):
    """A promotion doubles the sales."""
    table = panel(periods=periods, sizes=sizes)
    table["promoted"] = 1 * (np.random.default_rng(1).random(len(table)) < 0.2)
    return table.assign(y=table.y * 2**table.promoted, truth=table.truth * 2**table.promoted)


@pytest.mark.parametrize("name", ["lags", "theta", "seasonal", "last_period", "bayes"])
def test_no_feature_of_a_fold_depends_on_labels_after_its_cut(name):
    def seen_by_method(table):
        job = Training(
            dataset(as_tasks(table, ("date", "promoted"))), TrainSpec(method=name, horizon=6)
        )
        recipe, folds = job.plan().families[0].recipe, job._search.folds
        assert (table.date[folds.held_out(folds.numbers[-2])].agg(["min", "max"]) == cut).all()
        known, held_out, _ = job._data.split(recipe, folds, folds.numbers[-2])
        return [known.X, known.y, known.with_base_score(np.zeros((len(known.y), 1))), held_out.X]

    table, cut = promoted(), pd.to_datetime(["2022-01-01", "2022-06-01"])
    true = seen_by_method(table)
    for start, is_seen in (cut[0], False), (pd.Timestamp("2021-12-01"), True):
        other = seen_by_method(table.assign(y=table.y * np.where(table.date >= start, 3, 1)))
        assert all(map(np.array_equal, true, other)) != is_seen


def test_lags_learns_a_promotion_on_each_tasks_own_scale():
    table, columns = promoted(72), ["date", "promoted"]
    model = train(as_tasks(table[table.date < "2023"], columns), "lags", params={"n_trees": 0})
    later = table[table.date >= "2023"]
    errors = np.abs(reloaded(model).predict(later[["task", *columns]]) / later.truth - 1)
    assert errors.groupby([later.task, later.promoted]).mean().max() < 0.06
    assert_adds_up(model, [{"date": "2023-02-01", "promoted": 1}], "shop 1")


@pytest.mark.parametrize("method", ["lags", "theta", "seasonal"])
@pytest.mark.parametrize("shift", [0, -1.1])
def test_a_small_series_beside_huge_ones_is_forecast_on_its_own_scale(method, shift):
    table = panel("YS", 24, sizes := (0.5, 10, 1e3, 1e6, 3e6))
    size = table.task.map({f"shop {t}": size for t, size in enumerate(sizes)})
    table[["y", "truth"]] = table[["y", "truth"]].add(shift * size, axis=0)
    found = train(as_tasks(table[table.date < "2039"]), method, report=False).forecast(3)
    later = table.date >= "2039"
    assert (np.abs(found.predictions - table.truth[later]) / size[later]).max() < 0.2


def test_short_discontinued_and_intermittent_series_borrow_the_season():
    table = panel(periods=72, sizes=[100] * 8 + [5, 5000, 0.6], growth=0)
    rare = table.task == "shop 10"
    table.loc[rare, "y"] = np.random.default_rng(0).poisson(table.truth[rare])
    is_known = (table.date < "2023") & ((table.task != "shop 8") | (table.date >= "2022-10"))
    is_known &= (table.task != "shop 9") | (table.date < "2018-05")
    model = train(as_tasks(table[is_known]), horizon=12, report=False)
    found = model.forecast(tasks=["shop 8", "shop 9", "shop 10"]).to_frame()
    truth = table.set_index(["task", table.date.astype(str)]).truth
    errors = np.abs(found.prediction / truth.reindex([found.task, found.time]).to_numpy() - 1)
    # Without the season, a flat forecast is off by a fifth at best.
    assert errors[found.task != "shop 10"].groupby(found.task).mean().max() < 0.05
    rare = found[found.task == "shop 10"]
    assert np.corrcoef(rare.prediction, truth["shop 10"][rare.time])[0, 1] > 0.85
    assert 0.5 < rare.prediction.mean() < 1.34  # Its mean is 0.6, and 1.33 in its last year.


def test_recent_rows_can_weigh_more():
    rng, time = np.random.default_rng(0), np.arange(200.0)
    X = rng.normal(size=(200, 1))
    tasks = [
        {
            "name": "a",
            "X": X,
            "y": (X[:, 0] * np.where(time < 120, -1, 1)).tolist(),
            "time": time.tolist(),
        }
    ]
    model = train(tasks, "pooled", params={"ridge": 1.0, "half_life": [10, 1000]})
    assert model.info.params["half_life"] == 10
    assert model.predict([[1.0], [-1.0]], "a", time=200) == pytest.approx([1, -1], abs=0.25)


def test_without_time_features_the_time_changes_no_prediction():
    plain = related()
    dated = [task | {"time": list(range(18))} for task in plain]
    params = {"ridge": 1.0, "time_features": False}
    model = reloaded(train(dated, "pooled", params=params, report=True))
    expected = train(plain, "pooled", params={"ridge": 1.0}).predict(plain[0]["X"], "a")
    assert model.report.validation.scheme == "time"
    assert_allclose(model.predict(plain[0]["X"], "a", time=20), expected)
    with pytest.raises(InputError, match="uses only the time"):
        train(dated, "seasonal", params={"time_features": False})


def test_a_default_job_follows_a_column_that_moves_the_level():
    """Sales are proportional to a slow index, which turns upwards after the training rows."""
    rng, time = np.random.default_rng(0), np.arange(60)
    rows = []
    for name, size in enumerate(np.geomspace(20, 2000, 12)):
        index = np.exp(0.6 * np.cos(time / 13 + rng.normal(0, 0.2)))
        sales = size * index * rng.lognormal(0, 0.03, len(time))
        rows.append(pd.DataFrame({"task": f"t{name}", "t": time, "x": np.log(index), "y": sales}))
    table = pd.concat(rows)
    tasks = [
        {"name": name, "X": own[["x"]].to_numpy(), "y": own.y.tolist(), "time": own.t.tolist()}
        for name, own in table[table.t < 42].groupby("task")
    ]
    model, later = reloaded(train(tasks)), table[(table.t >= 52) & (table.task == "t11")]
    predicted = model.predict(later[["x"]].to_numpy(), "t11", time=later.t.tolist())
    assert np.abs(predicted / later.y - 1).mean() < 0.1


@pytest.mark.parametrize("classes", [0, 2])
def test_a_row_without_its_time_is_predicted_for_the_latest(classes):
    tasks = [task | {"time": list(range(18))} for task in related(classes)]
    model, X = train(tasks, "bayes"), tasks[0]["X"]
    answer = model.answer(X, "a")
    assert "latest in training" in answer.warnings[0]
    assert_array_equal(answer.predictions, model.predict(X, "a", time=17))


def test_a_date_that_is_only_a_feature_warns_well_beyond_training():
    tasks = as_tasks(panel(periods=168))
    assert "`detect_time`" in dataset(tasks).warnings[0]
    model = train(tasks, "pooled", options={"detect_time": False}, report=False)
    assert not model.answer([{"date": "2032-03-01"}], "shop 0").warnings
    (warning,) = model.answer([{"date": "2033-07-01"}], "shop 0").warnings
    assert "well beyond the training dates, which end on 2031-12-01" in warning


@pytest.mark.parametrize(("classes", "width"), [(0, 3), (3, 3), (0, (3, 4))])
@pytest.mark.parametrize("times", [[0, 0, 0, 1, 1, 1], [0, 1, 2], list(range(9))], ids=len)
def test_a_few_dates_are_enough_to_train_and_update(times, classes, width):
    tasks, newer = (
        [
            task | {"time": [later + time for time in times]}
            for task in related(classes, rows=len(times), width=width, seed=later)
        ]
        for later in (0, 10)
    )
    model = update(train(tasks), [dataset(tasks)], dataset(newer)).model
    assert model.report.validation.scheme == "time"
    assert model.report.update.n_new == 3 * len(times)
    assert np.isfinite(outputs(model, newer[0]["X"], "a", time=20)).all()
