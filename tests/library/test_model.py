import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

from jointfit import load
from jointfit.api_types import TrainSpec
from jointfit.errors import ConflictError, FormatError, InputError, UnknownTaskError
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.additions import add_tasks
from jointfit.training.job import Training
from tests.support.training import dataset, exported, related, train

NAMES = list("uvwxyz")


def named(tasks):
    return [
        task | {"X": task["X"] * [1, 10, 100, 1, 1, 1] + 50, "feature_names": NAMES}
        for task in tasks
    ]


def by_hand(weights, X):
    return X @ [weights.weights[name] for name in NAMES] + weights.intercept


@pytest.mark.parametrize("method", ["mtfl", "bayes", "pooled", "independent"])
def test_coefficients_are_in_the_users_units(method):
    tasks = named(related())
    model, X = train(tasks, method), tasks[1]["X"]
    (output,) = model.coefficients("b").outputs
    assert_allclose(by_hand(output, X), model.predict(X, "b"))
    assert_allclose(by_hand(output.common, X) + by_hand(output.deviation, X), by_hand(output, X))
    if method != "independent":
        assert_allclose(by_hand(output.common, X), model.predict(X, "new", unknown_task="shared"))


def test_the_positive_class_and_the_threshold_decide():
    tasks = named(related(2, spread=1))
    model, X = train(tasks, "bayes", positive_class="class 0", threshold=0.9), tasks[0]["X"]
    p = model.predict_proba(X, "a")[:, 0]
    assert ((p > 0.5) & (p < 0.9)).any()
    assert ((model.predict(X, "a") == "class 0") == (p >= 0.9)).all()
    assert_allclose(expit(by_hand(model.coefficients("a").outputs[0], X)), p)


def test_evaluate_scores_labelled_rows_of_the_tasks_given():
    model, (task,) = train(related(2), "bayes"), related(2, "b", unlabelled=5, seed=4)
    scores = model.evaluate(dataset([task]))
    assert [(t.name, t.n) for t in scores.tasks] == [("b", 18)]
    expected = log_loss(task["y"][:18], model.predict_proba(task["X"][:18], "b"))
    assert scores.overall["log_loss"] == pytest.approx(expected)


def test_rows_of_several_tasks_are_answered_in_order():
    tasks = related()
    model, X = train(tasks, "bayes"), tasks[0]["X"][:4]
    expected = [model.predict(row[None], name)[0] for row, name in zip(X, "cabc", strict=True)]
    assert_allclose(model.answer(X, list("cabc")).predictions, expected)


def test_an_unknown_task_is_refused_with_near_matches():
    model = train(related(names=["north", "south"]), "independent")
    with pytest.raises(UnknownTaskError, match="Did you mean task 'north'"):
        model.predict([[1] * 6], "nort")
    with pytest.raises(ConflictError, match="no common part"):
        model.predict([[1] * 6], "east", unknown_task="shared")


def test_rows_too_large_to_compute_with_are_refused():
    with pytest.raises(InputError, match="Row 1"):
        train(related(), "bayes").predict([[1] * 6, [1.7e308, -1.7e308] * 3], "a")


@pytest.mark.parametrize(
    ("new", "error", "message"),
    [
        (related(2, "a"), ConflictError, "already has task 'a'"),
        (related(3, "d"), InputError, "'class 2'"),
        (related(2, "d", width=4), InputError, "'d' has 4 features, and the model needs 6"),
    ],
)
def test_tasks_that_do_not_fit_the_model_are_refused(new, error, message):
    with pytest.raises(error, match=message):
        add_tasks(train(related(2), "bayes"), dataset(new))


def test_a_damaged_or_foreign_export_is_refused():
    whole, pickled, data = exported(train(related(), "bayes")), io.BytesIO(), io.BytesIO()
    np.savez(pickled, manifest=np.array([{}], dtype=object))
    dataset(related()).save(data)
    for content in (b"", whole[: len(whole) // 2], pickled.getvalue(), data.getvalue()):
        with pytest.raises(FormatError, match="jointfit model"):
            load(io.BytesIO(content))


@pytest.mark.parametrize(
    "names",
    [[7, 3], [7.0, 3.0], [True, False], pd.to_datetime(["2024-01-01", "2024-02-01"]), ["b ", "a"]],
    ids=["integers", "floats", "booleans", "dates", "text"],
)
def test_rows_take_their_tasks_as_a_column_in_any_type(names):
    x = np.arange(20.0) % 7
    frame = pd.DataFrame({"shop": list(names) * 10, "x": x, "y": x * np.tile([2, -1.5], 10)})
    spec = TrainSpec(method="mtfl", params={"gamma": 1e-6, "intercept_ridge": 1e-6})
    model = Training(read_frame(frame, ReadOptions(task_column="shop")), spec).run()
    rows, arrow = frame[["x"]], pa.Table.from_pandas(frame)
    for given in (
        (frame,),
        (arrow,),
        (frame.set_index("shop"),),
        (frame.to_dict("records"),),
        (rows, frame.shop),
        (rows, arrow["shop"]),
        (rows.to_numpy(), frame.shop.to_numpy()),
        (rows, frame.shop.astype("category")),
    ):
        np.testing.assert_allclose(model.predict(*given), frame.y, atol=1e-3)
        np.testing.assert_allclose(
            model.transform(*given)[::2], model.transform(rows[::2], names[0])
        )
    for task, cause in (
        (None, "column 'shop'"),
        ([names[0], None] * 10, "missing for row 1"),
        (frame.shop[:3], "20 rows but 3 task names"),
        (frame[["shop"]].to_numpy(), "a single column"),
    ):
        with pytest.raises(InputError, match=cause):
            model.predict(rows, task)
