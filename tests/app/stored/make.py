"""Store a small database that every later release must open and predict the same from.

    python -m tests.app.stored.make

It writes REVISION.db, and REVISION.json with the replies that the service gave. Run it when a
migration is added, and keep the files of the earlier revisions as they are.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.api import make_key
from tests.support.deployment import embedded
from tests.support.faults import held, steps
from tests.support.servers import wait_until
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
    ]


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        embedded(Path(folder), worker_concurrency=1, lease_seconds=2) as service,
        closing(sqlite3.connect(service.settings.data_dir / "jointfit.db")) as live,
    ):
        datasets, requests = fill(service)
        calls = [
            [verb, path, body, service.call(verb, path, json=body)] for verb, path, body in requests
        ]
        with held(service):  # An upgrade may find jobs running and queued.
            jobs = [service.submit(dataset, **PLAIN) for dataset in datasets]
            wait_until(lambda: steps(service, status="running"), "a running step")
            headers = make_key(service.db)
            (revision,) = live.execute("SELECT version_num FROM alembic_version").fetchone()
            (path := HERE / f"{revision}.db").unlink(missing_ok=True)
            live.executescript("PRAGMA page_size=512")
            live.execute("VACUUM INTO ?", [str(path)])
    expected = {"headers": headers, "unfinished_jobs": jobs, "calls": calls}
    path.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
