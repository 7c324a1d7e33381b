import asyncio
import csv
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from jointfit.model.model import Model
from jointfit.model.predictor import Answer
from jointfit_app.models import answering
from jointfit_app.models.cache import Loaded
from jointfit_app.models.rendering import write_csv
from tests.support.api import COLUMNS, QUICK, ROW, fitted, own_api, problem, store_model, tasks

LABELS = ["=1+1", "@home", "plain"]
FILE = {
    "files": ("new.csv", b"visits,task,extra,size,age\n2,b,x,-1,0.5\n0,a,y,0,1\n2,a,z,-1,0.5\n")
}
SAME_ROWS = {"X": [ROW, [1, 0, 0], ROW], "task": ["b", "a", "a"]}


@pytest.fixture
def base(embedded):
    return f"/v1/models/{store_model(embedded.db).id}"


@pytest.fixture(scope="module")
def classifier(embedded):
    return f"/v1/models/{embedded.train(embedded.upload(tasks(labels=LABELS)), **QUICK)}"


@pytest.mark.parametrize(
    "X",
    [
        [ROW],
        [dict(zip(COLUMNS[::-1], ROW[::-1], strict=True))],
        {"format": "csr", "shape": [1, 3], "indptr": [0, 3], "indices": [0, 1, 2], "data": ROW},
        {"format": "coo", "shape": [1, 3], "row": [0, 0, 0], "col": [0, 1, 2], "data": ROW},
    ],
)
def test_every_matrix_form_gives_the_librarys_answer(embedded, base, X):
    reply = embedded.call("POST", f"{base}/tasks/b/predict", json={"X": X})
    assert reply["predictions"] == pytest.approx(fitted(0).predict([ROW], "b"))
    assert "classes" not in reply
    reply = embedded.call("POST", f"{base}/tasks/b/transform", json={"X": X})
    np.testing.assert_allclose(reply["features"], fitted(0).transform([ROW], "b"))
    assert (reply["member"]["method"], reply["member"]["weight"]) == ("mtfl", 1)


def test_a_big_batch_equals_its_rows(embedded, base):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    reply = embedded.call("POST", f"{base}/tasks/a/predict", json={"X": X.tolist()})
    np.testing.assert_allclose(reply["predictions"], fitted(0).predict(X, "a"))


def test_classes_come_with_probabilities(embedded, classifier):
    reply = embedded.call("POST", f"{classifier}/tasks/a/predict", json={"X": [ROW, [-2, 2, 0]]})
    assert reply["classes"] == LABELS
    assert reply["predictions"] == [LABELS[i] for i in np.argmax(reply["probabilities"], axis=1)]
    np.testing.assert_allclose(np.sum(reply["probabilities"], axis=1), 1)


@pytest.mark.parametrize(
    ("X", "status"),
    [
        ([[1, 2]], 422),
        ([ROW, [1]], 422),
        ([[1, "two", 3]], 422),
        ([[1.7e308, -1.7e308, 1.7e308]], 422),
        ([{"age": 1}], 422),
        (None, 422),
        ({"format": "csr", "shape": [1, 3], "indptr": [0, 1], "indices": [7], "data": [1]}, 422),
        ({"format": "coo", "shape": [2 * 10**9, 3], "row": [], "col": [], "data": []}, 413),
    ],
)
@pytest.mark.parametrize("route", ["predict", "transform"])
def test_bad_rows_are_refused(embedded, base, route, X, status):
    problem(embedded.http.post(f"{base}/tasks/a/{route}", json={"X": X}), status)


def test_an_unknown_task_names_near_matches_or_uses_what_is_shared(embedded):
    model_id = embedded.train(embedded.upload(tasks(["london", "leeds"])), **QUICK)
    path, body = f"/v1/models/{model_id}/tasks/lundon/predict", {"X": [ROW]}
    assert "london" in problem(embedded.http.post(path, json=body), 404, "unknown_task")
    short = embedded.call("POST", f"{path}?unknown_task=shared", json=body)
    assert short == embedded.call("POST", f"{path}?unknown_task=%73hared", json=body)
    assert len(short["predictions"]) == 1
    problem(embedded.http.post(f"{path}?unknown_task=guess", json=body), 422)


def test_transform_without_a_shared_space_names_methods_that_have_one(embedded):
    model_id = embedded.train(embedded.upload(tasks()), method="independent", report=False)
    reply = embedded.http.post(f"/v1/models/{model_id}/tasks/a/transform", json={"X": [ROW]})
    assert "mtfl" in problem(reply, 409)


def test_a_file_is_answered_in_its_order_as_json_is(service):
    base = f"/v1/models/{store_model(service.db).id}"
    from_file = service.call("POST", f"{base}/predict", files=FILE)
    from_json = service.call("POST", f"{base}/predict", json=SAME_ROWS)
    assert from_file["tasks"] == from_json["tasks"] == SAME_ROWS["task"]
    pairs = zip(*SAME_ROWS.values(), strict=True)
    expected = pytest.approx([fitted(0).predict([row], task)[0] for row, task in pairs])
    assert from_file["predictions"] == expected
    assert from_json["predictions"] == expected


def test_a_file_sent_to_a_tasks_route_is_told_where_to_go(embedded, base):
    reply = embedded.http.post(f"{base}/tasks/a/predict", files=FILE)
    assert "{ref}/predict" in problem(reply, 415)


def test_files_name_their_tasks_as_at_upload(embedded, base):
    files = [
        ("files", (name, b"age,size,visits,site\n0.5,-1,2,a\n")) for name in ("1.csv", "2.csv")
    ]
    for form, expected in [({"task_names": ["b", "a"]}, "ba"), ({"task_column": "site"}, "aa")]:
        reply = embedded.call("POST", f"{base}/predict", files=files, data=form)
        assert reply["tasks"] == list(expected)
        assert reply["predictions"] == pytest.approx(
            [fitted(0).predict([ROW], t)[0] for t in expected]
        )


def test_a_file_may_leave_its_task_to_the_form(embedded, base):
    files = {"files": ("new.csv", b"age,size,visits\n0.5,-1,2\n")}
    reply = embedded.call("POST", f"{base}/predict", files=files, data={"task": "b"})
    assert reply["predictions"] == pytest.approx(fitted(0).predict([ROW], "b"))
    stranger = {"files": files, "data": {"task": "c"}}
    problem(embedded.http.post(f"{base}/predict", **stranger), 404, "unknown_task")
    assert embedded.call("POST", f"{base}/predict?unknown_task=shared", **stranger)["tasks"] == [
        "c"
    ]
    short = {"files": ("new.csv", b"task,age,size\na,1,2\n")}
    assert "visits" in problem(embedded.http.post(f"{base}/predict", files=short), 422)


@pytest.mark.parametrize("request_", [{"files": FILE}, {"json": SAME_ROWS}])
def test_csv_holds_the_same_numbers_and_no_formula(embedded, classifier, request_):
    expected = embedded.call("POST", f"{classifier}/predict", **request_)
    reply = embedded.http.post(f"{classifier}/predict", headers={"Accept": "text/csv"}, **request_)
    assert reply.headers["content-type"] == "text/csv; charset=utf-8"
    assert json.loads(reply.headers["jointfit-warnings"]) == expected["warnings"]
    header, *rows = csv.reader(io.StringIO(reply.text))
    assert header == ["task", "prediction", *(f"probability_{label}" for label in LABELS)]
    assert [row[1].removeprefix("'") for row in rows] == expected["predictions"]
    assert [list(map(float, row[2:])) for row in rows] == expected["probabilities"]


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        *[(text, f"'{text}") for text in ["=1+1", "+A1", "-1+2", "@x", "\t1", " =1", "\r=1"]],
        *[(text, text) for text in ["+1", "-1", "-0.5", "a=b", 'a,"=1']],
        (-0.1 - 0.2, "-0.30000000000000004"),
    ],
)
def test_only_what_a_spreadsheet_would_run_is_escaped(value, cell):
    text = io.StringIO(newline="")
    write_csv(Answer(predictions=[value], probabilities=None, warnings=[], tasks=[value]), text)
    text.seek(0)
    assert list(csv.reader(text))[1] == [cell, cell]


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("*/*", "application/json"),
        ("text/csv, */*", "text/csv"),
        ("application/json, text/csv", "application/json"),
        ("application/json;q=0.5, Text/CSV; charset=utf-8", "text/csv"),
        ("text/csv;q=0", "application/json"),
    ],
)
def test_accept_chooses_the_format(embedded, base, accept, kind):
    reply = embedded.http.post(f"{base}/predict", json=SAME_ROWS, headers={"Accept": accept})
    assert reply.headers["content-type"].startswith(kind)


def test_only_a_model_that_has_been_quick_runs_on_the_event_loop(monkeypatch):
    clock, loaded = [0.0], Loaded("id", None, None, fitted(0), 0, 0)
    for name in ("perf_counter", "thread_time"):
        monkeypatch.setattr(answering, name, lambda: clock[0])

    def place(seconds):
        def work():
            clock[0] += seconds
            return "loop" if threading.current_thread() is threading.main_thread() else "thread"

        return asyncio.run(answering.compute(SimpleNamespace(row_turns=None), loaded, 100, work))

    assert [place(seconds) for seconds in (1, 0, 0, 1, 0)] == ["thread"] * 2 + ["loop"] * 3
    assert [place(1) for _ in range(5)] == ["loop"] * 3 + ["thread"] * 2


def test_a_big_batch_holds_up_no_other_request(sqlite, monkeypatch):
    started, finish, answer = threading.Event(), threading.Event(), Model.answer

    def slow_when_big(self, X, task, **options):
        if len(X) > 1:
            started.set()
            assert finish.wait(60)
        return answer(self, X, task, **options)

    monkeypatch.setattr(Model, "answer", slow_when_big)
    with own_api(sqlite) as api, ThreadPoolExecutor(1) as pool:
        path = f"/v1/models/{store_model(api.db).id}/tasks/a/predict"
        for _ in range(3):
            api.call("POST", path, json={"X": [ROW]})
        batch = pool.submit(api.call, "POST", path, json={"X": [ROW] * 5000})
        assert started.wait(60)
        api.call("POST", path, json={"X": [ROW]})
        finish.set()
        assert len(batch.result()["predictions"]) == 5000
