"""The backups of docs/deployment.md, taken from a running service and restored elsewhere."""

import sqlite3
import subprocess
from contextlib import closing

from tests.support.deployment import Deployment
from tests.support.faults import expire_leases, held, steps
from tests.support.servers import postgres_program, wait_until
from tests.support.workloads import PLAIN, same_arrays, tasks


def copy_sqlite(service, folder):
    folder.mkdir()
    with closing(sqlite3.connect(service.settings.data_dir / "jointfit.db")) as live:
        live.execute("VACUUM INTO ?", [str(folder / "jointfit.db")])
    return {"data_dir": folder}


def copy_postgres(service, postgres, redis):
    old = service.settings.database_url.get_secret_value()
    dump = subprocess.check_output([postgres_program("pg_dump"), "--format=custom", old])
    return {"database_url": postgres.restore(dump), "broker_url": redis.create_database()}


def test_a_restored_backup_has_every_model_and_finishes_its_jobs(service, tmp_path, request):
    data = tasks(7)
    dataset = service.upload(data)
    model = service.train(dataset, name="backed-up", **PLAIN)
    service.call("PUT", "/v1/models/backed-up/aliases/live", json={"version": 1})
    with held(service):
        jobs = [service.submit(dataset, **PLAIN) for _ in range(3)]
        wait_until(lambda: len(steps(service, status="running")) == 2, "both slots to be busy")
        if service.workers:
            copy = copy_postgres(service, *map(request.getfixturevalue, ["postgres", "redis"]))
        else:
            copy = copy_sqlite(service, tmp_path / "data")
    expected = service.export(model)
    for job_id in jobs:
        service.model_of(job_id)

    with Deployment(tmp_path, worker_concurrency=1, worker_threads=1, **copy) as restored:
        expire_leases(restored)
        restored.add_api()
        if service.workers:
            restored.add_worker()
        restored.wait()
        path, body = "/v1/models/backed-up@live/tasks/t0/predict", {"X": data[0]["X"]}
        assert restored.call("POST", path, json=body) == service.call("POST", path, json=body)
        for job_id in [*jobs, restored.submit(dataset, **PLAIN)]:
            assert same_arrays(restored.export(restored.model_of(job_id)), expected)
