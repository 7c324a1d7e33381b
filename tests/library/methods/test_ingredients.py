import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.data.tasks import Tasks
from jointfit.errors import ConflictError
from jointfit.transforms.base import TransformContext
from jointfit.transforms.nystroem import Nystroem
from tests.support.training import dataset, reloaded, train


def documents(seed, labelled, unlabelled):
    """Word counts from two topics, in tasks that each have a vocabulary of their own."""
    topics = np.random.default_rng(0).gamma(1, size=(3, 1, 400))
    topics = topics * np.random.default_rng(1).lognormal(0, 0.6, size=(3, 2, 400))
    rng, y = np.random.default_rng(seed), np.arange(labelled + unlabelled) % 2
    return [
        {
            "name": str(t),
            "X": rng.poisson(rates[y] / 10),
            "y": [*y[:labelled].tolist(), *[None] * unlabelled],
        }
        for t, rates in enumerate(topics)
    ]


def test_self_training_learns_from_unlabelled_rows():
    own = {"feature_space": "per_task"}
    tasks, test = documents(2, 8, 200), dataset(documents(3, 200, 0), **own)
    plain, taught = (
        train(tasks, "independent", params={"self_training": on}, options=own)
        for on in (False, True)
    )
    assert (
        taught.evaluate(test).overall["accuracy"] > plain.evaluate(test).overall["accuracy"] + 0.1
    )


def test_the_report_does_not_credit_sharing_with_the_gain_of_self_training():
    report = train(
        documents(2, 20, 200), "bayes", params={"self_training": True}, report=True
    ).report
    assert report.versus_independent.verdict == "better"
    assert not report.sharing_helped
    assert "The unlabelled rows helped" in report.summary


def test_nystroem_features_reproduce_their_kernel():
    X = np.random.default_rng(0).normal(size=(30, 3))
    tasks = Tasks(("a",), np.array([0, 30]), (X,), True, X[:, 0])
    features, transformed = Nystroem.fit_transform(tasks, 30, TransformContext())
    added = transformed.X[:, 3:]
    distances = ((X[:, None] - X) ** 2).sum(axis=2)
    kernel = np.mean([np.exp(-distances / width) for width in features.bandwidths], axis=0)
    assert_allclose(added @ added.T / (X**2).sum(axis=1).mean(), kernel, atol=1e-6)


def test_auto_stays_linear_when_bending_gains_next_to_nothing():
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], size=(6, 9))
    tasks = [{"name": str(t), "X": X, "y": X @ rng.normal(1, 0.5, 9)} for t in range(40)]
    assert train(tasks).coefficients("0").outputs


def test_auto_takes_nonlinear_features_when_the_truth_bends():
    def tasks(seed):
        X = np.random.default_rng(seed).normal(size=(6, 25, 2))
        return [
            {"name": str(t), "X": x, "y": np.sin(2 * x[:, 0]) * x[:, 1] + t}
            for t, x in enumerate(X)
        ]

    model = reloaded(train(tasks(0)))
    bent = model.blend.heaviest_first[0].params
    assert bent["nonlinear_features"]
    assert model.evaluate(dataset(tasks(1))).overall["rmse"] < 0.45
    assert not model.coefficients("0").member.params["nonlinear_features"]
    with pytest.raises(ConflictError, match="nonlinear_features"):
        train(tasks(0), "bayes", params=bent).coefficients("0")
