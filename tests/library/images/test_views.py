"""Texts and images in one space, and views of other columns."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jointfit import InputError, JointClassifier
from jointfit.api_types import TrainSpec
from jointfit.embedding.image_runtime import ImageRuntime
from jointfit.schema.schema import Schema
from jointfit.training.additions import add_tasks
from jointfit.training.job import Training
from jointfit.training.updates import update
from tests.support.images import photos, toy_image_encoder
from tests.support.text import requests, toy_encoder
from tests.support.training import assert_adds_up, dataset, encoded_rows, related, reloaded, train

pytestmark = pytest.mark.filterwarnings("error::jointfit.JointfitWarning")
EYE, TOY = toy_image_encoder(), toy_encoder()
PAIRED = [requests("a", 30), photos("photos", 60, labelled=False, language="a")]
NEW = photos("photos", 30, seed=1)
QUICK = {"params": {"ridge": 0.1}, "report": False}


def accuracy(model, task):
    return np.mean(np.array(model.predict(task["X"], task["name"])) == task["y"])


@pytest.mark.parametrize("encoders", [[EYE], [EYE, TOY]])
def test_labelled_texts_teach_a_photo_task_that_has_no_label(encoders):
    model = reloaded(train(PAIRED, encoders=encoders, params={"methods": ["pooled"]}))
    assert accuracy(model, NEW) == 1
    assert model.info.image_encoders == ["eye"]
    assert "60 rows that hold two views align them" in model.report.summary
    explained = assert_adds_up(model, NEW["X"], "photos")
    assert_allclose(explained.to_frame()["text"], 0, atol=1e-12)


def test_labelled_photos_teach_a_text_task():
    tasks = [
        photos("photos"),
        photos("pairs", 60, 2, False, "a"),
        requests("a") | {"y": [None] * 9},
    ]
    model = train(tasks, "pooled", encoders=[EYE, TOY], text_encoder="toy", **QUICK)
    assert accuracy(model, requests("a", 30, seed=1)) == 1


def test_transform_puts_a_text_beside_the_photos_of_its_topic():
    model = train(PAIRED, "pooled", encoders=[EYE, TOY], text_encoder="toy", **QUICK)
    texts = model.transform(requests("a", 30, seed=1)["X"], "a")
    nearest = (texts @ model.transform(NEW["X"], "photos").T).argmax(axis=1)
    assert_allclose(nearest % 3, np.arange(30) % 3)


@pytest.mark.parametrize("space", ["shared", "per_task"])
def test_without_pairs_mtnmf_connects_the_tasks_through_their_labels(space):
    tasks, options = [requests("a", 30), photos("photos", 30)], {"feature_space": space}
    plan = Training(dataset(tasks, **options), TrainSpec(), encoders=[EYE]).plan()
    assert "mtnmf" in {family.method for family in plan.families}
    params = {"n_components": 3, "ridge": 0.1, "view_agreement": 0, "task_coupling": 1}
    model = train(tasks, "mtnmf", options=options, encoders=[EYE], params=params, report=False)
    model = reloaded(add_tasks(model, dataset([photos("more", seed=2)], **options)))
    assert accuracy(model, NEW) == accuracy(model, NEW | {"name": "more"}) == 1
    texts = model.transform(requests("a", 30)["X"], "a")
    nearest = (texts @ model.transform(NEW["X"], "photos").T).argmax(axis=1)
    assert np.mean(nearest % 3 == np.arange(30) % 3) > 0.8


def test_each_image_is_embedded_once_a_job_with_progress():
    tasks, shown = [photos("a", 12, seed=7), photos("b", 12, seed=8)], []
    with (
        patch.object(ImageRuntime, "_run", autospec=True, side_effect=ImageRuntime._run) as run,
        patch("cachetools.LRUCache.get", return_value=None),
    ):
        first = Training(dataset(tasks), TrainSpec(method="independent"), encoders=[EYE])
        first.run(shown.append)
        other = Training(dataset(tasks), TrainSpec(method="pooled"), encoders=[EYE])
        other.corpus.restore(first.corpus.dump())
        other.run()
    assert run.call_count == 24
    assert_allclose(np.diff(shown[:24]), first.corpus.share / 24)


def test_an_update_keeps_the_encoder_and_the_alignment():
    model = train(PAIRED, "pooled", encoders=[EYE], **QUICK)
    newer, rows = update(model, [dataset(PAIRED)], dataset([photos("photos", 3, 5, True, "a")]))
    assert (accuracy(reloaded(newer), NEW), rows.n_rows) == (1, 93)


def test_the_stored_image_encoders_are_searched():
    model = train([photos("a", 30)], "pooled", encoders=[EYE, toy_image_encoder("other")])
    assert model.info.params["image_features"] == model.info.image_encoders[0]
    data, encoders = dataset([photos("a", 30)]), [EYE, toy_image_encoder("other")]
    families = Training(data, TrainSpec(method="pooled"), encoders=encoders).plan().families
    assert {family.candidates[0]["image_features"] for family in families} == {"eye", "other"}


def test_images_can_be_left_out():
    model = train(PAIRED, "pooled", image_encoder="none", **QUICK)
    assert (model.info.image_encoders, accuracy(model, PAIRED[0])) == ([], 1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"encoders": [TOY]}, "jointfit encoders add Xenova/dinov2-small"),
        ({"encoders": [TOY], "image_encoder": "toy"}, "No image encoder is named 'toy'"),
        ({"encoders": [EYE], "text_encoder": "eye"}, "No text encoder is named 'eye'"),
        ({"image_encoder": "none"}, "leaves this data set with no feature"),
    ],
)
def test_requests_that_cannot_work_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        train([photos("a")], **fields)


def test_the_estimator_takes_bytes():
    X, new = pd.DataFrame(photos("a")["X"]), pd.DataFrame(NEW["X"])
    estimator = JointClassifier("pooled", {"ridge": 0.1}, image_encoder=EYE)
    assert estimator.fit(X, photos("a")["y"]).predict(new).tolist() == NEW["y"]


def two_views(n=200):
    """`b_1` is twice `a_1`, and the last 50 rows lack the view `b`."""
    a = np.random.default_rng(0).normal(size=(n, 2))
    rows = pd.DataFrame(np.hstack([a, 2 * a + 1]), columns=["a_1", "a_2", "b_1", "b_2"])
    rows.iloc[-50:, 2:] = None
    return {"name": "t", "X": rows.replace({np.nan: None}).to_dict("records"), "y": a[:, 0]}


def test_a_missing_view_is_predicted_from_the_others():
    X = encoded_rows(dataset([two_views()], views={"a": ["a_*"], "b": ["b_1", "B_2"]}))
    slope, intercept = np.polyfit(X[:-50, 0], X[:-50, 2], 1)
    assert_allclose(X[-50:, 2], slope * X[-50:, 0] + intercept, atol=1e-3)


def test_views_are_as_declared_and_reach_the_methods():
    data = dataset([two_views()], views={"b": ["b_*"]})
    assert {k: v.tolist() for k, v in Schema.of(data).views.items()} == {
        "b": [2, 3],
        "table": [0, 1],
    }
    tasks = Training(data, TrainSpec(method="regmvmt"))._tasks
    assert [view.tolist() for view in tasks.view_columns()] == [[2, 3, 4, 5], [0, 1]]


@pytest.mark.parametrize("method", ["pooled", "bayes"])
def test_one_view_gives_the_model_of_its_columns_alone(method):
    tasks, params = related(rows=30), {"ridge": 1} if method == "pooled" else {}
    options = {"views": {"first": ["1-2"]}}
    model = train(tasks, method, options=options, params=params | {"view": "first"}, report=False)
    alone = train([t | {"X": t["X"][:, :2]} for t in tasks], method, params=params, report=False)
    X = tasks[0]["X"]
    assert_allclose(reloaded(model).predict(X, "a"), alone.predict(X[:, :2], "a"), atol=0.02)
    with pytest.raises(InputError, match="has the views 'first' and 'table'"):
        train(tasks, method, options=options, params={"view": "second"})
    families = Training(dataset(tasks, **options), TrainSpec()).plan().families
    assert {f.candidates[0].get("view") for f in families if f.method == method} > {
        "first",
        "table",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": {"a": ["c_*"]}}, "names 'c_\\*', which is no feature column"),
        ({"views": {"a": ["a_*"], "b": ["*_1"]}}, "'a_1' is in both the views"),
        ({"views": {"a": ["a_*"]}, "feature_space": "per_task"}, "needs `feature_space: shared`"),
    ],
)
def test_views_that_cannot_be_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        dataset([two_views()], **options)
