"""What holds for every loss."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.targets.kinds import make_target
from jointfit.targets.losses import Loss, loss_named
from jointfit.targets.losses.data_fit import DataFit

CASES = [(loss, k) for loss in Loss.listed for k in (0, 2, 4) if loss.suits(k)]
every_loss = pytest.mark.parametrize(
    ("loss", "n_classes"), CASES, ids=[f"{loss.name}-{k}" for loss, k in CASES]
)


def labelled(n_classes, n=30):
    rng = np.random.default_rng(0)
    y = np.arange(n) % n_classes * 1.0 if n_classes else rng.gamma(2, size=n)
    tasks = Tasks(("a",), np.array([0, n]), (np.ones((n, 1)),), True, y, n_classes)
    tasks = replace(tasks, weights=rng.uniform(0, 3, n), base_score=rng.normal(size=n))
    return tasks, rng.normal(size=(2, n, tasks.n_outputs))


@every_loss
def test_derivatives_match_differences(loss, n_classes):
    tasks, (scores, change) = labelled(n_classes)
    data, step = DataFit.of(loss, tasks), 1e-5 * change
    slope = data.slope(scores)
    rise = data.value(scores + step) - data.value(scores - step)
    assert rise == pytest.approx(-2 * np.vdot(slope.residual, step))
    bend = data.slope(scores - step).residual - data.slope(scores + step).residual
    assert_allclose(bend, 2 * slope.hessian_times(step), atol=1e-11)
    assert (data.values(scores) >= 0).all()


@every_loss
def test_the_constant_leaves_no_gradient(loss, n_classes):
    tasks, (scores, _) = labelled(n_classes)
    # So heavy that the half row of doubt in a class's share is nothing beside them.
    data = DataFit.of(loss, replace(tasks, weights=1e9 * tasks.weights))
    left = data.slope(0 * scores + data.constant()).residual.sum(axis=0)
    assert_allclose(left / 1e9, 0, atol=1e-7)


@pytest.mark.parametrize("name", ["squared", "logistic"])
def test_a_class_that_a_task_lacks_takes_no_part(name):
    loss, (tasks, (scores, _)) = loss_named(name, 4), labelled(3)
    targets, more = loss.targets(tasks), loss.targets(replace(tasks, n_classes=4))
    barred = np.c_[scores, np.full(len(scores), -np.inf)]
    assert_allclose(loss.values(more, barred), loss.values(targets, scores))
    gradient, curvature = loss.gradient_and_curvature(more, barred)
    assert_allclose(gradient[:, :3], loss.gradient_and_curvature(targets, scores)[0])
    assert not gradient[:, 3].any()
    assert not curvature[:, 3].any()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibration_weighs_rows_as_if_repeated(n_classes):
    rng, target = np.random.default_rng(0), make_target(list(range(n_classes)))
    scores = rng.normal(size=(5000, n_classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    counts = np.where(y == scores.argmax(axis=1), 3, rng.integers(2, size=len(y)))
    scores = scores if n_classes > 2 else np.diff(scores)
    weighted = target.calibrate(scores, y, counts / 1000)
    repeated = target.calibrate(scores.repeat(counts, axis=0), y.repeat(counts), None)
    assert weighted.scale == pytest.approx(repeated.scale, rel=0.01)
    assert weighted.scale > 1.5 * target.calibrate(scores, y, None).scale


def test_a_loss_refuses_what_it_cannot_fit():
    with pytest.raises(InputError, match="`squared` or `logistic`"):
        loss_named("poisson", 2)
    tasks, _ = labelled(0)
    with pytest.raises(InputError, match="not negative"):
        loss_named("poisson", 0).targets(replace(tasks, y=-tasks.y))
