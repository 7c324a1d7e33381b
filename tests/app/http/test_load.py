"""One request can neither take the API's memory nor hold up the small ones."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from jointfit.methods.graph import GraphParams
from jointfit_app.child.process import Child
from jointfit_app.inference.schemas import InferenceRequest
from jointfit_app.jobs.schemas import AddTasksRequest, JobRequest
from jointfit_app.models.schemas import Evaluation
from tests.support import deployment
from tests.support.api import QUICK, ROW, own_api, problem, store_model, tasks

LIMIT = 20_000


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    settings = {"max_reply_bytes": LIMIT, "parse_slots": 1, "worker_concurrency": 1}
    with deployment.embedded(tmp_path_factory.mktemp("limited"), **settings) as service:
        yield service


def bodies(model, rows):
    X = [ROW] * rows
    tensors = [
        {"name": "X", "shape": [rows, 3], "datatype": "FP64", "data": X},
        {"name": "task", "shape": [1], "datatype": "BYTES", "data": ["a"]},
    ]
    empty = {"format": "coo", "shape": [rows, 3], "row": [], "col": [], "data": []}
    return [
        (f"/v1/models/{model}/tasks/a/predict", {"X": X}),
        (f"/v1/models/{model}/tasks/a/predict", {"X": empty}),
        (f"/v1/models/{model}/tasks/a/transform", {"X": X}),
        (f"/v1/models/{model}/predict", {"X": X, "task": "a"}),
        (f"/v2/models/{model}/infer", {"inputs": tensors}),
    ]


def test_a_reply_past_the_limit_is_refused_with_the_rows_that_would_fit(limited):
    labels = [f"class {k} " * 10 for k in range(8)]
    model = limited.train(limited.upload(tasks(labels=labels, rows=32)), **QUICK)
    for k, (path, body) in enumerate(bodies(model, 1000)):
        detail = problem(limited.http.post(path, json=body), 413, "reply_too_large")
        assert "JOINTFIT_MAX_REPLY_BYTES" in detail
        most = int(detail.split("at most ")[1].split()[0])
        fitting = limited.http.post(path, json=bodies(model, most)[k][1]).raise_for_status()
        assert LIMIT / 2 < len(fitting.content) < 1.1 * LIMIT
        problem(limited.http.post(path, json=bodies(model, most + 1)[k][1]), 413)
    file = {"files": ("a.csv", b"age,size,visits\n" + b"1,2,3\n" * 1000)}
    assert len(limited.http.post(f"/v1/models/{model}/predict", files=file).content) > 5 * LIMIT


def test_a_name_that_the_reply_repeats_counts(limited):
    path = f"/v1/models/{store_model(limited.db).id}/predict?unknown_task=shared"
    limited.call("POST", path, json={"X": [ROW] * 100, "task": "new"})
    problem(limited.http.post(path, json={"X": [ROW] * 100, "task": "new" * 100}), 413)


def test_coefficients_past_the_limit_point_to_the_export(limited):
    wide = [{"name": "a", "X": [[n] * 300 for n in range(4)], "y": [0.5, 1, 2.5, 3]}]
    model = limited.train(limited.upload(wide), **QUICK)
    assert "export" in problem(limited.http.get(f"/v1/models/{model}/tasks/a/coefficients"), 413)


def test_a_small_file_is_predicted_while_uploads_take_every_slot(sqlite, monkeypatch):
    reading, finish, call = threading.Event(), threading.Event(), Child.call

    def slow_to_read(child, function, *arguments, **limits):
        if arguments[0].get("function") == "read_dataset":
            reading.set()
            finish.wait(100)
        return call(child, function, *arguments, **limits)

    monkeypatch.setattr(Child, "call", slow_to_read)
    with own_api(sqlite, parse_slots=1) as api, ThreadPoolExecutor() as pool:
        path = f"/v1/models/{store_model(api.db).id}/predict"
        uploads = [pool.submit(api.upload, tasks()) for _ in range(2)]
        assert reading.wait(60)
        api.call("POST", path, files={"files": ("a.csv", b"age,size,visits\n1,2,3\n")})
        assert not any(upload.done() for upload in uploads)
        finish.set()
        assert all(upload.result() for upload in uploads)


MANY = 20_000
_KEYS = dict.fromkeys(map(str, range(MANY)), 0)


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        (JobRequest, _KEYS),
        (Evaluation, _KEYS),
        (InferenceRequest, {"inputs": [_KEYS]}),
        (AddTasksRequest, {"tasks": [], "ignore_columns": [0] * MANY, "label_map": _KEYS}),
        (GraphParams, {"edges": [0] * MANY}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_body_of_many_faults_costs_no_more_to_refuse_than_one_of_few(schema, body):
    with pytest.raises(ValidationError) as refusal:
        schema.model_validate(body)
    assert refusal.value.error_count() <= 3


def test_kept_columns_count_where_records_lack_them(limited):
    path, X = f"/v1/models/{store_model(limited.db).id}/predict", [{}] * 100
    body = {"X": X, "task": "a", "keep_columns": list(map(str, range(100)))}
    problem(limited.http.post(path, json=body), 413, "reply_too_large")
