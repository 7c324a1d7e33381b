"""What a worker does with messages and results that it cannot use."""

import uuid
from contextlib import closing

from kombu import Connection, Exchange

from jointfit.errors import LimitError
from jointfit_app.child.process import Child
from jointfit_app.jobs.broker import QUEUE, TASK, Broker
from jointfit_app.settings import Settings
from jointfit_app.storage import blobs
from jointfit_worker.runner import Runner
from tests.support.api import own_api
from tests.support.servers import wait_until
from tests.support.workloads import PLAIN, tasks


class MakesAFolder:
    """Shows whether its pickle has been loaded."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).mkdir, (self.path,)


def test_a_pickle_or_an_unknown_job_from_the_broker_is_dropped(deployed, tmp_path):
    url, (worker,) = deployed.settings.broker_url.get_secret_value(), deployed.workers
    with Connection(url) as connection:
        connection.Producer().publish(
            ([MakesAFolder(tmp_path / "loaded")], {}, {}),
            exchange=Exchange(""),
            routing_key=QUEUE,
            serializer="pickle",
            headers={"task": TASK, "id": uuid.uuid4().hex},
        )
    wait_until(lambda: "ContentDisallowed" in worker.output(), "the refusal")
    assert Broker(url).publish("no such job")
    assert deployed.train(deployed.upload(tasks()), **PLAIN)
    assert not (tmp_path / "loaded").exists()


def test_a_result_that_was_swept_away_before_it_was_recorded_is_made_again(tmp_path, monkeypatch):
    settings = Settings(data_dir=tmp_path, database_url=None, broker_url=None, worker_concurrency=1)
    with closing(Runner(settings)) as runner, own_api(settings) as api:
        job_id = api.submit(api.upload(tasks()), **PLAIN)

        def succeed_too_late(lease, blob_id, *outcome):
            monkeypatch.undo()
            blobs.discard(api.db, blob_id)
            runner.queue.succeed(lease, blob_id, *outcome)

        monkeypatch.setattr(runner.queue, "succeed", succeed_too_late)
        runner.work()
        job = api.job(job_id)
        assert (job["status"], job["retries"]) == ("succeeded", 1)


def test_a_trial_that_passes_the_memory_limit_is_dropped_with_a_warning(tmp_path, monkeypatch):
    settings = Settings(data_dir=tmp_path, database_url=None, broker_url=None, worker_concurrency=1)
    call = Child.call

    def overrun_in_one_trial(child, function, arguments, **limits):
        if arguments.get("number") == 1:
            raise LimitError("This needs more than the limit.", code="memory_limit")
        return call(child, function, arguments, **limits)

    monkeypatch.setattr(Child, "call", overrun_in_one_trial)
    with own_api(settings) as api, closing(Runner(settings)) as runner:
        job_id = api.submit(api.upload(tasks(n_tasks=10, n_rows=30)))
        runner.work()
        job = api.job(job_id)
    assert (job["status"], job["retries"]) == ("succeeded", 0)
    assert any("memory" in warning for warning in job["warnings"])
