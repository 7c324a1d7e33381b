import numpy as np
import pandas as pd
import pytest

from jointfit.api_types import Comparison, TaskGain, TrainSpec
from jointfit.report.summary import against_model
from jointfit.selection import search
from jointfit.training.job import Plan, Training
from tests.support.training import dataset, exported, related, train

NAMES = [f"t{t}" for t in range(12)]


def test_it_shows_that_sharing_helped_and_by_about_how_much():
    both = related(names=NAMES, rows=108, width=8, spread=0.1)
    fitted, tested = (
        [t | {"X": t["X"][rows], "y": t["y"][rows]} for t in both]
        for rows in (slice(8), slice(8, None))
    )
    model = train(fitted)
    report = model.report
    assert report.sharing_helped
    assert "Sharing helped." in report.summary
    assert report.model.overall["rmse"] < report.independent.overall["rmse"] / 2
    tested_rmse = model.evaluate(dataset(tested)).overall["rmse"]
    # A fold trains on five sixths of eight rows, and so does somewhat worse than the model.
    assert tested_rmse < report.model.overall["rmse"] < 1.5 * tested_rmse
    chosen = [(point.method, point.params) for point in report.search if point.chosen]
    assert chosen
    assert all((m.method, m.params) in chosen for m in report.members)
    assert [task.name for task in report.model.tasks] == NAMES


@pytest.mark.parametrize("seed", range(3))
def test_noise_claims_no_gain(seed):
    rng = np.random.default_rng(seed)
    tasks = [t | {"y": rng.permutation(t["y"]).tolist()} for t in related(2, NAMES[:6], rows=16)]
    report = train(tasks, seed=seed).report
    assert not report.sharing_helped
    assert report.summary.startswith("No gain can be claimed")


def test_a_model_at_chance_does_not_blame_sharing(pytestconfig):
    table = pd.read_csv(pytestconfig.rootpath / "examples" / "requests.csv")
    tasks = [
        {"name": name, "X": rows[["text"]].to_dict("records"), "y": rows.label.tolist()}
        for name, rows in table.groupby("task")
    ]
    report = train(tasks).report
    assert report.independent.overall["log_loss"] > np.log(3)
    assert report.summary.startswith("No gain can be claimed")


def test_it_names_the_task_that_sharing_hurt():
    tasks = related(names=NAMES[:5], rows=30, spread=0)
    tasks[2]["y"] = [-y for y in tasks[2]["y"]]
    report = train(tasks, "pooled").report
    assert "Sharing hurt: the tasks clearly do better alone." in report.summary
    assert "Sharing clearly hurt tasks 't2'" in report.summary


def test_repeated_measures_flatter_a_model_unless_their_groups_are_held_out():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(12), 4)
    tasks = [
        {"name": name, "X": rng.normal(size=(12, 20))[group], "y": rng.normal(size=12)[group]}
        for name in "ab"
    ]
    tasks = [task | {"y": task["y"] + 0.01 * rng.normal(size=48)} for task in tasks]
    leaky = train(tasks, "independent").report
    honest = train([task | {"group": group.tolist()} for task in tasks], "independent").report
    assert (leaky.validation.scheme, honest.validation.scheme) == ("random", "group")
    assert leaky.model.overall["rmse"] < 0.2
    assert honest.model.overall["rmse"] > 0.7


def test_shared_features_come_in_the_users_column_names():
    names = ["age", "size", "noise"]
    X = np.random.default_rng(0).normal(size=(8, 20, 3))
    tasks = [
        {"name": str(t), "X": x, "y": (t - 3.5) * (x[:, 0] - 2 * x[:, 1]), "feature_names": names}
        for t, x in enumerate(X)
    ]
    first = train(tasks, "mtfl").report.shared_features[0]
    assert first.importance > 0.95
    assert [item.column for item in first.columns[:2]] == ["size", "age"]


def test_trials_may_run_in_any_order_in_processes_that_share_nothing():
    data, spec = dataset(related(2, rows=8, unlabelled=8)), TrainSpec(metric="roc_auc", seed=3)
    plan, results = Training(data, spec).plan(), []
    while isinstance(plan, Plan):
        plan, new = Plan.parse(plan.dump()), range(plan.n_trials - 1, len(results) - 1, -1)
        results += [Training(data, spec).run_trial(plan, k) for k in new][::-1]
        assert 0 < sum(plan.shares) < 1
        plan = Training(data, spec).advance(plan, results)
    assert exported(plan) == exported(Training(data, spec).run())


def test_a_large_plan_has_more_trials_and_gives_the_same_model(monkeypatch):
    training = Training(dataset(related(2, rows=8, unlabelled=8)), TrainSpec())
    usual, model = training.plan(), training.run()
    monkeypatch.setattr(search, "_LARGE_VALUES", 0)
    assert training.plan().n_trials > usual.n_trials
    assert exported(training.run()) == exported(model)


def test_only_listed_values_are_searched_and_fixed_ones_make_no_report():
    listed = train(related(), "mtfl", params={"gamma": [1e-3, 1e3]})
    assert [point.params["gamma"] for point in listed.report.search] == [1e-3, 1e3]
    assert listed.info.params["gamma"] == 1e-3
    assert train(related(), "mtfl", params={"gamma": 1}).report is None
    assert train(related(), "mtfl", params={"gamma": 1}, report=True).report.pooled


def test_the_summary_names_only_tasks_that_lose_by_more_than_chance():
    def summary(*gains):
        tasks = [
            TaskGain(
                name=f"t{k}", gain=z, standard_error=1, verdict="worse" if z < -2 else "unclear"
            )
            for k, z in enumerate(gains)
        ]
        comparison = Comparison(gain=0, standard_error=1, verdict="unclear", tasks=tasks)
        return against_model(comparison, "rmse", 1000)

    assert "worse in task 't0'" in summary(-2.6, 0, 0)
    assert "worse in" not in summary(-2.6, -2.2, -2.1, *[0] * 97)
    assert "worse in task 't1'." in summary(-2.2, -5, *[0] * 98)
