"""Store a small database that every later release must open and predict the same from.

    python -m tests.app.stored.make

It writes REVISION.db for SQLite and REVISION-postgres.dump for PostgreSQL, each beside a .json of
the replies that the service gave. Run it when a migration is added. It overwrites nothing.
"""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from sqlalchemy import text

from jointfit_app.encoders import store as encoders
from tests.support.api import make_key
from tests.support.deployment import FORMS, standalone
from tests.support.faults import held, steps
from tests.support.servers import postgres_program, wait_until
from tests.support.text import requests, toy_encoder
from tests.support.workloads import PLAIN, tasks

HERE = Path(__file__).parent
RECORDS = [
    {"age": 20 + 3 * n if n % 7 else None, "plan": ("free", "pro", "team")[n % 3]}
    for n in range(18)
]


def fill(service):
    """Return the data sets' ids, and the requests whose replies are to be kept."""
    numbers = tasks()
    sparse = {"format": "coo", "shape": [3, 9], "row": [0, 1, 2], "col": [0, 4, 8]}
    labels = ["stays" if n % 3 and n > 4 else "leaves" for n in range(18)]
    datasets = [
        service.upload(numbers, name="numbers"),
        service.upload([{"name": name, "X": RECORDS, "y": labels} for name in ("007", "Zürich")]),
        service.upload([{"name": "s", "X": sparse | {"data": [1, 2, 3]}, "y": [0.5, 1.5, 2.25]}]),
    ]
    service.train(datasets[0], name="sales", method="mtfl")
    service.call("PUT", "/v1/models/sales/aliases/live", json={"version": 1})
    added = {"tasks": tasks(1, n_tasks=1, prefix="new")}
    service.model_of(service.call("POST", "/v1/models/sales/tasks", json=added)["id"])
    service.train(datasets[1], name="churn", **PLAIN)
    service.train(datasets[0], name="weekly", **PLAIN)
    newer = {"dataset_id": service.upload(tasks(2))}
    service.model_of(service.call("POST", "/v1/models/weekly/update", json=newer)["id"])
    encoders.add(service.db, toy_encoder())
    texts = service.upload([requests("a"), requests("b")])
    service.train(texts, name="topics", method="pooled", text_encoder="toy", report=False)

    rows = {"X": numbers[0]["X"][:3]}
    return datasets, [
        ("GET", "/v1/datasets", None),
        *(("GET", f"/v1/datasets/{dataset}", None) for dataset in datasets),
        ("GET", "/v1/models/sales", None),
        ("GET", "/v1/models/sales@live/report", None),
        ("POST", "/v1/models/sales@live/tasks/t0/predict", rows),
        ("POST", "/v1/models/sales@2/tasks/new0/predict", rows),
        ("POST", "/v1/models/sales/tasks/t1/transform", rows),
        ("POST", "/v1/models/churn/tasks/Zürich/predict", {"X": RECORDS[:4]}),
        ("POST", "/v1/models/churn/evaluate", {"dataset_id": datasets[1]}),
        ("GET", "/v1/models/weekly/report", None),
        ("POST", "/v1/models/weekly@2/tasks/t0/predict", rows),
        ("GET", "/v1/encoders", None),
        ("POST", "/v1/models/topics/tasks/b/predict", {"X": requests("b", 3, seed=1)["X"]}),
    ]


def _dump(service, path):
    if service.postgres:
        url = service.settings.database_url.get_secret_value()
        subprocess.run([postgres_program("pg_dump"), "-Fc", "--file", path, url], check=True)
        return
    with closing(sqlite3.connect(service.settings.data_dir / "jointfit.db")) as live:
        live.executescript("PRAGMA page_size=512")
        live.execute("VACUUM INTO ?", [str(path)])


def record(service):
    with service.db.session() as session:
        revision = session.scalar(text("SELECT version_num FROM alembic_version"))
    path = HERE / (f"{revision}-postgres.dump" if service.postgres else f"{revision}.db")
    if path.exists():
        return
    datasets, asked = fill(service)
    calls = [
        [verb, route, body, service.call(verb, route, json=body)] for verb, route, body in asked
    ]
    # An upgrade may find a search half done, and jobs running and queued.
    jobs = [service.submit(datasets[1])]
    wait_until(lambda: len(steps(service, status="done")) > 2, "a search's first trials")
    with held(service):
        jobs += [service.submit(dataset, **PLAIN) for dataset in datasets]
        newer = {"dataset_id": datasets[0]}
        jobs.append(service.call("POST", "/v1/models/sales@2/update", json=newer)["id"])
        wait_until(lambda: steps(service, status="running"), "a running step")
        headers = make_key(service.db)
        _dump(service, path)
    expected = {"headers": headers, "unfinished_jobs": jobs, "calls": calls}
    path.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    for form in FORMS:
        with standalone(form, worker_concurrency=1, lease_seconds=2) as deployment:
            record(deployment)
