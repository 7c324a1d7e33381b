import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.errors import LimitError
from jointfit.model import explanation
from tests.support.tables import shops
from tests.support.training import assert_adds_up, related, train

TREES = {"n_trees": 30, "n_leaves": 6}


def blend(*members):
    return {"members": [{"method": m, "params": p, "weight": 1 + len(p)} for m, p in members]}


def mixed_rows(tasks):
    """Rows of every task and of an unknown one, with a gap and a new category."""
    X = [row for task in tasks for row in task["X"][:3]]
    names = [task["name"] for task in tasks for _ in range(3)]
    return [*X, X[0] | {"price": None, "customer": "new"}, X[1]], [*names, names[0], "unknown"]


@pytest.mark.filterwarnings("ignore::jointfit.errors.JointfitWarning")
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_blend_of_every_kind_of_member_adds_up(classes):
    tasks = shops(6, 30, classes)
    members = [("boost", TREES | {"levels": own}) for own in ("hidden", "categories", "means")]
    members.append(("pooled", {"ridge": 1, "nonlinear_features": 20}))
    members.append(("mtfl", {"gamma": 1, "nonlinear_features": 20}))
    members.append(("independent", {"ridge": 1}))
    if not classes:
        members.append(("bayes", {"loss": "gamma"}))
    positive = {"positive_class": "0"} if classes == 2 else {}
    model = train(tasks, "blend", params=blend(*members), report=False, **positive)
    found = assert_adds_up(model, *mixed_rows(tasks), unknown_task="shared")
    assert found.columns == ["price", "visits", "region", "customer", "task"]
    assert found.link == {0: "identity", 2: "logit", 4: "log"}[classes]


def test_a_linear_models_contributions_are_its_weights_times_the_distance_from_the_mean():
    tasks = [task | {"feature_names": list("uvwxyz")} for task in related()]
    model, X = train(tasks, "bayes"), tasks[1]["X"]
    (output,), found = model.coefficients("b").outputs, model.explain(X, "b")
    mean = np.vstack([task["X"] for task in tasks]).mean(axis=0)
    assert_allclose(found.contributions[:, :-1], (X - mean) * [*output.weights.values()])
    assert_allclose(found.base, output.common.intercept + mean @ [*output.common.weights.values()])


def test_exposure_counts_as_a_column():
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(2, 60, 2)), rng.uniform(0.5, 4, (2, 60))
    y = rng.poisson(years * np.exp(X[..., 0]))
    tasks = [{"name": n, "X": X[t], "y": y[t], "exposure": years[t]} for t, n in enumerate("ab")]
    members = ("bayes", {"loss": "poisson"}), ("boost", TREES | {"loss": "poisson"})
    fields = {"problem": "regression", "report": False}
    alone = train(tasks, "bayes", params=members[0][1], **fields)
    found = assert_adds_up(alone, X[0], "a", exposure=years[0])
    assert (found.link, found.columns) == ("log", ["0", "1", "exposure", "task"])
    assert_allclose(found.contributions[:, 2], np.log(years[0]))
    both = train(tasks, "blend", params=blend(*members), **fields)
    assert assert_adds_up(both, X[0], "a", exposure=years[0]).link == "identity"


def test_a_prediction_at_the_floor_adds_up():
    tasks = [task | {"y": np.maximum(task["X"][:, 0] - 2, 0)} for task in related()]
    model = train(tasks, "blend", params=blend(("pooled", {"ridge": 1})), report=False)
    assert 0 in assert_adds_up(model, tasks[0]["X"], "a").predictions


@pytest.mark.parametrize(
    ("method", "params"), [("boost", TREES), ("pooled", {"ridge": 1, "nonlinear_features": 40})]
)
def test_the_report_ranks_the_columns_that_matter(method, params):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2, 150, 3))
    y, names = 2 * np.abs(X[..., 2]) + 0.5 * X[..., 0], ["weak", "noise", "bent"]
    tasks = [{"name": str(t), "X": X[t], "y": y[t], "feature_names": names} for t in range(2)]
    ranked = train(tasks, method, params=params, report=True).report.importance
    assert [item.column for item in ranked[:2]] == ["bent", "weak"]
    assert sum(item.share for item in ranked) == pytest.approx(1)


def test_words_count_for_their_column():
    notes = [
        f"the {k % 5} parcel came {'late' if k % 2 else 'early'} on day {k}" for k in range(40)
    ]
    X = [{"size": k % 7, "note": note} for k, note in enumerate(notes)]
    tasks = [{"name": "a", "X": X, "y": [k % 2 == 1 for k in range(40)]}]
    model = train(tasks, "pooled", params={"ridge": 1}, options={"text_columns": ["note"]})
    found = assert_adds_up(model, X, "a")
    assert found.columns == ["size", "note", "task"]
    assert (np.sign(found.contributions[:, 1]) == np.resize([-1, 1], 40)).all()


def test_too_many_contributions_are_refused(monkeypatch):
    monkeypatch.setattr(explanation, "_MOST", 70)
    with pytest.raises(LimitError, match="at most 10 rows"):
        train(tasks := related(), "bayes").explain(tasks[0]["X"], "a")
