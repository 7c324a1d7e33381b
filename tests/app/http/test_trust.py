"""Intervals, explanations, kept columns, the checks' metrics and comparisons, over HTTP."""

import csv
import io
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit import Client
from tests.support.api import (
    COLUMNS,
    QUICK,
    ROW,
    figures,
    fitted,
    own_api,
    problem,
    store_model,
    tasks,
)

FILE = b"id,task,age,size,visits,lower\n007,b,0.5,-1,2,=1+1\n1.50,a,1,0,0,-1e-3\n,b,0,1,0,x\n"
ROWS, TASKS = [ROW, [1, 0, 0], [0, 1, 0]], ["b", "a", "b"]
AS_CSV = {"Accept": "text/csv"}


@pytest.fixture
def stored(embedded):
    return store_model(embedded.db).id


def lines(reply):
    return list(csv.DictReader(io.StringIO(reply.raise_for_status().text)))


def test_every_predict_route_gives_the_librarys_bounds(embedded, stored):
    base, expected = f"/v1/models/{stored}", fitted(0).answer(ROWS, TASKS, interval=0.9)
    one = embedded.call("POST", f"{base}/tasks/b/predict?interval=0.9", json={"X": [ROW]})
    assert one["upper"] == pytest.approx(expected.upper[:1])
    path = f"{base}/predict?interval=0.9"
    for body in {"json": {"X": ROWS, "task": TASKS}}, {"files": {"files": ("new.csv", FILE)}}:
        assert embedded.call("POST", path, **body)["lower"] == pytest.approx(expected.lower)
        rows = lines(embedded.http.post(path, headers=AS_CSV, **body))
        assert [float(row["upper"]) for row in rows] == pytest.approx(expected.upper)
    for level, status in (0, 422), (90, 422), ("nan", 422), (0.999, 409):
        reply = embedded.http.post(f"{base}/tasks/b/predict?interval={level}", json={"X": [ROW]})
        problem(reply, status)


def test_classes_come_as_sets(embedded):
    model = embedded.train(embedded.upload(tasks(labels=["a,b", "=c", "d"])), **QUICK)
    path, body = f"/v1/models/{model}/predict?interval=0.95", {"X": ROWS, "task": TASKS}
    reply = embedded.call("POST", path, json=body)
    assert all(own in both for own, both in zip(reply["predictions"], reply["sets"], strict=True))
    rows = lines(embedded.http.post(path, json=body, headers=AS_CSV))
    assert [json.loads(row["set"]) for row in rows] == reply["sets"]


def test_kept_columns_come_back_as_they_were_written(embedded, stored):
    path = f"/v1/models/{stored}/predict?interval=0.9"
    form = {"files": {"files": ("new.csv", FILE)}, "data": {"keep_columns": ["id", "lower"]}}
    assert embedded.call("POST", path, **form)["kept"]["id"][:2] == ["007", "1.50"]
    rows = lines(embedded.http.post(path, headers=AS_CSV, **form))
    assert [row["id"] for row in rows] == ["007", "1.50", ""]
    assert [row["kept_lower"] for row in rows] == ["'=1+1", "-1e-3", "x"]

    row = dict(zip(COLUMNS, ROW, strict=True))
    body = {"X": [row | {"ID": "007"}, row | {"id": 7}, row], "task": "a", "keep_columns": ["id"]}
    assert embedded.call("POST", path, json=body)["kept"] == {"id": ["007", 7, None]}
    assert "'no'" in problem(embedded.http.post(path, json=body | {"keep_columns": ["no"]}), 422)
    assert "named columns" in problem(embedded.http.post(path, json=body | {"X": ROWS}), 422)


def test_every_explain_route_gives_the_librarys_contributions(embedded, stored, tmp_path):
    base, expected = f"/v1/models/{stored}", fitted(0).explain(ROWS, TASKS)
    one = embedded.call("POST", f"{base}/tasks/b/explain", json={"X": [ROW]})
    assert (one["columns"], one["link"]) == ([*COLUMNS, "task"], "identity")
    assert one["base"][0] + sum(one["contributions"][0]) == pytest.approx(one["predictions"][0])
    (file := tmp_path / "new.csv").write_bytes(FILE)
    with Client(embedded.url) as client:
        assert_allclose(client.explain(stored, ROWS, TASKS).contributions, expected.contributions)
        reply = client.explain(stored, file, keep_columns=["id"])
    assert_allclose(reply.contributions, expected.contributions)
    assert (reply.tasks, reply.kept["id"][0]) == (TASKS, "007")


def test_an_explanation_too_large_to_send_is_refused(sqlite):
    with own_api(sqlite, max_reply_bytes=10_000) as api:
        base, body = f"/v1/models/{store_model(api.db).id}/tasks/a", {"X": [ROW] * 100}
        api.call("POST", f"{base}/predict", json=body)
        problem(api.http.post(f"{base}/explain", json=body), 413, "reply_too_large")


def test_warnings_are_counted_by_model(embedded, stored):
    base, far = f"/v1/models/{stored}", [-9999, 0, 0]
    assert not embedded.call("POST", f"{base}/tasks/a/predict", json={"X": [ROW]})["warnings"]
    reply = embedded.call("POST", f"{base}/tasks/a/predict", json={"X": [far]})
    assert "'age' holds -9,999" in reply["warnings"][0]
    embedded.call("POST", f"{base}/predict", json={"X": [far], "task": "a"})
    gap = b"task,age,size,visits\na,,1,1\n"
    embedded.call("POST", f"{base}/predict", files={"files": ("new.csv", gap)})
    inputs = [
        {"name": "X", "shape": [1, 3], "datatype": "FP64", "data": far},
        {"name": "task", "shape": [1], "datatype": "BYTES", "data": ["a"]},
    ]
    embedded.call("POST", f"/v2/models/{stored}/infer", json={"inputs": inputs})
    counted = figures(embedded.http)
    assert counted["jointfit_prediction_warnings_total", stored] == 4
    assert counted["jointfit_prediction_warnings_total", "new_gap"] >= 1


def test_a_version_is_compared_with_another(embedded, stored):
    worse = embedded.train(embedded.upload(tasks()), method="mtfl", params={"gamma": 1e4})
    new = [task | {"X": np.add(task["X"], [0, 0, 3]).tolist()} for task in tasks("c", rows=90)]
    data = embedded.upload(tasks() + new)
    with Client(embedded.url) as client:
        found = client.evaluate(stored, data, versus=worse)
        assert (found.versus.verdict, found.versus.n) == ("better", 32)
        assert "task 'c'" in found.warnings[0]
        shared = client.evaluate(stored, data, unknown_task="shared")
    assert [own.column for own in shared.drift if own.drifted] == ["visits"]
    body = {"dataset_id": data, "versus": "nothing"}
    problem(embedded.http.post(f"/v1/models/{stored}/evaluate", json=body), 404)
