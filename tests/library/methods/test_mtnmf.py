import io
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from jointfit.api_types import TrainSpec
from jointfit.errors import InputError, UnknownTaskError
from jointfit.io.options import ReadOptions
from jointfit.methods import mtnmf
from jointfit.methods.base import FitContext
from jointfit.methods.mtnmf import MTNMF, MTNMFParams
from jointfit.model.model import load
from jointfit.schema.read import read_tasks
from jointfit.training.job import Training, add_tasks
from tests.support.heterogeneous import own_features, predicted
from tests.support.needs import need_data

GIVEN = {"n_components": 4, "ridge": 1.0, "view_agreement": 0.1, "task_coupling": 1.0}


def fitted(tasks, **params):
    return MTNMF().fit(tasks, MTNMFParams(**GIVEN | params), FitContext())


def dataset(tasks, chosen):
    rows = [
        {
            "name": tasks.names[t],
            "X": tasks.matrix(t),
            "y": [None if np.isnan(y) else "abcd"[int(y)] for y in tasks.y[tasks.rows(t)]],
        }
        for t in chosen
    ]
    return read_tasks(rows, ReadOptions(feature_space="shared" if tasks.shared else "per_task"))


def test_the_export_holds_h_and_each_w_and_transform_is_xw():
    tasks = own_features(0, 3)
    spec = TrainSpec(method="mtnmf", params=GIVEN, preprocess="none")
    model = Training(dataset(tasks, [0, 1]), spec).run()
    grown, file = add_tasks(model, dataset(tasks, [2])), io.BytesIO()
    grown.save(file)

    arrays, loaded = np.load(io.BytesIO(file.getvalue())), load(io.BytesIO(file.getvalue()))

    assert np.array_equal(arrays["H"], model.blend.members[0].fit.space.H)
    assert arrays["H"].shape == (4, 3)
    for t, (name, X) in enumerate(zip(tasks.names, tasks.blocks, strict=True)):
        np.testing.assert_allclose(loaded.transform(X, name), X @ arrays[f"W_{t}"])


def test_a_replaced_task_takes_its_own_place_in_the_space():
    tasks, other = own_features(0, 2), own_features(1, 2, widths=(11, 7, 7))
    model = Training(dataset(tasks, [0, 1, 2]), TrainSpec(method="mtnmf", params=GIVEN)).run()

    changed = add_tasks(model, dataset(other, [0]), replace=True)

    assert changed.transform(other.blocks[0], "task 0").shape == (24, 4)
    X = tasks.blocks[2]
    assert np.array_equal(changed.transform(X, "task 2"), model.transform(X, "task 2"))


def test_a_task_never_seen_has_predictions_but_no_basis():
    tasks = own_features(0, 2, widths=(12,) * 3, shared=True)
    model = Training(dataset(tasks, [0, 1]), TrainSpec(method="mtnmf", params=GIVEN)).run()
    X = tasks.matrix(2)
    assert np.mean(model.predict(X, "new", unknown_task="shared") == list("ab" * 12)) > 0.9
    with pytest.raises(UnknownTaskError):
        model.transform(X, "new", unknown_task="shared")


@pytest.mark.parametrize("classes", [2, 3])
def test_with_shared_features_a_task_needs_no_labels_rows_or_second_class(classes):
    shape = {"widths": (18,) * 5, "shared": True}
    tasks, test = own_features(0, classes, **shape), own_features(1, classes, labelled=24, **shape)
    task = tasks.row_task
    hidden = (task == 2) | ((task == 3) & (np.arange(len(task)) % 24 > 0))
    tasks = replace(tasks, y=np.where(hidden, np.nan, tasks.y)).keep(task != 4)

    first = fitted(tasks.subset([0, 1]))
    added = MTNMF().extend(first, MTNMFParams(**GIVEN), tasks.subset([2, 3, 4]), FitContext())

    for fit in (fitted(tasks), added):
        right = np.bincount(test.row_task, predicted(fit.head, test) == test.y) / 24
        assert right.min() > 0.85
        assert fit.warnings == ()


def test_a_task_that_shares_no_class_gets_a_warning():
    (warning,) = fitted(own_features(0, [(0, 1), (1, 2), (3, 4)])).warnings
    assert "task 'task 2'" in warning
    assert "label_map" in warning
    assert fitted(own_features(0, 2, widths=(9,))).warnings == ()


def test_alpha_goes_to_the_task_that_it_names():
    tasks = own_features(0, 2)
    plain, named = (fitted(tasks, alpha=a, max_iter=1).space.W for a in (1, {"task 1": 50}))
    assert [np.allclose(a, b) for a, b in zip(plain, named, strict=True)] == [True, False, True]
    with pytest.raises(InputError, match=r"'tusk 1'.*Did you mean 'task 1'"):
        MTNMF().check(MTNMFParams(alpha={"tusk 1": 2}), "classification", tasks.names, 9)


def test_a_very_wide_basis_keeps_only_the_rows_in_use(monkeypatch):
    tasks = own_features(0, 2)
    tasks.blocks[1][:, 5:20] = 0
    whole = fitted(tasks).space
    monkeypatch.setattr(mtnmf, "_MOST_CELLS", 0)

    compact = whole.restore(*fitted(tasks).space.dump())

    assert compact.W[1].shape == (15, 4)
    X = sparse.csr_array(np.random.default_rng(0).random((5, 30)))
    np.testing.assert_allclose(compact.transform(X, 1), whole.transform(X, 1))
    np.testing.assert_allclose(compact.loadings(1).toarray(), whole.loadings(1))


def test_the_grid_thins_on_costly_data_but_keeps_what_was_given():
    small, costly = own_features(0, 2, widths=(40,) * 2), own_features(0, 2, widths=(40,) * 900)
    counts = [len(MTNMF().candidates(tasks, MTNMFParams())) for tasks in (small, costly)]
    assert counts == [81, 3]
    assert {c.n_components for c in MTNMF().candidates(costly, MTNMFParams(n_components=3))} == {3}


def test_default_settings_beat_the_paper_on_sentiment():
    need_data()
    from benchmarks import data

    draw = data.CASES["Sentiment, private"](100)
    rows = read_tasks(data.as_tasks(draw.train), ReadOptions(feature_space="per_task"))
    model = Training(rows, TrainSpec(method="mtnmf", problem="classification")).run()

    right = [np.mean(model.predict(X, name) == y) for name, (X, y) in draw.test.items()]
    assert np.mean(right) > 0.718
    assert model.info.fit.converged
