import gzip
import http.client
import json
import tempfile
from contextlib import closing

import pytest
from sqlalchemy import func, select

from jointfit_app.storage.blobs import Blob
from tests.support.api import QUICK, ROW, own_api, problem, store_model, tasks

CSV = b"town,size,note,rent\nyork,30,a,600.5\nyork,50,b,820\nbath,40,c,900\nbath,70,d,\n"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder of this process and of its children."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_json_is_stored_listed_and_deleted_leaving_its_model(service):
    created = service.http.post("/v1/datasets", json={"name": "Zürich", "tasks": tasks()})
    assert created.status_code == 201
    dataset, path = created.json(), created.headers["location"]
    assert (dataset["name"], dataset["feature_space"]) == ("Zürich", "shared")
    assert dataset["tasks"][1] == {"name": "b", "n_rows": 16, "n_labelled": 16, "n_features": 3}
    assert service.call("GET", path) == dataset
    listed = service.call("GET", "/v1/datasets", params={"limit": 1})["items"][0]
    assert (listed["id"], listed["n_tasks"], listed["n_rows"]) == (dataset["id"], 2, 32)

    model_id = service.train(dataset["id"], **QUICK)
    assert service.http.delete(path).status_code == 204
    problem(service.http.get(path), 404)
    problem(service.http.delete(path), 404)
    assert service.call("POST", f"/v1/models/{model_id}/tasks/a/predict", json={"X": [ROW]})


def test_a_preview_shows_the_columns_and_stores_nothing(embedded):
    def stored():
        return [item["id"] for item in embedded.call("GET", "/v1/datasets")["items"]]

    before, files = stored(), {"files": ("rents.csv.gz", gzip.compress(CSV))}
    columns = embedded.call("POST", "/v1/datasets/preview", files=files)["columns"]
    assert [column["suggested"] for column in columns] == ["task", None, None, "label"]
    assert columns[3]["cells"] == ["600.5", "820", "900", ""]
    assert stored() == before
    problem(embedded.http.post("/v1/datasets/preview", json={}), 415)
    problem(embedded.http.post("/v1/datasets/preview", files={"files": ("a.csv", b"%PDF")}), 422)


def test_a_form_carries_lists_objects_and_blanks(service):
    options = {
        "name": "007",
        "task_column": "town",
        "label_columns": "rent",
        "ignore_columns": ["note"],
        "label_map": json.dumps({"york": {"820": 821}}),
        "sparse_records": "false",
        "index_base": "1",
        "problem": "",
    }
    files = {"files": ("../../rents.csv.gz", gzip.compress(CSV))}
    dataset = service.call("POST", "/v1/datasets", files=files, data=options)
    assert dataset["name"] == "007"
    assert [tuple(task.values()) for task in dataset["tasks"]] == [
        ("york", 2, 2, 1),
        ("bath", 2, 1, 1),
    ]


def test_each_file_is_a_task_named_after_it(embedded):
    names = ["Zürich", "007", 'a; "b"']
    files = [("files", (f"{name}.csv", b"x,y\n1,2.5\n2,4\n")) for name in names]
    dataset = embedded.call("POST", "/v1/datasets", files=files)
    assert [task["name"] for task in dataset["tasks"]] == names


def test_a_name_as_dotnet_sends_it(embedded):
    body = (
        b"--b\r\nContent-Disposition: form-data; name=files; "
        b'filename="=?utf-8?B?WsO8cmljaC5jc3Y=?="'
        b"; filename*=utf-8''Z%C3%BCrich.csv\r\n\r\nx,y\n1,2\n\r\n--b--\r\n"
    )
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    dataset = embedded.call("POST", "/v1/datasets", content=body, headers=form)
    assert dataset["tasks"][0]["name"] == "Zürich"


def test_bad_uploads_name_their_cause_and_leave_nothing(store, scratch):
    good = {"files": ("a.csv", b"x,y\n1,2.5\n2,4\n")}
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    part = (
        b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.csv"\r\n\r\nx,y\n1,2\n'
    )
    ragged = [{"name": "north", "X": [[1, 2], [3]], "y": [1, 2]}]
    with own_api(store) as api:
        for request, status, cause in [
            ({"json": {"tasks": ragged}}, 422, "north"),
            ({"json": {"tasks": tasks(), "name": "a\0b"}}, 422, "name"),
            ({"files": good, "data": {"name": "a\0b"}}, 422, "name"),
            ({"files": good, "data": {"colour": "red"}}, 422, "colour"),
            ({"files": good, "data": {"problem": ["regression"] * 2}}, 422, "one value"),
            ({"files": good, "data": {"label_map": "{"}}, 422, "label_map"),
            ({"files": {"file": good["files"]}}, 422, "`files`"),
            ({"files": {"files": (None, "a.csv")}}, 422, "`files`"),
            ({"files": {"name": (None, "a")}}, 422, "no file"),
            ({"files": {"files": ("empty.csv", b"")}}, 422, "empty.csv"),
            ({"content": part, "headers": form}, 400, "Unexpected end"),
            ({"content": b"nonsense", "headers": form}, 400, "multipart"),
            (
                {"content": part, "headers": {"Content-Type": "multipart/form-data"}},
                400,
                "boundary",
            ),
            ({"content": CSV, "headers": {"Content-Type": "text/csv"}}, 415, "text/csv"),
        ]:
            assert cause in problem(api.http.post("/v1/datasets", **request), status), request
        assert api.call("GET", "/v1/datasets")["items"] == []
        with api.db.session() as session:
            assert session.scalar(select(func.count()).select_from(Blob)) == 0
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/jobs", "/v1/models/m/tasks/a/predict"])
def test_a_declared_size_past_the_limit_is_refused_before_the_body(embedded, path):
    with closing(http.client.HTTPConnection(embedded.url.removeprefix("http://"))) as connection:
        connection.request("POST", path, headers={"Content-Length": str(2**40)})
        reply = connection.getresponse()
        assert (reply.status, json.load(reply)["code"]) == (413, "limit_exceeded")


def test_each_limit_on_size_names_its_setting(sqlite):
    limits = {
        "max_upload_bytes": 4000,
        "max_file_bytes": 1000,
        "max_upload_files": 2,
        "max_json_bytes": 500,
    }
    with own_api(sqlite, **limits) as api:
        model = f"/v1/models/{store_model(api.db).id}"
        for path, request, setting in [
            ("/v1/datasets", {"content": iter([b" " * 3000] * 2)}, "UPLOAD_BYTES"),
            ("/v1/datasets", {"files": {"files": ("a.csv", b"1" * 1001)}}, "FILE_BYTES"),
            ("/v1/datasets", {"files": [("files", ("a.csv", CSV))] * 3}, "UPLOAD_FILES"),
            ("/v1/datasets", {"files": {"name": (None, "n" * 600)}}, "JSON_BYTES"),
            ("/v1/jobs", {"content": iter([b" " * 600])}, "JSON_BYTES"),
            (f"{model}/tasks/a/predict", {"content": iter([b" " * 600])}, "JSON_BYTES"),
            (f"{model}/predict", {"content": iter([b" " * 600])}, "JSON_BYTES"),
            (f"{model}/predict", {"content": b" " * 600}, "JSON_BYTES"),
        ]:
            assert f"JOINTFIT_MAX_{setting}" in problem(api.http.post(path, **request), 413)


def test_every_route_for_files_takes_more_than_a_json_body(sqlite):
    with own_api(sqlite, max_json_bytes=500) as api:
        ref, paths = store_model(api.db).id, api.call("GET", "/openapi.json")["paths"]
        for_files = [path for path in paths if "multipart/form-data" in json.dumps(paths[path])]
        assert len(for_files) >= 6
        rows = b"task,age,size,visits,y\n" + b"".join(b"a,1,2,%d,4.5\n" % n for n in range(200))
        for path in for_files:
            reply = api.http.post(path.format(ref=ref), files={"files": ("a.csv", rows)})
            assert reply.is_success, (path, reply.text)


@pytest.mark.parametrize(
    ("setting", "value", "code"),
    [("parse_memory_bytes", 2**20, "memory_limit"), ("parse_seconds", 0.001, "time_limit")],
)
def test_parsing_is_stopped_at_its_limits(sqlite, scratch, setting, value, code):
    files = {"files": ("a.csv.gz", gzip.compress(b"x,y\n" + b"1.5,2.5\n" * 1_000_000))}
    with own_api(sqlite, **{setting: value}) as api:
        assert setting.upper() in problem(api.http.post("/v1/datasets", files=files), 413, code)
        assert api.call("GET", "/v1/datasets")["items"] == []
    assert list(scratch.iterdir()) == []
