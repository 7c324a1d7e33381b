"""Killing, stopping and limiting the real processes, in deployments of these tests' own."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import psutil
import pytest

from jointfit import Client
from tests.support import deployment
from tests.support.faults import fit_children, held, steps
from tests.support.servers import PASSWORD, Postgres, free_port, is_gone, wait_until
from tests.support.workloads import PLAIN, SEARCH, SEARCHABLE, same_arrays, tasks, too_wide

ONE_SLOT = {"worker_concurrency": 1, "worker_threads": 1}


@pytest.fixture(params=["embedded", "deployed"])
def start(request, tmp_path):
    servers = []
    if request.param == "deployed":
        servers = [request.getfixturevalue("postgres"), request.getfixturevalue("redis")]
    form = getattr(deployment, request.param)
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            form(tmp_path, *servers, **ONE_SLOT, **settings)
        )


def running(service, job_id):
    return wait_until(lambda: steps(service, job_id=job_id, status="running"), "a running step")


def all_end(processes):
    assert processes
    wait_until(lambda: all(map(is_gone, processes)), "the children to end", timeout=30)


def test_a_kill_takes_the_children_and_loses_no_model_and_no_finished_trial(start):
    service = start(lease_seconds=2)
    data = tasks(**SEARCHABLE)
    dataset = service.upload(data)
    model = service.train(dataset, **SEARCH)

    def predictions():
        body = {"X": [task["X"][0] for task in data], "task": [task["name"] for task in data]}
        return service.call("POST", f"/v1/models/{model}/predict", json=body)["predictions"]

    def finished_trials():
        return {step.blob_id for step in steps(service, kind="trial", status="done")}

    before = predictions()
    job_id = service.submit(dataset, **SEARCH)
    wait_until(finished_trials, "a finished trial")
    children = [child for process in service.processes for child in process.children()]
    for process in reversed(service.processes):
        process.kill()
    all_end(children)
    kept = finished_trials()
    assert kept

    service.restart()
    assert predictions() == before
    while found := finished_trials():
        assert found >= kept
        service.job(job_id, wait=0.05)
    assert same_arrays(service.export(service.model_of(job_id)), service.export(model))


def test_sigterm_drains_a_short_step_and_hands_back_a_long_one(start):
    service = start(drain_seconds=3, max_queued_jobs=1)
    dataset, worker = service.upload(tasks()), service.fitters[0]
    service.train(dataset, **PLAIN)

    with held(service):
        drained = service.submit(dataset, **PLAIN)
        running(service, drained)
        waiting = service.submit(dataset, **PLAIN)
        refused = service.http.post("/v1/jobs", json={"dataset_id": dataset, **PLAIN})
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "5")
        worker.popen.terminate()
        wait_until(lambda: "Worker stopping." in worker.output(), "the signal to arrive")
    assert worker.popen.wait(60) == 0
    assert [(step.job_id, step.attempt) for step in steps(service)] == [(waiting, 0)]

    worker.start().wait()
    assert service.model_of(drained) != service.model_of(waiting)
    with held(service) as children:
        job_id = service.submit(dataset, **PLAIN)
        running(service, job_id)
        assert worker.stop() == 0
        all_end(children)
    assert [(step.status, step.losses) for step in steps(service)] == [("queued", 0)]


def test_limits_and_crashes_fail_the_job_and_not_the_worker(start):
    service = start(max_job_memory_bytes=400 * 2**20, max_job_seconds=3)
    small, worker = service.upload(tasks()), service.fitters[0]

    def failure(job_id):
        job = service.job(job_id, wait=100)
        assert job["status"] == "failed"
        return job["error"]

    too_large = service.submit(service.upload(too_wide()), preprocess="none", **PLAIN)
    assert "JOINTFIT_MAX_JOB_MEMORY_BYTES" in failure(too_large)

    service.train(small, **PLAIN)
    with held(service):
        assert "JOINTFIT_MAX_JOB_SECONDS" in failure(service.submit(small, **PLAIN))

    service.train(small, **PLAIN)  # Until then there may be no new child to hold.
    with held(service):
        job_id = service.submit(small, **PLAIN)
        running(service, job_id)
        while service.job(job_id)["status"] == "running":
            for child in fit_children(worker):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
    assert "3 attempts: the child process was killed" in failure(job_id)
    assert service.train(small, **PLAIN)


def test_a_database_outage_costs_a_running_job_no_attempt(tmp_path, postgres, redis):
    with (
        Postgres() as own,
        deployment.deployed(tmp_path, own, redis, lease_seconds=2, **ONE_SLOT) as service,
    ):
        dataset = service.upload(tasks())
        with held(service):
            job_id = service.submit(dataset, **PLAIN)
            running(service, job_id)
            own.crash()
            reply = service.http.get(f"/v1/jobs/{job_id}")
            assert (reply.status_code, "Retry-After" in reply.headers) == (503, True)
            time.sleep(service.settings.lease_seconds)
            own.start()
        assert service.model_of(job_id)
        assert service.job(job_id)["retries"] == 0
        assert PASSWORD not in service.logs() + reply.text


def test_a_frozen_database_gets_503_and_delays_no_limit(tmp_path, postgres):
    settings = {"database_timeout_seconds": 2, "max_job_seconds": 1.5, **ONE_SLOT}
    with (
        Postgres() as own,
        deployment.embedded(tmp_path, database_url=own.url(), **settings) as service,
    ):
        dataset = service.upload(tasks())
        service.train(dataset, **PLAIN)
        with held(service) as children, ThreadPoolExecutor(60) as pool:
            job_id = service.submit(dataset, **PLAIN)
            running(service, job_id)
            own.freeze()
            paths = [f"/v1/jobs/{job_id}?wait=100", "/v1/models", "/health/ready"] * 20
            assert {reply.status_code for reply in pool.map(service.http.get, paths)} == {503}
            all_end(children)
            own.thaw()
        wait_until(lambda: service.http.get("/v1/jobs").is_success, "the API to recover")
        wait_until(lambda: service.job(job_id)["error_code"] == "time_limit", "the job to fail")


def test_a_stopping_api_answers_everyone_and_the_client_carries_on(start):
    service = start(drain_seconds=0)
    api = service.apis[0]

    def upload():
        with closing(HTTPConnection(api.url.removeprefix("http://"), timeout=60)) as connection:
            connection.request("POST", "/v1/datasets", b"{", {"Content-Length": "100"})
            return connection.getresponse().status

    with Client(api.url) as client, ThreadPoolExecutor() as pool, held(service):
        job = client.submit(service.upload(tasks()), **PLAIN)
        carried_on = pool.submit(client.wait, job)
        waited, uploaded = pool.submit(service.job, job.id, 100), pool.submit(upload)
        with service.http.stream("GET", f"/v1/jobs/{job.id}/events") as events:
            wait_until(lambda: [*service.folder.glob("*/jointfit-request-*")], "the upload")
            api.popen.terminate()
            assert events.read().startswith(b"data: ")
        assert waited.result()["status"] in ("queued", "running")
        assert uploaded.result() == 503
        assert api.popen.wait(60) == 0
        listed = pool.submit(client.methods)
        for process in service.processes:
            process.stop()
            process.start()
        assert carried_on.result().job_id == job.id
        assert listed.result()
    assert "Traceback" not in service.logs()


def test_a_small_job_starts_after_the_running_step_of_a_search(start):
    service = start()
    small, large = service.upload(tasks()), service.upload(tasks(**SEARCHABLE))
    search = service.submit(large, **SEARCH)
    wait_until(lambda: steps(service, kind="trial"), "the search's plan")
    with held(service):
        assert len(steps(service, kind="trial", status="queued")) > 1
        job_id = service.submit(small, **PLAIN)
    assert service.model_of(job_id)
    assert service.call("POST", f"/v1/jobs/{search}/cancel")["status"] == "cancelled"


def refusal(tmp_path, *arguments, **settings):
    env = deployment.environment(data_dir=tmp_path, **settings)
    command = [*deployment.JOINTFIT, *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=100)
    assert done.returncode
    assert "Traceback" not in done.stderr
    assert PASSWORD not in done.stderr + done.stdout
    return done.stderr


def test_the_commands_say_why_they_cannot_start(tmp_path, postgres, redis):
    assert "needs JOINTFIT_BROKER_URL" in refusal(tmp_path, "worker")
    taken = "serve", "--port", str(redis.port)
    assert "ALLOW_REMOTE_WITHOUT_KEY" in refusal(tmp_path, *taken, "--host", "0.0.0.0")
    assert "Cannot listen" in refusal(tmp_path, *taken)
    other = f"mysql://me:{PASSWORD}@127.0.0.1/db"
    assert "JOINTFIT_DATABASE_URL: must start" in refusal(tmp_path, "migrate", database_url=other)
    down = f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/db"
    assert "database is unavailable" in refusal(tmp_path, "migrate", database_url=down)
    empty = {"database_url": postgres.create_database(), "broker_url": redis.create_database()}
    assert "jointfit migrate" in refusal(tmp_path, "worker", **empty)
