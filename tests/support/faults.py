"""Faults to inject into a `standalone` deployment. Each lasts for a `with` block, then heals."""

import subprocess
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil
from sqlalchemy import select, update

from jointfit_app.jobs.broker import Broker
from jointfit_app.jobs.tables import StepRow
from jointfit_app.storage.db import now


@contextmanager
def held(service):
    """Freeze the fits' children, so that a step stays running for as long as the block lasts."""
    children = [child for worker in service.fitters for child in fit_children(worker)]
    for child in children:
        child.suspend()
    try:
        yield children
    finally:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.resume()


def fit_children(worker):
    found = []
    for child in worker.children():
        with suppress(psutil.NoSuchProcess):
            if "jointfit_worker.steps" in child.cmdline() or child.name() == "jointfit_worker":
                found.append(child)
    return found


def steps(service, **where):
    with service.db.session() as session:
        return session.scalars(select(StepRow).filter_by(**where).order_by(StepRow.number)).all()


def expire_leases(service):
    """Spare a test the wait for the leases of workers that are gone. Others renew theirs."""
    with service.db.transaction() as session:
        session.execute(
            update(StepRow).filter_by(status="running").values(leased_until=now(session))
        )


@contextmanager
def _down(process, stop):
    stop()
    yield
    process.start().wait()


@contextmanager
def _frozen(process, seconds):
    process.freeze()
    thaw_at = time.monotonic() + seconds
    try:
        yield
        time.sleep(max(0, thaw_at - time.monotonic()))
    finally:
        process.thaw()


@contextmanager
def child_killed(service):
    for child in fit_children(service.fitters[0]):
        child.kill()
    yield


def worker_killed(service):
    return _down(service.fitters[0], service.fitters[0].kill)


def worker_terminated(service):
    return _down(service.fitters[0], service.fitters[0].stop)


def worker_frozen(service):
    """For long enough that its leases pass on."""
    return _frozen(service.fitters[0], service.settings.lease_seconds + 2)


def api_killed(service):
    return _down(service.apis[0], service.apis[0].kill)


@contextmanager
def redis_restarted(service):
    service.redis.crash()
    service.redis.start()
    yield


@contextmanager
def redis_emptied(service):
    yield
    service.redis.execute("FLUSHALL")


def redis_down(service):
    return _down(service.redis, service.redis.crash)


def redis_frozen(service):
    return _frozen(service.redis, 3)


def postgres_restarted(service):
    return _down(service.postgres, service.postgres.crash)


def postgres_frozen(service):
    """For long enough that statements and leases run out."""
    return _frozen(service.postgres, service.settings.database_timeout_seconds + 1)


@contextmanager
def rolling_restart(service):
    yield
    for process in service.processes:
        process.stop()
        process.start().wait()


@contextmanager
def disk_full(service):
    """No process that stores anything can write a byte to a file: its size limit is zero."""
    writers = [*service.processes, *filter(None, [service.postgres])]

    def limit(size):
        for writer in writers:
            # With the writer's own options, since PostgreSQL may run as another user.
            command = ["prlimit", f"--fsize={size}:", "--pid"]
            run = partial(subprocess.run, capture_output=True, **writer.options)
            with suppress(psutil.NoSuchProcess):
                done = run([*command, str(writer.popen.pid)])
                assert done.returncode == 0 or not writer.alive, done.stderr
                for child in writer.children():
                    run([*command, str(child.pid)])

    limit(0)
    try:
        yield
        time.sleep(1.5)
    finally:
        limit("unlimited")
    if service.postgres:  # It stops when it cannot write its log, and an operator starts it again.
        service.postgres.crash()
        service.postgres.start()


@contextmanager
def messages_duplicated(service):
    yield
    broker = Broker(service.settings.broker_url.get_secret_value())
    for job in service.call("GET", "/v1/jobs", params={"limit": 20})["items"]:
        assert broker.publish(job["id"], 3)


EMBEDDED = [child_killed, worker_killed, worker_terminated, worker_frozen, disk_full]
#: Submissions must be accepted through these.
BROKER = [redis_restarted, redis_emptied, redis_down, redis_frozen, messages_duplicated]
DEPLOYED = [*EMBEDDED, *BROKER, api_killed, postgres_restarted, postgres_frozen, rolling_restart]
