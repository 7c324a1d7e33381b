import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from jointfit import Client, JointClassifier, JointRegressor, load
from jointfit.client import JobError, ServiceError
from jointfit.errors import InputError
from tests.support.commands import ENDLESS, saved, table, unique
from tests.support.files import flats

QUICK = {"method": "mtfl", "params": {"gamma": 0.1, "tol": 1e-12}, "preprocess": "none"}
FRAME = table()
X, Y, TASK = FRAME[["a", "b", "c"]], FRAME.y, FRAME.task


def by_task(values):
    return {name: values[(name == TASK).to_numpy()] for name in TASK.unique()}


@pytest.fixture(scope="module")
def client(embedded):
    with Client(embedded.url) as connected:
        yield connected


@pytest.fixture(scope="module")
def model(client, tmp_path_factory):
    file = saved(FRAME, tmp_path_factory.mktemp("client") / "data.csv")
    return client.train(client.upload(file), **QUICK)


@pytest.fixture(scope="module")
def expected(client, model):
    predictions = client.predict(model, X.to_numpy(), TASK).predictions
    np.testing.assert_allclose(predictions, Y, atol=0.5)
    return predictions


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param([FRAME], id="frame"),
        pytest.param([FRAME.set_index("task")], id="frame indexed by task"),
        pytest.param([by_task(FRAME.drop(columns="task"))], id="frames by task"),
        pytest.param([X.set_axis(range(100, 40, -1)), Y, TASK], id="X with another index"),
        pytest.param([np.asfortranarray(X), Y.to_numpy(), TASK.to_numpy()], id="arrays"),
        pytest.param([X.to_numpy().tolist(), list(Y), list(TASK)], id="lists"),
        pytest.param([sparse.coo_matrix(X), Y, TASK], id="sparse"),
        pytest.param([by_task(X.to_numpy()), by_task(Y)], id="arrays by task"),
    ],
)
def test_every_form_of_data_trains_the_same_model(client, expected, arguments):
    trained = client.train(client.upload(*arguments), **QUICK)
    assert trained.tasks == ["north", "south", "east"]
    found = client.predict(trained, X.to_numpy(), TASK).predictions
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param([FRAME], id="frame"),
        pytest.param([FRAME[["c", "y", "b", "a"]], TASK], id="frame and tasks"),
        pytest.param([pd.DataFrame(X.to_numpy()), TASK], id="frame without names"),
        pytest.param([X.to_dict("records"), list(TASK)], id="records"),
        pytest.param([sparse.csc_array(X), TASK], id="sparse"),
    ],
)
def test_every_form_of_rows_predicts_the_same(client, model, expected, arguments):
    answer = client.predict(model, *arguments)
    assert answer.tasks == list(TASK)
    np.testing.assert_allclose(answer.predictions, expected, rtol=1e-12)


def test_float32_is_sent_exactly(client, model):
    rows = X.to_numpy(np.float32)
    assert client.predict(model, rows, "east") == client.predict(model, rows.astype(float), "east")


def test_pandas_types_and_missing_values(client):
    frame = X.assign(
        day=pd.date_range("2024-01-01", periods=60).where(np.arange(60) > 0),
        kind=pd.Categorical(["p", "q", None] * 20),
        count=pd.array([1, None, 3, 4] * 15, dtype="Int64"),
        flag=Y > 1,
    )
    y = pd.array([*np.where(Y > 0, "up", "down")[:-1], None], dtype="string")
    answers = []
    for dataset in client.upload(frame, y, TASK), client.upload(frame.assign(task=TASK, y=y)):
        assert [task.n_labelled for task in dataset.tasks] == [20, 20, 19]
        trained = client.train(dataset, method="mtfl", params=QUICK["params"])
        answers += [
            client.predict(trained, frame, TASK),
            client.predict(trained, frame.assign(task=TASK)),
        ]
    assert list(answers[0].to_frame()) == [
        "task",
        "prediction",
        "probability_down",
        "probability_up",
    ]
    for answer in answers[1:]:
        np.testing.assert_allclose(answer.probabilities, answers[0].probabilities, atol=1e-5)


def test_any_text_names_a_task(client, tmp_path):
    names = ["007", "..", "north/east", "Zürich ?#%2F"]
    frame = table(names)
    trained = client.train(client.upload(frame), **QUICK)
    offline = load(client.export(trained, tmp_path / "model.npz"))
    rows = X.to_numpy()[:2]
    for name in names:
        assert client.coefficients(trained, name).task == name
        np.testing.assert_allclose(
            client.transform(trained, rows, name), offline.transform(rows, name)
        )
        np.testing.assert_allclose(
            client.predict(trained, rows, name).predictions, offline.predict(rows, name)
        )


def test_lists_are_read_across_pages(client):
    name, dataset = unique("paged"), client.upload(FRAME)
    for _ in range(3):
        client.train(dataset, name=name, **QUICK)
    assert [entry.version for entry in client.models(name=name, page_size=2)] == [3, 2, 1]


def test_a_refusal_carries_the_cause(client, model):
    with pytest.raises(ServiceError, match="north") as raised:
        client.predict(model, X, "nort")
    for error in raised.value, pickle.loads(pickle.dumps(raised.value)):
        assert (error.status, error.code) == (404, "unknown_task")
        assert error.request_id


def test_waiting_reports_progress_times_out_and_sees_a_cancellation(client):
    job = client.submit(client.upload(FRAME), **ENDLESS)
    seen = []
    try:
        with pytest.raises(TimeoutError):
            client.wait(job, timeout=0.5, progress=seen.append)
    finally:
        client.cancel(job)
    assert {state.id for state in seen} == {job.id}
    with pytest.raises(JobError) as raised:
        client.wait(job)
    assert raised.value.job.status == "cancelled"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([X, Y], "which task"),
        ([X, Y[:5], TASK], "5 values for 60 rows"),
        ([X, Y, TASK.where(TASK.index != 3)], "missing for row 3"),
        ([X.assign(a=np.inf), Y, TASK], "infinite"),
        ([X, Y.where(Y > 0, np.inf), TASK], "infinite"),
        ([X.set_axis([*"aab"], axis=1), Y, TASK], "two columns named 'a'"),
        ([by_task(X), {"north": Y}], "same tasks"),
        ([X.to_numpy()], "labels"),
        (["data.csv", Y], "own labels"),
    ],
)
def test_what_json_would_garble_is_refused(client, arguments, cause):
    with pytest.raises(InputError, match=cause):
        client.upload(*arguments)


SHOPS = FRAME.rename(columns={"task": "shop", "y": "sales"}).set_axis(range(160, 100, -1))
SHOPS = SHOPS.assign(shop=pd.factorize(TASK)[0] + 7, code=["01", "02", "x"] * 20)
ROLES = {"task_column": "shop", "label_columns": ["sales"]}


@pytest.fixture(scope="module")
def shops(client):
    return client.train(client.upload(SHOPS, **ROLES), method="independent")


@pytest.mark.parametrize("rows", [SHOPS, SHOPS.set_index(["shop", "code"])], ids=["plain", "multi"])
def test_answers_join_back_to_their_rows(client, shops, tmp_path, rows):
    offline = load(client.export(shops, tmp_path / "model.npz"))
    found = client.predict(shops, rows, interval=0.8).to_frame()
    assert list(found) == ["task", "prediction", "lower", "upper"]
    assert found.task.tolist() == SHOPS.shop.tolist()
    assert rows.assign(p=found.prediction).eval("abs(p - sales)").max(skipna=False) < 1
    pd.testing.assert_frame_equal(offline.answer(rows, interval=0.8).to_frame(), found)
    given = client.predict(shops, rows, SHOPS.shop.to_numpy(), interval=0.8)
    pd.testing.assert_frame_equal(given.to_frame(), found)
    for explained in client.explain(shops, rows), offline.explain(rows):
        summed = explained.to_frame().sum(axis=1)
        pd.testing.assert_series_equal(summed, found.prediction, check_names=False)


def test_tasks_that_were_filled_in_are_the_services(client, shops):
    rows = SHOPS[:2].assign(shop=[None, 8])
    for task in None, rows.shop:
        found = client.predict(shops, rows, task, default_task="9", keep_columns=["a"]).to_frame()
        assert (found.task.tolist(), found.a.tolist()) == (["9", "8"], rows.a.tolist())


def test_rows_are_evaluated_as_the_training_rows_were_read(client, shops, tmp_path):
    rows, offline = SHOPS[:2], load(client.export(shops, tmp_path / "model.npz"))
    expected = pytest.approx(np.abs(offline.predict(rows) - rows.sales).mean())
    before = {dataset.id for dataset in client.datasets()}
    for scores in (
        client.evaluate(shops, rows),
        client.evaluate(shops, pl.from_pandas(rows.iloc[:, ::-1])),
        client.evaluate(shops, Path(saved(rows, tmp_path / "rows.csv"))),
        client.evaluate(shops, rows.drop(columns=["shop", "sales"]), y=rows.sales, task=rows.shop),
        client.evaluate(shops, rows.drop(columns="sales"), y=rows.sales),
        offline.evaluate(rows),
        offline.evaluate(rows.drop(columns="sales"), y=rows.sales),
    ):
        assert scores.overall["mae"] == expected
    with pytest.raises(ServiceError, match="lacks the column 'a'"):
        client.evaluate(shops, rows.drop(columns="a"))
    assert {dataset.id for dataset in client.datasets()} == before


def test_a_table_where_an_id_belongs_is_named(client):
    with pytest.raises(InputError, match=r"not a DataFrame\. `upload`"):
        client.train(FRAME.assign(id=1))


@pytest.mark.parametrize(
    ("estimator", "fields"),
    [
        (JointRegressor, {"method": "auto"}),
        (JointClassifier, {"method": "bayes", "report": True}),
    ],
)
def test_an_estimator_predicts_as_the_services_model_does(client, estimator, fields):
    rows = flats(45).astype({"rooms": "category"}).rename(columns={"task": "town"})
    rows["note"] = [
        f"a {row.plan} flat with {row.rooms} rooms, no. {row.Index}" for row in rows.itertuples()
    ]
    y = rows.pop("y") + rows.price / 200
    y = np.where(y > y.median(), "dear", "cheap") if estimator is JointClassifier else y
    weights = 1 + np.arange(45) % 3
    dataset = client.upload(rows.assign(y=y, w=weights), task_column="town", weight_column="w")
    assert {"category", "date", "text"} <= {column["kind"] for column in dataset.columns}
    remote = client.train(dataset, seed=3, text_encoder="none", **fields)
    local = estimator(task_column="town", random_state=3, **fields)
    local.fit(rows, y, sample_weight=weights)
    assert (local.model_.info.method, local.model_.info.params) == (remote.method, remote.params)
    assert local.report_.model.overall == client.report(remote).model.overall
    for found, expected in (
        (local.predict_frame(rows, interval=0.8), client.predict(remote, rows, interval=0.8)),
        (local.explain(rows).to_frame(), client.explain(remote, rows)),
    ):
        pd.testing.assert_frame_equal(found, expected.to_frame(), rtol=1e-12)
