import numpy as np
import pytest
from scipy import sparse

from jointfit.training.duplicates import Duplicates
from tests.support.training import dataset, related, train


def noise(seed, rows=30, names="abcd"):
    rng = np.random.default_rng(seed)
    return [
        {"name": n, "X": rng.normal(size=(rows, 40)), "y": rng.normal(size=rows)} for n in names
    ]


def repeated(tasks, times):
    """`times` is one number, or one for each of a task's rows."""
    return [t | {k: np.repeat(t[k], times, axis=0) for k in ("X", "y")} for t in tasks]


@pytest.mark.parametrize("times", [2, 3, 2 + np.arange(18) % 2], ids=["2", "3", "2 or 3"])
def test_a_data_set_given_several_times_gives_the_same_report(times):
    once, again = (
        train(tasks, "bayes", report=True) for tasks in (related(), repeated(related(), times))
    )
    assert again.report == once.report
    assert not once.info.warnings
    assert f"occurs at least {np.min(times)} times" in again.info.warnings[0]


def test_numbers_taken_as_given_keep_every_row():
    settings = {"preprocess": "none", "params": {"gamma": 30, "tol": 1e-10}}
    twice = train(repeated(related(), 2), "mtfl", **settings)
    weighted = train([task | {"weight": [2] * 18} for task in related()], "mtfl", **settings)
    assert twice.info.fit.objective == pytest.approx(weighted.info.fit.objective)


@pytest.mark.parametrize(
    "tasks",
    [
        repeated(noise(0), 1 + np.arange(30) % 3),
        [task | {"name": f"{task['name']}{k}"} for task in noise(0, names="a") for k in range(3)],
    ],
    ids=["within tasks", "across tasks"],
)
def test_copies_are_held_out_together(tasks):
    model = train(tasks, "mtfl", params={"shared_mean": True})
    assert model.report.model.overall["rmse"] > 0.75
    assert not model.report.sharing_helped
    assert "rows are copies of other rows" in model.info.warnings[0]


def test_sparse_rows_and_classes_are_compared_too():
    tasks = repeated(related(2, width=12), 1 + np.arange(18) % 2)
    dense = Duplicates(dataset(tasks)).original
    assert len(set(dense)) == 3 * 18
    stored = [task | {"X": sparse.csr_array(task["X"])} for task in tasks]
    assert np.array_equal(Duplicates(dataset(stored)).original, dense)


@pytest.mark.parametrize("rows", [30, 300, 3000])
@pytest.mark.parametrize("noise", [0, 1])
def test_rows_that_agree_by_chance_are_not_copies(rows, noise):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (4, rows, 4))
    y = X[..., 0] + X[..., 1] + noise * rng.normal(size=(4, rows)) > 2
    found = Duplicates.of(dataset([{"name": str(t), "X": X[t], "y": y[t]} for t in range(4)]), True)
    assert (found.given, found.original) == (1, None)


def test_tasks_that_label_the_same_rows_are_not_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X[:, 0] + 0.3 * rng.normal(size=(3, 200)) > 0
    assert (
        Duplicates(dataset([{"name": str(t), "X": X, "y": y[t]} for t in range(3)])).original
        is None
    )
