from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics

from jointfit.targets.calibration import Calibration
from jointfit.targets.kinds import make_target
from jointfit.targets.metrics import Scorer

RNG = np.random.default_rng(0)
TASK = np.repeat([0, 1, 2], [30, 50, 20])
Y = RNG.integers(2, size=100)
# Rounded, so that some scores tie.
P = np.clip((0.3 * Y + 0.7 * RNG.random(100)).round(1), 0.05, 0.95)
PEERS = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "log_loss": metrics.log_loss,
    "accuracy": lambda y, p: metrics.accuracy_score(y, p >= 0.5),
    "balanced_accuracy": lambda y, p: metrics.balanced_accuracy_score(y, p >= 0.5),
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
}


@pytest.mark.parametrize("metric", PEERS)
def test_metrics_and_their_replicates_match_scikit_learn(metric):
    classes, block = 0 if metric in ("rmse", "mae") else 2, np.arange(100) % 4
    scorer = Scorer(make_target(range(classes)), Y.astype(float), TASK, 3, block)
    values = scorer.estimate(metric, np.c_[1 - P, P] if classes else P).values
    for found, left_out in zip(values, range(-1, 4), strict=True):
        kept = block != left_out
        own = [PEERS[metric](Y[kept & (t == TASK)], P[kept & (t == TASK)]) for t in range(3)]
        ranks = metric in ("roc_auc", "average_precision")
        assert_allclose(found, [*own, np.mean(own) if ranks else PEERS[metric](Y[kept], P[kept])])


@pytest.mark.parametrize("metric", PEERS)
def test_whole_weights_count_as_repeated_rows_in_any_unit(metric):
    classes, block = 0 if metric in ("rmse", "mae") else 2, np.arange(100) % 4
    weights, output = np.arange(100) % 3, np.c_[1 - P, P] if classes else P
    scorer, rows = (
        Scorer(make_target(range(classes)), 1.0 * Y, TASK, 3, block),
        np.arange(100).repeat(weights),
    )
    assert_allclose(
        replace(scorer, weights=weights / 1000).estimate(metric, output).values,
        scorer.keep(rows).estimate(metric, output[rows]).values,
    )


def test_a_cross_validated_auc_counts_only_the_pairs_within_a_fold():
    fold = np.random.default_rng(1).integers(3, size=100)
    scorer = Scorer(make_target(range(2)), Y.astype(float), TASK, 3, np.arange(100) % 4, fold)
    pairs = (Y[:, None] > Y) & (TASK[:, None] == TASK) & (fold[:, None] == fold)
    wins = (1 + np.sign(P[:, None] - P)) / 2
    own = [wins[pairs & (t == TASK)].mean() for t in range(3)]
    assert_allclose(scorer.estimate("roc_auc", np.c_[1 - P, P]).values[0], [*own, np.mean(own)])


def test_predicting_the_other_folds_class_share_scores_exactly_chance():
    fold = np.arange(100) % 6
    p = np.array([Y[(t == TASK) & (fold != k)].mean() for t, k in zip(TASK, fold, strict=True)])
    scorer = Scorer(make_target(range(2)), Y.astype(float), TASK, 3, np.arange(100) % 4, fold)
    assert scorer.estimate("roc_auc", np.c_[1 - p, p]).overall == 0.5
    assert scorer.keep(fold < 3).estimate("roc_auc", np.c_[1 - p, p][fold < 3]).overall == 0.5


def test_tasks_with_one_row_a_fold_are_ranked_across_folds():
    task, fold = np.divmod(np.arange(100), 5)
    across, within = (
        Scorer(make_target(range(2)), Y.astype(float), task, 20, fold, own).estimate(
            "roc_auc", np.c_[1 - P, P]
        )
        for own in (None, fold)
    )
    assert within.overall == across.overall


def test_the_jackknife_gives_the_standard_error_of_a_mean():
    scorer = Scorer(make_target(range(0)), np.zeros(100), np.zeros(100, int), 1, np.arange(100))
    assert scorer.estimate("mae", P).errors[-1] == pytest.approx(P.std(ddof=1) / 10)


def test_a_metric_that_is_undefined_for_a_task_is_null():
    scorer = Scorer(
        make_target(range(2)), np.array([0.0, 1, 1, 1]), np.array([0, 0, 1, 1]), 3, np.arange(4)
    )
    scores = scorer.summary(
        ["both", "one class", "empty"], np.c_[[0.8, 0.3, 0.4, 0.1], [0.2, 0.7, 0.6, 0.9]]
    )
    assert [task.metrics["roc_auc"] for task in scores.tasks] == [1, None, None]
    assert [task.metrics["accuracy"] for task in scores.tasks] == [1, 1, None]


def test_calibration_recovers_the_true_odds():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 3))
    two = Calibration.fit(scores[:, :1], (rng.random(20_000) < expit(3 * scores[:, 0] - 1)) * 1)
    many = Calibration.fit(scores, (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1))
    assert_allclose([two.scale, two.bias, many.scale], [3, -1, 2], atol=0.08)
    assert_allclose(many.probabilities(scores), softmax(many.scale * scores, axis=1))


def test_calibration_never_turns_scores_round():
    scores = np.linspace(-1, 1, 50)[:, None]
    assert Calibration.fit(scores, (scores[:, 0] < 0) * 1).scale > 0
