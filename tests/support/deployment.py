"""jointfit's two deployments as real processes, for tests and benchmarks."""

import io
import os
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx
import numpy as np
import psutil

from jointfit_app.settings import PREFIX, Settings
from jointfit_app.storage.db import Database
from jointfit_app.storage.migration import migrate
from tests.support.servers import Postgres, Process, Redis, free_port

JOINTFIT = [sys.executable, "-P", "-m", "jointfit_cli"]
FORMS = ("embedded", "deployed")


def environment(**settings):
    """This process's environment with only these settings, and no fixed thread counts."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        # Without bytecode, each of the many processes would compile the project again.
        if not name.startswith((PREFIX, "PYTHONDONTWRITEBYTECODE"))
        and not name.endswith("_NUM_THREADS")
    }
    return inherited | {PREFIX + name.upper(): str(value) for name, value in settings.items()}


def resident_bytes(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def cpu_seconds(processes):
    """What they have used so far, with their children that have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


class Api(Process):
    def __init__(self, log, *flags, program=JOINTFIT, **options):
        port = free_port()
        super().__init__([*program, "serve", "--port", port, *flags], log, **options)
        self.url = f"http://127.0.0.1:{port}"

    def wait(self):
        with httpx.Client(base_url=self.url) as http:
            self.wait_for(lambda: http.get("/health/live").is_success, [httpx.TransportError])
        return self


class Worker(Process):
    def __init__(self, log, *flags, **options):
        super().__init__([*JOINTFIT, "worker", *flags], log, **options)

    def start(self):
        self._earlier = len(self.output()) if self.log.exists() else 0
        return super().start()

    def wait(self):
        self.wait_for(lambda: " ready." in self.output()[self._earlier :])
        return self


class Deployment:
    """The processes that share one store. Each has a working directory of its own.

    Args:
        settings: fields of `Settings`. Without a `broker_url` it is the embedded form.
    """

    def __init__(self, folder, **settings):
        self.folder = folder
        settings = {"data_dir": folder / "data", "worker_niceness": 0, **settings}
        self.settings = Settings(**settings)
        self.env = environment(**settings)
        self.apis, self.workers = [], []
        #: The servers, where no other deployment uses them.
        self.postgres = self.redis = None
        self._cleanup = ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        self._cleanup.close()

    @property
    def processes(self):
        return [*self.apis, *self.workers]

    @property
    def fitters(self):
        """The processes that run jobs."""
        return self.workers or self.apis

    def add_api(self, *flags, **options):
        """Start `jointfit serve`. Call `wait` on the result before using it."""
        self.apis.append(self._start(Api, flags, **options))
        return self.apis[-1]

    def add_worker(self, *flags):
        self.workers.append(self._start(Worker, flags))
        return self.workers[-1]

    def _start(self, kind, flags, **options):
        home = self.folder / f"{kind.__name__.lower()}-{len(self.processes)}"
        home.mkdir(parents=True)
        env = self.env | {"TMPDIR": str(home)}
        if self.settings.database_url:
            env["JOINTFIT_DATA_DIR"] = str(home)
        return kind(home / "log", *flags, cwd=home, env=env, **options).start()

    def wait(self):
        for process in self.processes:
            process.wait()
        return self

    def restart(self):
        """`kill -9` every API and worker, and start them again."""
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.start()
        self.wait()

    def family(self):
        """Every API and worker, with their children."""
        parents = [psutil.Process(process.popen.pid) for process in self.processes]
        return [*parents, *(child for parent in parents for child in parent.children(True))]

    def logs(self):
        return "".join(process.output() for process in self.processes)

    @property
    def url(self):
        return self.apis[0].url

    @cached_property
    def http(self):
        """A client of the first API."""
        return self._cleanup.enter_context(httpx.Client(base_url=self.url, timeout=120))

    @cached_property
    def db(self):
        return self._cleanup.enter_context(closing(Database(self.settings.sqlalchemy_url)))

    def call(self, method, path, **options):
        """The JSON of a reply that must be a success."""
        reply = self.http.request(method, path, **options)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def upload(self, tasks, **options):
        """Store JSON tasks, and return the data set's id."""
        return self.call("POST", "/v1/datasets", json={"tasks": tasks, **options})["id"]

    def upload_files(self, *paths, **options):
        with ExitStack() as stack:
            files = [("files", stack.enter_context(path.open("rb"))) for path in paths]
            return self.call("POST", "/v1/datasets", files=files, data=options, timeout=900)["id"]

    def submit(self, dataset_id, **fields):
        return self.call("POST", "/v1/jobs", json={"dataset_id": dataset_id, **fields})["id"]

    def job(self, job_id, wait=0):
        return self.call("GET", f"/v1/jobs/{job_id}", params={"wait": wait}, timeout=wait + 60)

    def model_of(self, job_id, wait=200):
        """Wait for a job that must succeed, and return its model's id."""
        job = self.job(job_id, wait)
        assert job["status"] == "succeeded", f"{job}\n{self.logs()[-4000:]}"
        return job["model_id"]

    def train(self, dataset_id, **fields):
        return self.model_of(self.submit(dataset_id, **fields))

    def export(self, ref):
        """A model's arrays by name."""
        reply = self.http.get(f"/v1/models/{ref}/export").raise_for_status()
        with np.load(io.BytesIO(reply.content)) as arrays:
            return dict(arrays)


@contextmanager
def embedded(folder, *flags, **settings):
    """`jointfit serve` alone."""
    with Deployment(folder, **settings) as deployment:
        deployment.add_api(*flags)
        yield deployment.wait()


@contextmanager
def deployed(folder, postgres, redis, *, apis=1, workers=1, **settings):
    """APIs and Celery workers, on a database of their own in each server."""
    urls = {"database_url": postgres.create_database(), "broker_url": redis.create_database()}
    with Deployment(folder, **urls, **settings) as deployment:
        migrate(deployment.settings)
        for _ in range(apis):
            deployment.add_api()
        for _ in range(workers):
            deployment.add_worker()
        yield deployment.wait()


@contextmanager
def standalone(form, *, workers=1, **settings):
    """Either form, with a folder and servers of its own. Only the deployed has `workers`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jointfit-")))
        if form == "embedded":
            yield stack.enter_context(embedded(folder, **settings))
            return
        servers = stack.enter_context(Postgres()), stack.enter_context(Redis())
        with deployed(folder, *servers, workers=workers, **settings) as deployment:
            deployment.postgres, deployment.redis = servers
            yield deployment
