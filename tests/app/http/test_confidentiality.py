"""What a key that is not a full one can learn: no name, and nothing of the training rows."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from tests.support import deployment
from tests.support.api import make_key, until_noticed

TASKS = ["acme-north", "acme-south", "zenith"]
#: The ends of the range of `size`, the last date, and the names that nobody sends.
SECRETS = re.compile(r"7,?311|7,?977|2021-0|acme-south|zenith")
USUAL = {"size": 7500, "opened": "2020-06-01", "plan": "pro"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A service with the models `trees`, `linked` and `numbers`, whose client holds a full key."""
    rng = np.random.default_rng(0)
    sizes = np.linspace(7311, 7977, 30)
    days = (np.datetime64("2020-01-01") + 14 * np.arange(30)).astype(str)
    records = [
        {"size": size, "opened": day, "plan": rng.choice(["free", "pro"])}
        for size, day in zip(sizes, rng.permutation(days), strict=True)
    ]
    with deployment.embedded(tmp_path_factory.mktemp("shop"), worker_concurrency=1) as service:
        labelled = [{"name": name, "y": rng.normal(size=30).tolist()} for name in TASKS]
        frames = [pd.DataFrame(records).assign(task=t["name"], y=t["y"]) for t in labelled]
        pd.concat(frames).to_csv(path := service.folder / "table.csv", index=False)
        table = service.upload_files(path)
        matrix = service.upload([task | {"X": sizes[:, None].tolist()} for task in labelled])
        service.train(table, name="trees", method="boost", report=False)
        service.train(table, name="linked", method="mtfl", params={"gamma": 1})
        service.train(matrix, name="numbers", method="mtfl", params={"gamma": 1})
        service.http.headers.update(make_key(service.db))
        yield service


def csv(text):
    return {"files": {"files": ("rows.csv", text)}}


def tensors(task, size):
    X = {"name": "X", "shape": [1, 1], "datatype": "FP64", "data": [size]}
    named = {"name": "task", "shape": [1], "datatype": "BYTES", "data": [task]}
    return {"json": {"inputs": [X, named]}}


def revealing_requests():
    """Each of them tells a full key one of `SECRETS`."""
    odd = [USUAL | {"size": 1e6}, USUAL | {"opened": "2030-01-01"}]
    for model in ("/v1/models/trees", "/v1/models/linked"):
        for verb in ("predict", "explain"):
            for task in ("acme-sout", "other"):
                yield f"{model}/tasks/{task}/{verb}", {"json": {"X": [USUAL]}}
                yield f"{model}/{verb}", {"json": {"X": [USUAL], "task": [task]}}
            for row in odd:
                yield f"{model}/tasks/acme-north/{verb}", {"json": {"X": [row]}}
                yield f"{model}/{verb}", {"json": {"X": [row] * 400, "task": "acme-north"}}
            yield f"{model}/{verb}", csv("size,opened,plan\n7500,2020-06-01,pro\n")
            yield f"{model}/{verb}", csv("task,size,opened,plan\nother,7500,2020-06-01,pro\n")
            yield f"{model}/{verb}", csv("task,size,opened,plan\nacme-north,1e6,2020-06-01,pro\n")
    yield "/v1/models/linked/tasks/other/transform", {"json": {"X": [USUAL]}}
    yield "/v2/models/numbers/infer", tensors("other", 7500)
    yield "/v2/models/numbers/versions/1/infer", tensors("acme-north", 1e6)


def said(reply):
    """A reply's errors and warnings, wherever it holds them."""
    if not reply.is_success:
        return reply.json()["detail"]
    if "jointfit-warnings" in reply.headers:
        return reply.headers["jointfit-warnings"]
    return str(reply.json().get("parameters", reply.json())["warnings"])


@pytest.mark.parametrize("accept", ["application/json", "text/csv"])
def test_a_predict_only_key_is_told_of_the_fault_and_not_of_the_training_data(shop, accept):
    key = make_key(shop.db, predict_only=True)
    until_noticed()
    for path, body in revealing_requests():
        limited, full = (
            shop.http.post(path, headers={"Accept": accept} | headers, **body)
            for headers in (key, {})
        )
        assert SECRETS.search(said(full)), (path, body)
        assert limited.status_code == full.status_code
        assert re.search("no task|which of the model's tasks|far from those", said(limited))
        assert not SECRETS.search(said(limited)), (path, body)


def test_rows_that_are_scored_together_are_each_worded_for_their_key(shop):
    keys = [make_key(shop.db, predict_only=True), {}] * 60
    until_noticed()

    def warning(headers):
        path, row = "/v1/models/trees/tasks/acme-north/predict", USUAL | {"size": 1e6}
        return said(shop.http.post(path, json={"X": [row]}, headers=headers))

    with ThreadPoolExecutor(4) as pool:
        told = [bool(SECRETS.search(text)) for text in pool.map(warning, keys)]
    assert told == [False, True] * 60
