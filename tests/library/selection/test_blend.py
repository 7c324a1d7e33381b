from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointfit.api_types import TrainSpec
from jointfit.errors import InputError
from jointfit.model.model import Model
from jointfit.selection import folds, stacking
from jointfit.selection.out_of_fold import OutOfFoldPredictions
from jointfit.selection.plan import CandidatePath
from jointfit.selection.search import run_to_end
from jointfit.targets.kinds import make_target
from jointfit.targets.metrics import Scorer
from jointfit.training.additions import add_tasks
from jointfit.training.assessment import NestedSelection
from jointfit.training.job import Training
from tests.support.tables import shops
from tests.support.training import dataset, outputs, related, reloaded, train

POOLED = {"method": "pooled", "params": {"ridge": 1.0}}
ALONE = {"method": "independent", "params": {"ridge": 1.0}}
TREES = {"method": "boost", "params": {"n_trees": 30, "n_leaves": 4, "levels": "hidden"}}


@cache
def default_model(classes):
    return reloaded(train(shops(classes=classes)))


def stacked(y, predictions):
    families = [
        CandidatePath(method="pooled", candidates=[{"loss": "squared"}]) for _ in predictions
    ]
    scores = {(k, 0): own[:, None] for k, own in enumerate(predictions)}
    scorer = Scorer(make_target(), y, np.zeros(len(y), int), 1, np.arange(len(y)) % 10)
    return stacking.learned_weights(
        OutOfFoldPredictions(families, scores, scorer, "rmse"), list(scores)
    )


def test_weights_are_those_of_least_error_and_drop_what_adds_nothing():
    rng = np.random.default_rng(0)
    y = rng.normal(size=20_000)
    P = y + rng.normal(size=(3, len(y))) * (noise := np.array([[1], [1.3], [2]]))
    # Independent errors are best weighed by their precisions.
    assert_allclose(stacked(y, P), noise.ravel() ** -2 / (noise**-2).sum(), atol=0.01)
    assert stacked(y, [y + 1, y + 2]) == [1, 0]
    assert_allclose(stacked(1e9 * y, 1e9 * P), stacked(y, P), atol=1e-3)
    y, P = y[:300], P[:, :300]
    weights = stacked(y, [*P, 2 * P[0] - y, np.full(300, np.inf), P[1] + 1e-3])
    assert weights[3] == weights[4] == min(weights[1], weights[5]) == 0
    assert sum(weights) == pytest.approx(1)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_auto_finds_what_no_linear_model_can_and_credits_the_trees(classes):
    model, tested = default_model(classes), dataset(shops(classes=classes, seed=5))
    report, metric = model.report, model.report.metric
    linear = train(shops(classes=classes), "bayes", params={"covariance": "isotropic"})
    assert model.evaluate(tested).overall[metric] < 0.85 * linear.evaluate(tested).overall[metric]
    assert [member.model_dump() for member in report.members] == model.info.params["members"]
    assert sum(member.weight for member in report.members) == pytest.approx(1)
    assert report.boosted.overall[metric] < report.pooled.overall[metric]
    assert "plain boosted trees" in report.summary
    if not classes:
        assert report.owed_to_trees
        assert "owed to the trees" in report.summary


@pytest.mark.parametrize("classes", [0, 3])
def test_a_blend_does_all_that_a_single_model_did(classes):
    model, tasks = default_model(classes), shops(classes=classes)
    X, usual = tasks[0]["X"], outputs(model, tasks[0]["X"], "shop 0")
    again = train(tasks, model.info.method, params=model.info.params)
    assert again.info.params == model.info.params
    assert_allclose(outputs(again, X, "shop 0"), usual, atol=0.01)
    new = [tasks[1] | {"name": "new"}, tasks[2] | {"name": "bare", "y": [None] * 25}]
    larger = reloaded(add_tasks(model, dataset(new)))
    assert_array_equal(outputs(larger, X, "shop 0"), usual)
    unseen = outputs(model, X, "?", unknown_task="shared")
    assert_allclose(outputs(larger, X, "bare"), unseen, atol=0.05)
    mixed = larger.answer(X[:3], ["shop 0", "?", "shop 0"], unknown_task="shared")
    found = mixed.probabilities if classes else mixed.predictions
    assert_allclose(found, [usual[0], unseen[1], usual[2]])
    coefficients = model.coefficients("shop 0")
    assert coefficients.member.model_dump() == model.info.params["members"][0]
    assert "price" in coefficients.outputs[0].weights


def test_given_weights_give_the_weighted_mean_and_an_unseen_task_leaves_out_what_cannot_share():
    tasks, members = shops(), [POOLED, ALONE, TREES]
    X, weighted = (
        tasks[0]["X"],
        [m | {"weight": w} for m, w in zip(members, (1, 2, 5), strict=True)],
    )
    model = train(tasks, "blend", params={"members": weighted})
    alone = [train(tasks, m["method"], params=m["params"]) for m in members]
    assert [m["weight"] for m in model.info.params["members"]] == [0.125, 0.25, 0.625]
    expected = np.average([own.predict(X, "shop 0") for own in alone], 0, (1, 2, 5))
    assert_allclose(model.predict(X, "shop 0"), expected)
    shared = [own.predict(X, "?", unknown_task="shared") for own in alone[::2]]
    assert_allclose(model.predict(X, "?", unknown_task="shared"), np.average(shared, 0, (1, 5)))


def test_auto_keeps_to_the_methods_and_the_loss_that_it_is_given():
    assert train(shops(), params={"methods": ["pooled"]}).info.method == "pooled"
    params = {"methods": ["pooled", "independent"], "loss": "poisson"}
    search = train(shops(), params=params).report.search
    assert {(p.method, p.params["loss"]) for p in search} == {
        ("pooled", "poisson"),
        ("independent", "poisson"),
    }


def counts(exposure=False):
    rng = np.random.default_rng(0)
    tasks = []
    for t in range(8):
        X, days = rng.normal(size=(40, 2)), rng.integers(1, 30, 40) if exposure else 1
        task = {"name": str(t), "X": X, "y": rng.poisson(days * np.exp(X[:, 0] + t / 8)).tolist()}
        tasks.append(task | ({"exposure": days.tolist()} if exposure else {}))
    return tasks


def test_counts_get_a_log_link_and_no_prediction_is_negative():
    model = train(counts(), problem="regression")
    assert sum(m.weight for m in model.report.members if m.params["loss"] == "poisson") > 0.3
    assert model.predict([[-9, 0], [-3, 5]], "0").min() >= 0
    assert model.coefficients("0").units.endswith("sum to the prediction.")
    floored = train(
        counts(), problem="regression", params={"loss": "squared", "methods": ["bayes"]}
    )
    assert floored.predict([[-9, 0]], "0") == 0 == floored.info.floor
    assert train(related()).info.floor is None
    owing = [{"name": "new", "X": [[0, 0], [1, 1]], "y": [-1.5, 2]}]
    assert "below 0" in " ".join(add_tasks(model, dataset(owing)).info.warnings)


@pytest.mark.parametrize("method", ["auto", "pooled", "boost"])
def test_an_exposure_multiplies_the_prediction(method):
    model = reloaded(train(counts(exposure=True), method, problem="regression"))
    one, ten = model.answer([[0.0, 0.0]] * 2, "4", exposure=[1, 10]).predictions
    assert ten == pytest.approx(10 * one)
    assert one == pytest.approx(np.exp(0.5), rel=0.25)


def test_weights_reach_the_fit_and_every_score():
    tasks = [t | {"weight": [0, 1] * 9} for t in related(names="abcdef", spread=0.1)]
    spoiled = [t | {"y": [y if i % 2 else 1e3 for i, y in enumerate(t["y"])]} for t in tasks]
    model = train(spoiled)
    assert model.report.model.overall["rmse"] < 3
    assert model.evaluate(dataset(spoiled)).overall == model.evaluate(dataset(tasks)).overall


def test_the_half_that_scores_a_choice_has_no_say_in_it():
    """With the trials' results held fixed, one half's labels change only the other's outputs."""
    training = Training(dataset(shops()), TrainSpec())
    search, done = training._search, {}

    def cross_chosen(search):
        def advance(plan, results, _):
            done["plan"] = plan
            return search.advance(plan, results)

        def run_trial(plan, k, _):  # The models are trained on the true labels throughout.
            uncut = plan.model_copy(update={"racing": False})
            if (key := plan.trials[k].model_dump_json(exclude={"share"})) not in done:
                done[key] = training.run_trial(uncut, k)
            return done[key]

        plan = training.plan()
        for family in plan.families:
            family.candidates = family.candidates[:6]
        held_out = run_to_end(search.plan(plan.families), run_trial, advance)
        return NestedSelection(held_out, search.folds, done["plan"]).output(
            training._portfolio.choose
        )

    first = search.folds.halves()
    y = search.data.tasks.y.copy()
    rows = np.flatnonzero(search.folds.scored)[first]
    y[rows] = np.random.default_rng(0).permutation(y[rows])
    data = search.data
    other = SimpleNamespace(tasks=replace(data.tasks, y=y), applicable=data.applicable)
    true, shuffled = cross_chosen(search), cross_chosen(replace(search, data=other))
    assert_allclose(shuffled[first], true[first], atol=0.02)
    assert np.abs(shuffled[~first] - true[~first]).max() > 0.2


def test_a_race_spares_most_candidates_the_later_folds():
    search = default_model(0).report.search
    assert {point.method for point in search if point.dropped} >= {"mtfl"}
    assert len([point for point in search if point.method == "pooled"]) < 10


def test_a_trial_that_ran_out_of_memory_drops_its_candidates_with_a_warning():
    training = Training(dataset(related()), TrainSpec())

    def losing(methods):
        def run_trial(plan, k, _):
            own = {plan.families[number].method for number in plan.trials[k].candidates}
            return b"" if own & methods else training.run_trial(plan, k)

        return run_to_end(training.plan(), run_trial, training.advance)

    model = losing({"bayes"})
    assert isinstance(model, Model)
    assert "bayes" not in {member.method for member in model.report.members}
    assert "`bayes` were left out. The fits ran out of memory" in " ".join(model.info.warnings)
    with pytest.raises(InputError, match="ran out of memory"):
        losing({"bayes", "mtfl", "pooled", "independent", "boost"})


@pytest.mark.parametrize(("n_shops", "rows"), [(400, 3), (3, 200)])
def test_large_data_is_searched_on_a_sample_and_fitted_whole(monkeypatch, n_shops, rows):
    monkeypatch.setattr(folds, "_SAMPLE_ROWS", 300)
    tasks = shops(n_shops, rows, spread=3)
    model = train(tasks, params={"methods": ["boost"], "loss": "squared"})
    assert "300 sampled rows" in model.report.validation.description
    assert model.evaluate(dataset(tasks)).overall["rmse"] < 1.5
