"""Store what users make with a release's defaults, and what it answers, for later releases to open.

    python PATH/TO/record_release.py RELEASE

Run it with the release's own checkout on the path. It trains through the service, and writes a
SQLite and a PostgreSQL database to RELEASE/ here. The same models' exports and data sets go to
tests/library/stored/RELEASE/. The rows are stored with the answers, so the tests that read these
do not depend on how they were generated. It overwrites nothing.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from jointfit_app.datasets.store import DatasetRow
from jointfit_app.encoders import store as encoders
from jointfit_app.storage import blobs
from tests.app.stored.make import _dump
from tests.support.deployment import FORMS, standalone
from tests.support.panels import panel
from tests.support.tables import shops
from tests.support.text import requests, toy_encoder

HERE = Path(__file__).parent
LIBRARY = HERE.parents[1] / "library" / "stored"
INTERVAL = 0.8


def _table(tasks):
    frames = [pd.DataFrame(task["X"]).assign(task=task["name"], y=task["y"]) for task in tasks]
    return pd.concat(frames, ignore_index=True).round(3)


def _dated(freq, periods):
    rows = panel(freq, periods, sizes=(20, 200, 900, 60)).drop(columns="truth")
    price = np.random.default_rng(0).uniform(1, 2, len(rows)).round(2)
    return rows.assign(date=rows.date.astype(str), price=price, y=(rows.y / price**0.3).round(1))


def _cases():
    """Each model's name, its rows, the options of their upload, and the fields of its job."""
    yield "monthly", _dated("MS", 60).drop(columns="price"), {}, {}
    yield "daily", _dated("D", 100), {}, {}
    rows = _table(shops(5, 40))
    amounts = rows.assign(spend=rows.y, tips=(rows.y / 9 + rows.price).round(2)).drop(columns="y")
    yield "amounts", amounts, {"label_columns": ["spend", "tips"]}, {}
    flags = rows.assign(buys=1 * (rows.y > 13), returns=1 * (rows.y + rows.price > 14))
    yield "flags", flags.drop(columns="y"), {"label_columns": ["buys", "returns"]}, {}
    texts = _table([requests(language, 30) for language in "abc"])
    yield "topics", texts, {}, {"text_encoder": "toy"}
    yield "updated", _table(shops(5, 50, classes=2)), {}, {}
    yield "updated-monthly", _dated("MS", 60), {}, {}


def _split(rows):
    """The rows of all tasks but the last, in four periods, and the last task's rows."""
    is_last = rows.task == rows.task.iloc[-1]
    known = rows[~is_last]
    from_end = known.groupby("task").cumcount(ascending=False)
    return {
        "first": known[from_end >= 10],
        "second": known[from_end.between(5, 9)],
        "newer": known[from_end.between(2, 4)],
        "asked": known[from_end < 2],
        "added": rows[is_last][:-5],
    }


def _upload(service, rows, options):
    files = {"files": ("rows.csv", rows.to_csv(index=False))}
    return service.call("POST", "/v1/datasets", files=files, data=options)["id"]


def _record_model(service, name, rows, options, fields):
    parts, labels = _split(rows), options.get("label_columns", ["y"])
    service.train(_upload(service, parts["first"], options), name=name, **fields)
    if name.startswith("updated"):
        body = {"dataset_id": _upload(service, parts["second"], options)}
        service.model_of(service.call("POST", f"/v1/models/{name}/update", json=body)["id"])
    asked = parts["asked"]
    tasks = asked.task.tolist()
    if len(labels) > 1:
        tasks = [f"{task}/{labels[n % 2]}" for n, task in enumerate(tasks)]
    body = {"X": asked.drop(columns=["task", *labels]).to_dict("records"), "task": tasks}
    model = service.call("GET", route := f"/v1/models/{name}")
    return {
        "options": options,
        "newer": parts["newer"].to_csv(index=False),
        "added": parts["added"].to_csv(index=False),
        "model": model,
        "rows": body,
        "predict": service.call("POST", f"{route}/predict?interval={INTERVAL}", json=body),
        "explain": service.call("POST", f"{route}/explain", json=body),
        "coefficients": service.call("GET", f"{route}/tasks/{tasks[0]}/coefficients"),
        "summary": service.call("GET", f"{route}/report")["summary"],
    }


def send(service, route, key, body, csv=None):
    """POST `body` with an Idempotency-Key: as JSON text, or as the fields of a form with `csv`."""
    headers = {"Idempotency-Key": key}
    if csv is not None:
        return service.http.post(route, headers=headers, data=body, files={"files": ("a.csv", csv)})
    headers["Content-Type"] = "application/json"
    return service.http.post(route, headers=headers, content=json.dumps(body))


def _record_keys(service):
    """A request with an Idempotency-Key to each route that takes one, and the id that it got."""
    tasks, found = shops(3, 8), []

    def post(route, body, csv=None):
        request = {"route": route, "key": f"key-{len(found)}", "body": body, "csv": csv}
        made = send(service, **request).raise_for_status().json()
        found.append({"request": request, "id": made["id"]})
        if "status" in made:
            service.model_of(made["id"])
        return made["id"]

    first = post("/v1/datasets", {"tasks": tasks[:2]})
    csv = _table(shops(2, 4, seed=1)).to_csv(index=False)
    newer = post("/v1/datasets", {"label_columns": "y"}, csv)
    post("/v1/jobs", {"dataset_id": first, "method": "pooled"})
    job = {"method": "mtfl", "params": {"gamma": 1}, "name": "keyed", "report": False, "seed": 0}
    post("/v1/jobs", {"dataset_id": first, **job})
    post("/v1/models/keyed/update", {"dataset_id": newer})
    post("/v1/models/keyed/tasks", {"tasks": tasks[2:]})
    return found


def _store_for_library(service, folder, models):
    folder.mkdir(exist_ok=True)
    for name, case in models.items():
        with (folder / f"{name}.npz").open("xb") as file:
            file.write(service.http.get(f"/v1/models/{name}/export").raise_for_status().content)
        with service.db.session() as session:
            blob_id = session.get_one(DatasetRow, case["model"]["dataset_id"]).blob_id
        with (folder / f"{name}.rows").open("xb") as file:
            shutil.copyfileobj(blobs.reader(service.db, blob_id), file)
        (folder / f"{name}.json").write_text(json.dumps(case) + "\n")


def record(service, release):
    path = HERE / release / ("postgres.dump" if service.postgres else "sqlite.db")
    if path.exists():
        return
    path.parent.mkdir(exist_ok=True)
    encoders.add(service.db, toy_encoder())
    keys = _record_keys(service)
    models = {case[0]: _record_model(service, *case) for case in _cases()}
    if not service.postgres:
        _store_for_library(service, LIBRARY / release, models)
    _dump(service, path)
    path.with_suffix(".json").write_text(json.dumps({"models": models, "keys": keys}) + "\n")


if __name__ == "__main__":
    for form in FORMS:
        with standalone(form, worker_concurrency=1) as deployment:
            record(deployment, sys.argv[1])
