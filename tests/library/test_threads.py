import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from jointfit import JointRegressor, MTFLRegressor
from jointfit.errors import InputError
from jointfit.methods.mtfl import MTFL
from jointfit.solvers.task_threads import allowed_threads

TREES = {"n_trees": 5, "n_leaves": 8, "levels": "categories"}


def rows(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 40))
    return X, X[:, 0] * X[:, 1] + rng.normal(size=n), np.arange(n) % 5


@pytest.fixture
def asked(monkeypatch):
    """The numbers of threads that LightGBM is told to train and predict with, and BLAS has."""
    found, update, predict = set(), lightgbm.Booster.update, lightgbm.Booster.predict

    def updating(booster, **options):
        found.update([booster.params["num_threads"], allowed_threads()])
        return update(booster, **options)

    def predicting(booster, X, **options):
        found.add(options["num_threads"])
        return predict(booster, X, **options)

    monkeypatch.setattr(lightgbm.Booster, "update", updating)
    monkeypatch.setattr(lightgbm.Booster, "predict", predicting)
    return found


@pytest.mark.parametrize("n_jobs", [None, 2, -1])
def test_a_small_fit_uses_one_thread(asked, n_jobs):
    with threadpool_limits(2):
        JointRegressor("boost", TREES, n_jobs=n_jobs).fit(*rows(500))
        assert allowed_threads() == 2
    assert asked == {1}


def test_a_large_fit_follows_n_jobs_and_gives_the_same_model(asked):
    (X, y, task), answers = rows(6000), []
    for n_jobs in (1, 2):
        asked.clear()
        estimator = JointRegressor("boost", TREES, report=False, n_jobs=n_jobs).fit(X, y, task)
        answers.append(estimator.predict(X, task))
        assert asked == {n_jobs}
    assert_array_equal(*answers)


@pytest.mark.parametrize(("n", "expected"), [(500, 1), (6000, 2)])
def test_the_estimator_of_one_method_follows_n_jobs_too(monkeypatch, n, expected):
    found, fit = [], MTFL.fit
    monkeypatch.setattr(MTFL, "fit", lambda *given: found.append(allowed_threads()) or fit(*given))
    MTFLRegressor(gamma=1.0, n_jobs=2).fit(*rows(n))
    assert found == [expected]


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_n_jobs_is_a_number_of_threads(n_jobs):
    with pytest.raises(InputError, match="n_jobs"):
        JointRegressor("pooled", n_jobs=n_jobs).fit(*rows(50))
