"""The protocol, on both databases, with this test in the workers' place."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest.mock import Mock

import pytest
from sqlalchemy import select, update

import jointfit_app.storage.tables  # noqa: F401
from jointfit.api_types import Diagnostics, ModelInfo
from jointfit_app.http.errors import ApiError
from jointfit_app.http.idempotency import Claim
from jointfit_app.jobs import sweeper
from jointfit_app.jobs.additions import base_model
from jointfit_app.jobs.broker import QUEUE
from jointfit_app.jobs.metrics import JobCollector
from jointfit_app.jobs.tables import JobRow, StepRow
from jointfit_app.jobs.transitions import JobQueue
from jointfit_app.models.tables import ModelRow
from jointfit_app.settings import Settings
from jointfit_app.storage import blobs
from jointfit_app.storage.db import now
from jointfit_app.storage.ids import new_id
from tests.support.servers import free_port

INFO = ModelInfo(
    method="mtfl",
    problem="regression",
    params={},
    preprocess="none",
    feature_space="shared",
    tasks=["a"],
    fit=Diagnostics(),
)


class Harness(JobQueue):
    def blob(self):
        return blobs.write(self.db, io.BytesIO(b"result"))

    def add(self, claim=None, **fields):
        fields = {"kind": "train", "spec": {}, "data_blob_id": self.blob(), **fields}
        return self.submit(JobRow(id=new_id(), **fields), claim)

    def add_to(self, parent_id, name, *, newest):
        return self.add(kind="add_tasks", name=name, parent_id=parent_id, spec={"newest": newest})

    def all(self, table):
        with self.db.session() as session:
            return session.scalars(select(table)).all()

    def job(self, job_id):
        with self.db.session() as session:
            return session.get(JobRow, job_id)

    def base(self, job_id):
        with self.db.session() as session:
            return base_model(session, session.get(JobRow, job_id)).id

    def complete(self, job_id):
        parent_id = self.base(job_id) if self.job(job_id).kind == "add_tasks" else None
        self.succeed(self.claim(job_id), self.blob(), 1.0, INFO, parent_id)
        return self.job(job_id).model_id

    def age(self, column, seconds):
        with self.db.transaction() as session:
            past = now(session) - timedelta(seconds=seconds)
            session.execute(update(StepRow).where(column.is_not(None)).values({column: past}))

    def outlive_leases(self):
        self.age(StepRow.leased_until, 1)
        sweeper.Sweeper(self).sweep()


@pytest.fixture
def queue(store, db):
    return Harness(store, db)


def at_once(action, items):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(action, items))


def test_of_many_duplicate_messages_one_claims(queue):
    job_id = queue.add()
    assert sum(map(bool, at_once(queue.claim, [job_id] * 8))) == 1
    assert queue.claim("a job of some other database") is None


def test_a_worker_that_wakes_after_its_lease_has_passed_on_changes_nothing(queue):
    job_id = queue.add()
    stale = queue.claim(job_id)
    sweeper.Sweeper(queue).sweep()
    assert queue.renew(stale, 0.5)
    queue.outlive_leases()
    current = queue.claim(job_id)

    assert not queue.renew(stale, 0.9)
    queue.succeed(stale, queue.blob(), 1.0, INFO, None)
    queue.finish_step(stale, queue.blob(), 1.0, n_trials=2)
    queue.fail(stale, "code", "reason")
    queue.lose(stale, "cause")
    queue.hand_back(stale)
    job = queue.job(job_id)
    assert (job.status, job.retries, job.progress) == ("running", 1, 0.5)

    blob_id = queue.blob()
    for _ in range(2):  # As after a commit whose answer was lost.
        queue.succeed(current, blob_id, 1.0, INFO, None)
    assert [model.id for model in queue.all(ModelRow)] == [queue.job(job_id).model_id]
    assert [blob.id for blob in queue.all(blobs.Blob)] == [blob_id]


def test_a_machine_that_has_slept_gives_its_workers_time_to_renew(queue, monkeypatch):
    job_id, sweeping = queue.add(), sweeper.Sweeper(queue)
    queue.claim(job_id)
    queue.age(StepRow.leased_until, 1)
    wall, monotonic = time.time() + 3600, time.monotonic()
    for since_waking, retries in [(0, 0), (2, 0), (4, 1)]:
        clocks = {"time.return_value": wall + since_waking}
        clocks["monotonic.return_value"] = monotonic + since_waking
        monkeypatch.setattr(sweeper, "time", Mock(**clocks))
        sweeping.sweep()
        assert queue.job(job_id).retries == retries


def test_a_job_fails_when_one_step_has_lost_three_attempts(queue):
    job_id = queue.add()
    for _ in range(5):
        queue.hand_back(queue.claim(job_id))
    for _ in range(2):
        queue.lose(queue.claim(job_id), "it crashed")
    queue.finish_step(queue.claim(job_id), queue.blob(), 1.0, n_trials=2)
    for _ in range(3):
        assert queue.job(job_id).status == "running"
        assert queue.claim(job_id)
        assert queue.claim(job_id)
        queue.outlive_leases()
    job = queue.job(job_id)
    assert (job.status, job.error_code) == ("failed", "attempts_exhausted")
    assert job.error == "Gave up after 3 attempts: its worker stopped answering."
    assert queue.all(StepRow) == queue.all(blobs.Blob) == []


def test_a_search_keeps_finished_trials_and_queues_one_refit(queue):
    job_id = queue.add()
    queue.finish_step(queue.claim(job_id), queue.blob(), 1.0, n_trials=8)
    leases = at_once(queue.claim, [job_id] * 8)
    assert sorted(lease.step for lease in leases) == list(range(1, 9))
    done = [lease for lease in leases if lease.step <= 4]
    at_once(lambda lease: queue.finish_step(lease, queue.blob(), 1.0, share=0.1), done)
    assert queue.job(job_id).progress == pytest.approx(0.4)

    queue.outlive_leases()
    again = list(iter(lambda: queue.claim(job_id), None))
    assert [lease.step for lease in again] == [5, 6, 7, 8]
    at_once(lambda lease: queue.finish_step(lease, queue.blob(), 1.0), again)
    (refit,) = iter(lambda: queue.claim(job_id), None)
    assert (refit.step, refit.seconds_used) == (9, 9.0)

    queue.finish_step(refit, queue.blob(), 1.0, n_trials=2)
    second_round = list(iter(lambda: queue.claim(job_id), None))
    assert [lease.step for lease in second_round] == [10, 11]
    queue.renew(second_round[0], 0.05)
    assert queue.job(job_id).progress == pytest.approx(0.45)
    at_once(lambda lease: queue.finish_step(lease, queue.blob(), 1.0), second_round)
    assert [lease.step for lease in iter(lambda: queue.claim(job_id), None)] == [12]


def test_a_job_starts_again_once_however_many_workers_ask(queue):
    job_id = queue.add()
    queue.finish_step(queue.claim(job_id), queue.blob(), 1.0, n_trials=2)
    first, second = queue.claim(job_id), queue.claim(job_id)
    queue.restart(first)
    assert [blob.id for blob in queue.all(blobs.Blob)] == [queue.job(job_id).data_blob_id]
    queue.finish_step(queue.claim(job_id), queue.blob(), 1.0, n_trials=2)
    again = queue.claim(job_id), queue.claim(job_id)
    queue.restart(second)
    assert all(queue.renew(lease, 0.1) for lease in again)
    assert queue.job(job_id).retries == 0


def test_a_job_gives_way_to_those_that_have_worked_much_less(queue):
    def work(seconds, n_trials=0):
        job_id = queue.next_job()
        queue.finish_step(queue.claim(job_id), queue.blob(), seconds, n_trials)
        return job_id

    first, second = queue.add(), queue.add()
    assert [work(3, n_trials=9), work(3, n_trials=9)] == [first, second]
    assert [work(1), work(1)] == [first, first], "jobs of like size go in order"
    small = queue.add()
    assert [work(0.1, n_trials=2), work(0.1), work(0.1)] == [small] * 3
    queue.complete(small)
    assert [work(100), work(1)] == [first, second]


def test_old_jobs_are_pruned_only_when_asked_and_models_stay(store, db):
    queue = Harness(store, db)
    model = queue.complete(trained := queue.add(Claim("key", "body"), name="m"))
    extended = queue.complete(addition := queue.add_to(model, "m", newest=False))
    queue.cancel(cancelled := queue.add())
    waiting = queue.add()
    with db.transaction() as session:
        old = now(session) - timedelta(days=8)
        session.execute(update(JobRow).values(created_at=old))
        session.execute(update(JobRow).where(JobRow.ended_at.is_not(None)).values(ended_at=old))
    queue.cancel(recent := queue.add())

    def after_sweep(days):
        settings = store.model_copy(update={"job_retention_days": days})
        sweeper.Sweeper(JobQueue(settings, db)).sweep()
        return {job.id for job in queue.all(JobRow)}

    assert after_sweep(None) == {trained, addition, cancelled, waiting, recent}
    assert after_sweep(7) == {waiting, recent}
    assert {row.id for row in queue.all(ModelRow)} == {model, extended}
    assert queue.base(queue.add_to(model, "m", newest=True)) == extended
    assert queue.add(Claim("key", "body")) != trained


def test_the_time_left_follows_the_pace_so_far(queue):
    job_id = queue.add()
    lease = queue.claim(job_id)
    assert queue.job(job_id).seconds_left is None
    with queue.db.transaction() as session:
        session.execute(update(JobRow).values(started_at=now(session) - timedelta(hours=1)))
    queue.renew(lease, 0.25)
    assert queue.job(job_id).seconds_left == pytest.approx(3 * 3600, rel=0.05)
    queue.cancel(job_id)
    assert queue.job(job_id).seconds_left is None


def test_a_cancelled_job_gets_no_model(queue):
    job_id = queue.add()
    lease = queue.claim(job_id)
    queue.cancel(job_id)
    assert not queue.renew(lease, 0.1)
    queue.succeed(lease, queue.blob(), 1.0, INFO, None)
    assert queue.job(job_id).status == "cancelled"
    assert queue.all(ModelRow) == queue.all(blobs.Blob) == []


def test_any_reason_can_be_stored_and_shows_no_secret(queue):
    job_id = queue.add()
    queue.fail(queue.claim(job_id), "code", "\0 \ud800 redis://:hunter2@cache")
    assert queue.job(job_id).error == r"\0 \ud800 redis://:***@cache"


def test_the_cap_holds_under_concurrent_submissions_and_spares_repeats(store, db):
    queue = Harness(store.model_copy(update={"max_queued_jobs": 3}), db)

    def status(_):
        try:
            return queue.add() and 202
        except ApiError as error:
            return error.status_code

    (first,) = set(at_once(queue.add, [Claim("key", "body")] * 8))
    assert sorted(at_once(status, range(8))) == [202] * 2 + [429] * 6
    assert queue.add(Claim("key", "body")) == first
    queue.claim(first)
    assert status(None) == 202


def test_concurrent_jobs_under_one_name_get_distinct_versions(queue):
    at_once(queue.complete, [queue.add(name="m") for _ in range(8)])
    assert sorted(model.version for model in queue.all(ModelRow)) == list(range(1, 9))


@pytest.mark.parametrize("newest", [True, False])
def test_additions_to_a_name_take_turns_and_only_a_bare_name_follows_them(queue, newest):
    trained = queue.complete(queue.add(name="m"))
    first, dropped, last = (queue.add_to(trained, "m", newest=newest) for _ in range(3))
    assert queue.claim(dropped) is queue.claim(last) is None
    queue.cancel(dropped)
    assert queue.claim(last) is None
    extended = queue.complete(first)
    queue.complete(last)
    assert queue.job(first).parent_id == trained
    assert queue.job(last).parent_id == (extended if newest else trained)


def test_an_addition_to_a_version_ignores_a_later_training(queue):
    old, _ = (queue.complete(queue.add(name="m")) for _ in range(2))
    assert queue.base(queue.add_to(old, "m", newest=False)) == old


def test_an_addition_that_a_training_overtakes_starts_again_from_it(queue):
    old = queue.complete(queue.add(name="m"))
    addition = queue.add_to(old, "m", newest=True)
    lease = queue.claim(addition)
    new = queue.complete(queue.add(name="m"))
    queue.succeed(lease, queue.blob(), 1.0, INFO, old)
    assert queue.job(addition).model_id is None
    queue.complete(addition)
    assert (queue.job(addition).parent_id, queue.job(addition).retries) == (new, 0)


def test_lost_messages_are_sent_again_and_waiting_ones_with_back_off(db, redis):
    url = redis.create_database()
    queue = Harness(Settings(broker_url=url), db)

    def after(seconds):
        queue.age(StepRow.published_at, seconds)
        sweeper.republish(queue)
        return redis.execute("LLEN", QUEUE, url=url)

    queue.add()
    assert [after(seconds) for seconds in (20, 40, 40, 70)] == [1, 2, 2, 3]
    redis.execute("FLUSHDB", url=url)
    assert after(3) == 1


def test_a_submission_needs_no_broker(db):
    queue = Harness(Settings(broker_url=f"redis://127.0.0.1:{free_port()}"), db)
    job_id = queue.add()
    queue.age(StepRow.published_at, 100)
    sweeper.republish(queue)
    assert queue.job(job_id).status == "queued"
    assert [step.reminders for step in queue.all(StepRow)] == [0]


def test_metrics_count_what_the_table_holds(queue):
    done, _, _ = (queue.add() for _ in range(3))
    queue.lose(queue.claim(done), "it crashed")
    queue.complete(done)
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in JobCollector(queue.db).collect()
        for sample in family.samples
    }
    expected = {
        ("jointfit_queue_depth",): 2,
        ("jointfit_jobs", "succeeded"): 1,
        ("jointfit_job_retries_total",): 1,
        ("jointfit_job_seconds_bucket", "0.5"): 0,
        ("jointfit_job_seconds_bucket", "1.0"): 1,
        ("jointfit_job_seconds_sum",): 1,
    }
    assert found.items() >= expected.items()
