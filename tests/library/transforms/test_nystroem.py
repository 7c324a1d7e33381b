import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.errors import ConflictError
from jointfit.transforms.base import TransformContext
from jointfit.transforms.nystroem import Nystroem
from tests.support.training import dataset, reloaded, train


def test_nystroem_features_reproduce_their_kernel():
    X = np.random.default_rng(0).normal(size=(30, 3))
    tasks = Tasks(("a",), np.array([0, 30]), (X,), True, X[:, 0])
    features, transformed = Nystroem.fit_transform(tasks, 30, TransformContext())
    added = transformed.X[:, 3:]
    distances = ((X[:, None] - X) ** 2).sum(axis=2)
    kernel = np.mean([np.exp(-distances / width) for width in features.bandwidths], axis=0)
    assert_allclose(added @ added.T / (X**2).sum(axis=1).mean(), kernel, atol=1e-6)


def test_nonlinear_features_follow_a_truth_that_bends():
    model = reloaded(train(bent_tasks(0), "bayes", params={"nonlinear_features": 128}))
    assert model.evaluate(dataset(bent_tasks(1))).overall["rmse"] < 0.45
    with pytest.raises(ConflictError, match="nonlinear_features"):
        model.coefficients("0")


def test_wide_sparse_rows_are_explained_without_being_made_dense():
    X = sparse.random_array((1000, 50_000), density=1e-4, format="csr", rng=0)
    task = {"name": "a", "X": X, "y": np.random.default_rng(0).normal(size=1000)}
    params = {"nonlinear_features": 4, "ridge": 1}
    model = train([task], "pooled", params=params, preprocess="none", report=False)
    explainer = model.predictor.explainer(model.schema.align(X, 0))
    tracemalloc.start()
    base, terms = explainer.split()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # The rows, made dense, would take 400 MB.
    assert_allclose(base + terms.sum(axis=1), model.predict(X), atol=1e-9)


def test_auto_bends_without_them_and_still_has_coefficients():
    model = reloaded(train(bent_tasks(0)))
    assert model.blend.heaviest_first[0].method == "gp"
    assert model.evaluate(dataset(bent_tasks(1))).overall["rmse"] < 0.45
    assert model.coefficients("0").outputs


def bent_tasks(seed):
    X = np.random.default_rng(seed).normal(size=(6, 25, 2))
    return [
        {"name": str(t), "X": x, "y": np.sin(2 * x[:, 0]) * x[:, 1] + t} for t, x in enumerate(X)
    ]
