"""What `mtnmf`, `mtda`, `tsvm` and `nmf` all promise, on tasks with features of their own."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from jointfit.errors import InputError
from jointfit.methods import METHODS
from jointfit.methods.base import FitContext
from tests.support.heterogeneous import own_features, predicted

NAMES = ["mtnmf", "mtda", "tsvm", "nmf"]
OVERLAPPING = [(0, 1, 2), (1, 3), (0, 2, 3)]
WIDTHS = (20, 32, 24)


def fitted(name, tasks, **given):
    method = METHODS[name]
    candidates = method.candidates(tasks, method.params(**given))
    params = candidates[len(candidates) // 2]
    return method.fit(tasks, params, FitContext()), params


@pytest.mark.parametrize("classes", [2, OVERLAPPING])
@pytest.mark.parametrize("name", NAMES)
def test_it_learns_and_scores_only_a_tasks_own_classes(name, classes):
    fit, _ = fitted(name, own_features(0, classes, widths=WIDTHS))
    test = own_features(1, classes, widths=WIDTHS, labelled=24)

    assert np.mean(predicted(fit.head, test) == test.y) > 0.85
    if classes != 2:
        possible = np.isfinite(fit.head.score_tasks(test))
        assert np.array_equal(possible, test.task_classes()[test.row_task])


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_an_added_task_learns_and_the_others_stay(name, shared):
    shape = {"widths": (24,) * 3 if shared else WIDTHS, "shared": shared}
    classes = [(0, 1, 2), (1, 2, 3), (0, 3)]
    tasks, test = own_features(0, classes, **shape), own_features(1, classes, labelled=24, **shape)
    fit, params = fitted(name, tasks.subset([0, 1]))

    grown = METHODS[name].extend(fit, params, tasks.subset([2]), FitContext())

    for t in (0, 1):
        X = test.matrix(t)
        assert np.array_equal(grown.head.scores(X, t), fit.head.scores(X, t))
    X = test.matrix(2)
    assert np.mean(grown.head.scores(X, 2).argmax(axis=1) == test.y[test.rows(2)]) > 0.85
    taken = grown.head.take_tasks(np.array([2, 0]))
    assert np.array_equal(taken.scores(X, 0), grown.head.scores(X, 2))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", NAMES)
def test_degenerate_tasks_give_finite_scores(name, classes):
    tasks = own_features(0, classes, widths=(8, 8, 8, 8, 1))
    tasks.blocks[0][[0, 20]], tasks.blocks[0][:, 2], tasks.blocks[1][:] = 0, 0, 0
    y = tasks.y.copy()
    y[tasks.rows(2)] = np.where(np.arange(24) < 5, 1, np.nan)
    y[tasks.rows(3)] = np.where(np.arange(24) < 1, 0, np.nan)
    tasks = replace(tasks, y=y)

    fit, _ = fitted(name, tasks)

    assert np.isfinite(fit.head.score_tasks(tasks)).all()
    assert fit.warnings == ()
    assert set(predicted(fit.head, tasks)[tasks.rows(2)]) == {1}
    assert set(predicted(fit.head, tasks)[tasks.rows(3)]) == {0}


@pytest.mark.parametrize("name", NAMES)
def test_a_path_gives_what_single_fits_give(name):
    method, tasks = METHODS[name], own_features(0, 3)
    candidates = method.candidates(tasks, method.params())
    candidates = candidates[:2] + candidates[-2:]
    for params, fit in zip(candidates, method.path(tasks, candidates, FitContext()), strict=True):
        alone = method.fit(tasks, params, FitContext()).head.score_tasks(tasks)
        np.testing.assert_allclose(fit.head.score_tasks(tasks), alone, atol=1e-2)


@pytest.mark.parametrize("name", ["tsvm", "nmf"])
def test_a_method_that_shares_nothing_ignores_the_other_tasks(name):
    tasks = own_features(0, [(0, 1), (1,)], widths=(12, 12), shared=True)
    together, params = fitted(name, tasks)
    for t in (0, 1):
        alone = METHODS[name].fit(tasks.subset([t]), params, FitContext())
        np.testing.assert_allclose(together.head.scores(tasks.X, t), alone.head.scores(tasks.X, 0))


@pytest.mark.parametrize("name", ["mtnmf", "nmf"])
def test_a_negative_value_is_refused_by_place(name):
    tasks = own_features(0, 2)
    tasks.blocks[1][:, 0], tasks.blocks[1][3, 7] = 0, -1
    with pytest.raises(InputError, match="task 'task 1' has one in column 7"):
        fitted(name, tasks)


@pytest.mark.parametrize("name", ["mtnmf", "mtda", "nmf"])
def test_more_components_than_features_are_refused(name):
    with pytest.raises(InputError, match="is 10, but the narrowest task has only 9"):
        fitted(name, own_features(0, 2), n_components=10)


def test_tsvm_without_unlabelled_weight_is_liblinears_svm():
    tasks = own_features(0, 3)
    fit, _ = fitted("tsvm", tasks, C=0.5, unlabelled_weight=0)
    X, y = tasks.blocks[0][:12], tasks.y[:12]
    # liblinear penalises the intercept, less the larger its constant column is.
    peer = LinearSVC(C=0.5, dual=False, tol=1e-12, intercept_scaling=1000).fit(X, y)
    np.testing.assert_allclose(fit.head.scores(X, 0), peer.decision_function(X), atol=1e-2)


def test_mtda_takes_the_nearest_labelled_row_in_its_projection():
    tasks = own_features(0, 3)
    head = fitted("mtda", tasks)[0].head
    projection, new = head.task(1)[0], np.random.default_rng(1).random((200, 30)) * 2
    peer = KNeighborsClassifier(1).fit(tasks.blocks[1][:12] @ projection, tasks.y[:12])
    assert np.array_equal(head.scores(new, 1).argmax(axis=1), peer.predict(new @ projection))
