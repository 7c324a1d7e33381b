import sys

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from jointfit.errors import JointfitError
from jointfit.solvers.trees.boosting import Boosting, Effects
from jointfit.solvers.trees.effects import level_means
from jointfit.solvers.trees.shapley import expected_scores, shapley_values
from jointfit.targets.losses import loss_named
from jointfit.training.additions import add_tasks
from tests.support.tables import shops
from tests.support.training import dataset, outputs, related, reloaded, train

FIXED = {"n_trees": 60, "n_leaves": 6}


def awkward_rows(n, rng):
    """Numbers with and without gaps, a small and a large category, and a column of few values."""
    X = np.c_[rng.normal(size=(n, 2)), rng.integers(0, [3, 90, 4], (n, 3))]
    X[rng.random(n) < 0.2, 1] = np.nan
    return X


@pytest.mark.parametrize(
    ("n_classes", "leaves", "rounds", "form"),
    [
        (0, 2, 1100, np.array),
        (0, 64, 30, np.array),
        (2, 9, 30, sparse.csr_array),
        (3, 20, 30, np.array),
    ],
)
def test_stored_trees_predict_and_explain_as_lightgbm_does(n_classes, leaves, rounds, form):
    rng = np.random.default_rng(0)
    X = awkward_rows(600, rng)
    y = X[:, 0] * X[:, 2] + np.nan_to_num(X[:, 1], nan=3) + np.sin(X[:, 3] ** 2)
    targets = y[:, None]
    if n_classes:
        targets = np.eye(n_classes)[y.argsort().argsort() * n_classes // 600][:, n_classes == 2 :]
    effects = Effects(loss_named(None, n_classes), targets, None, np.zeros(targets.shape), [])
    settings = {
        "num_leaves": leaves,
        "min_data_in_leaf": 2,
        "min_data_per_group": 2,
        "cat_smooth": 2,
    }
    boosting = Boosting(form(X), [2, 3], effects, settings)
    boosting.grow(rounds)
    forest = boosting.forest()
    new = np.vstack([X[:100], awkward_rows(200, rng)])
    new[::7, 0], new[::5, 3], new[1::5, 3], new[::11, 4] = np.nan, np.nan, 200, np.inf
    assert len(forest.left_levels)
    assert_allclose(forest.scores(form(new)), boosting.predict(new), atol=1e-10)
    theirs = boosting._booster.predict(new, pred_contrib=True).reshape(300, forest.n_outputs, 6)
    theirs, mix = boosting._unit * theirs, rng.normal(size=(300, forest.n_outputs))
    assert_allclose(expected_scores(forest), theirs[0, :, -1], atol=1e-10)
    mixed = np.einsum("ikj,ik->ij", theirs[:, :, :-1], mix)
    assert_allclose(shapley_values(forest, form(new), mix), mixed, atol=1e-10)
    assert (forest.leaf_count.sum(axis=1) == 600).all()
    assert (forest.node_count[:, 0] == 600).all()


def test_effects_settle_on_those_of_a_mixed_model():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(60), rng.integers(1, 9, 60))
    y = rng.normal(size=60)[group] + rng.normal(size=len(group))
    peer = sm.MixedLM(y, np.ones(len(y)), group).fit(reml=False)
    start = np.full((len(y), 1), peer.fe_params[0])
    effects = Effects(loss_named(None, 0), y[:, None], None, start, [(group, 60)])
    for _ in range(5):
        effects.settle()
    expected = [own.iloc[0] for own in peer.random_effects.values()]
    assert_allclose(effects.factors[0].values[:-1, 0], expected, atol=2e-3)


def test_a_rows_level_mean_does_not_depend_on_its_own_label():
    codes, labels = np.arange(40) % 3, np.random.default_rng(0).normal(size=(40, 1))
    changed = labels + 100 * (np.arange(40) == 7)[:, None]
    before, after = (level_means(codes, 3, y, np.ones(40), 2.0, 0) for y in (labels, changed))
    assert_allclose(after[1][7], before[1][7])
    assert_allclose(before[0][:, 0], [*(np.bincount(codes, labels[:, 0]) / [16, 15, 15]), 0])


def test_customers_are_crossed_effects_and_a_region_informs_an_unseen_shop():
    tasks = shops(n_shops=30, rows=30)
    model = reloaded(train(tasks, "boost", params=FIXED | {"levels": "hidden", "n_trees": 200}))
    row = tasks[0]["X"][0] | {"price": 1.0}
    north, south = (
        model.predict([row | {"region": region}], "new", unknown_task="shared")[0]
        for region in ("north", "south")
    )
    assert north - south == pytest.approx(4, abs=1)
    by_customer = model.predict([row | {"customer": f"c{k}"} for k in range(20)], "shop 0")
    assert np.corrcoef(by_customer, np.cos(np.arange(20)))[0, 1] > 0.9


@pytest.mark.parametrize("levels", ["hidden", "categories", "means"])
@pytest.mark.parametrize("classes", [0, 3])
def test_an_added_task_finds_its_own_level_and_changes_no_other(levels, classes):
    tasks = shops(n_shops=20, rows=20, classes=classes, spread=2)
    params = FIXED | {"levels": levels, "effects": levels != "means"}
    model = reloaded(train(tasks, "boost", params=params))
    highest = max(tasks, key=lambda task: np.mean([float(y) for y in task["y"]]))
    new = dataset([highest | {"name": "new"}])
    larger = reloaded(add_tasks(model, new))
    X = highest["X"]
    assert_allclose(outputs(larger, X, "shop 3"), outputs(model, X, "shop 3"), rtol=0, atol=0)
    twin, unseen = outputs(model, X, highest["name"]), outputs(model, X, "?", unknown_task="shared")
    assert np.abs(outputs(larger, X, "new") - twin).mean() < 0.7 * np.abs(unseen - twin).mean()


def test_a_row_of_weight_zero_is_absent_and_a_heavy_one_counts_more():
    tasks = shops(n_shops=6, rows=30)
    params = {"params": FIXED | {"levels": "hidden"}}
    spoiled = [t | {"y": [1e3, *t["y"][1:]], "weight": [0] + [1] * 29} for t in tasks]
    other = [t | {"y": [5.0, *t["y"][1:]]} for t in spoiled]
    heavy = [t | {"weight": [30] + [1] * 29} for t in spoiled]
    first, second, third = (
        train(own, "boost", **params).predict(tasks[0]["X"], "shop 0")
        for own in (spoiled, other, heavy)
    )
    assert_allclose(first, second)
    assert third[0] > 700


@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_the_labels_unit_does_not_matter(factor):
    tasks = shops(n_shops=6, rows=30)
    scaled = [task | {"y": [factor * y for y in task["y"]]} for task in tasks]
    plain, other = (
        train(own, "boost", params=FIXED | {"levels": "hidden"}).predict(tasks[0]["X"], "shop 0")
        for own in (tasks, scaled)
    )
    assert_allclose(other / factor, plain, rtol=1e-4)


def test_constant_columns_leave_the_effects():
    tasks = [{"name": str(t), "X": [[1.0]] * 10, "y": t + np.arange(10) / 100} for t in range(4)]
    model = reloaded(train(tasks, "boost", params=FIXED | {"levels": "hidden"}))
    assert model.predict([[1.0]], "3")[0] == pytest.approx(3.045, abs=0.01)


@pytest.mark.parametrize(("n_tasks", "rows"), [(40, 9), (100, 4)])
def test_the_boosted_baseline_splits_small_tasks(n_tasks, rows):
    rng = np.random.default_rng(0)
    tasks = []
    for t in range(n_tasks):
        X = rng.normal(size=(rows, 2))
        y = X[:, 0] + 3 * rng.normal() + 0.3 * rng.normal(size=rows)
        tasks.append({"name": f"t{t}", "X": X, "y": y})
    report = train(tasks, "pooled", report=True).report
    # Trees that cannot tell the tasks apart are left with the effects' spread of 3.
    assert report.boosted.overall["rmse"] < 1.2


def test_a_missing_openmp_library_is_named(monkeypatch):
    class WithoutOpenMP:
        def find_spec(self, name, *_):
            if name == "lightgbm":
                raise OSError("libgomp.so.1: cannot open shared object file")

    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "meta_path", [WithoutOpenMP(), *sys.meta_path])
    with pytest.raises(JointfitError, match="libgomp1"):
        train(related(), "boost", params=FIXED | {"levels": "hidden"})
