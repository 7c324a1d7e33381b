"""`loss: quantile`, from the fit to the report."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

from jointfit.errors import InputError
from tests.support.training import assert_adds_up, dataset, reloaded, train

LEVEL = {"loss": "quantile", "quantile": 0.9}


def skewed(rows, seed):
    """Five tasks whose noise has a long upper tail, and grows with the first column."""
    rng = np.random.default_rng(seed)
    X = rng.random((5, rows, 2))
    y = (
        3 * X[..., 1]
        + np.arange(5)[:, None] / 3
        + (0.2 + X[..., 0]) * rng.exponential(1, (5, rows))
    )
    return [{"name": f"t{t}", "X": X[t], "y": y[t]} for t in range(5)]


def test_auto_searches_blends_and_reports_by_the_pinball_loss():
    model, tested = reloaded(train(skewed(100, 0), params=LEVEL)), skewed(1000, 1)
    y = np.concatenate([task["y"] for task in tested])
    predicted = np.concatenate([model.predict(task["X"], task["name"]) for task in tested])
    assert (y < predicted).mean() == pytest.approx(0.9, abs=0.03)
    pinball, report = mean_pinball_loss(y, predicted, alpha=0.9), model.report
    assert model.evaluate(dataset(tested)).overall["pinball"] == pytest.approx(pinball)
    assert report.metric == "pinball"
    assert {point.params["loss"] for point in report.search} == {"quantile"}
    # A baseline that predicted the mean would have nearly twice the loss.
    for scores in report.model, report.independent, report.pooled, report.boosted:
        assert scores.overall["pinball"] == pytest.approx(pinball, rel=0.3)
    assert_adds_up(model, tested[0]["X"][:5], "t0")


def test_one_task_comes_close_to_the_linear_programme():
    task = skewed(500, 2)[0]
    X, y, w, b = task["X"], task["y"], cp.Variable(2), cp.Variable()
    errors = y - X @ w - b
    least = cp.Problem(cp.Minimize(cp.sum(cp.maximum(0.9 * errors, -0.1 * errors)))).solve() / 500
    model = train([task], "independent", params=LEVEL | {"ridge": 1e-6})
    assert least <= mean_pinball_loss(y, model.predict(X, "t0"), alpha=0.9) < 1.01 * least


def test_a_model_has_one_quantile():
    with pytest.raises(InputError, match="one quantile"):
        train(skewed(20, 0), "pooled", params=LEVEL | {"quantile": [0.1, 0.9]})
    with pytest.raises(InputError, match="only for `loss: quantile`"):
        train(skewed(20, 0), "pooled", params={"quantile": 0.9})
