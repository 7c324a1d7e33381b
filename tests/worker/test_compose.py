"""docker-compose.yml, with its services' own commands and settings run as local processes."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.support.api import problem
from tests.support.deployment import Deployment, environment
from tests.support.servers import PASSWORD, Process, free_port, postgres_program
from tests.support.workloads import PLAIN, tasks

ROOT = Path(__file__).parents[2]


def read(**variables):
    """The compose file, with `${NAME:-default}` filled in as Compose does."""
    text = (ROOT / "docker-compose.yml").read_text()
    return yaml.safe_load(re.sub(r"\$\{(\w+):-(.*?)}", lambda m: variables.get(m[1], m[2]), text))


def test_only_the_api_is_published_and_only_the_database_keeps_files():
    compose = read()
    services = compose["services"]

    def having(key):
        return {name: service[key] for name, service in services.items() if key in service}

    assert having("ports") == {"api": ["127.0.0.1:8000:8000"]}
    assert having("volumes") == {"postgres": ["database:/var/lib/postgresql/data"]}
    assert compose["networks"]["stores"] == {"internal": True}
    assert services["postgres"]["networks"] == services["redis"]["networks"] == ["stores"]
    assert compose["volumes"].keys() == {"database"}
    assert having("healthcheck").keys() == services.keys() - {"migrate"}
    assert not having("container_name"), "a named container cannot be scaled"
    for name in ("api", "worker"):
        needed = services[name]["depends_on"]["migrate"]
        assert needed == {"condition": "service_completed_successfully"}


class Local:
    """Stands in for the engine: each service gets a folder, and its addresses become loopback's."""

    def __init__(self, folder, postgres, cleanup):
        self.services = read(POSTGRES_PASSWORD=PASSWORD, WORKER_CONCURRENCY="1")["services"]
        self.folder, self.cleanup, self.api_port = folder, cleanup, free_port()
        database, redis_port = postgres.create_database().rpartition("@")[2], free_port()
        self.places = {
            "postgres:5432/jointfit": database,
            "5432": postgres.port,
            "redis:6379": f"127.0.0.1:{redis_port}",
            "6379": redis_port,
            "0.0.0.0": "127.0.0.1",
            "8000": self.api_port,
            "/tmp/": f"{folder}/",
        }
        programs = Path(sys.executable).parent, Path(postgres_program("pg_isready")).parent
        self.path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])

    def moved(self, text):
        pattern = "|".join(map(re.escape, self.places))
        return re.sub(pattern, lambda found: str(self.places[found[0]]), str(text))

    def options(self, name):
        (home := self.folder / name).mkdir(exist_ok=True)
        own = self.services[name].get("environment", {})
        own = {variable: self.moved(value) for variable, value in own.items()}
        return {"cwd": home, "env": environment(data_dir=home) | own | {"PATH": self.path}}

    def start(self, name, *more):
        command = [*map(self.moved, self.services[name]["command"]), *more]
        process = Process(command, self.folder / f"{name}.log", **self.options(name)).start()
        self.cleanup.callback(process.kill)
        return process

    def healthy(self, name):
        kind, *words = map(self.moved, self.services[name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return subprocess.run(command, capture_output=True, **self.options(name)).returncode == 0


@pytest.mark.usefixtures("redis")  # Skips where Redis is not installed.
def test_the_services_start_turn_healthy_train_and_stop(tmp_path, postgres):
    with ExitStack() as cleanup:
        local = Local(tmp_path, postgres, cleanup)
        assert [name for name in ("api", "worker", "redis") if local.healthy(name)] == []
        assert local.healthy("postgres")
        local.start("redis", "--bind", "127.0.0.1").wait_for(lambda: local.healthy("redis"))
        assert local.start("migrate").popen.wait(100) == 0
        api, worker = local.start("api"), local.start("worker")
        api.url = f"http://127.0.0.1:{local.api_port}"
        api.wait_for(lambda: "startup complete" in api.output())
        assert local.healthy("api")

        service = cleanup.enter_context(Deployment(tmp_path))
        service.apis, service.workers = [api], [worker]
        advice = "docker compose exec api jointfit keys create admin"
        assert advice in problem(service.http.get("/v1/models"), 401, "key_required")
        assert advice in api.output()
        key = subprocess.check_output(advice.split()[4:], text=True, **local.options("api"))
        service.http.headers["Authorization"] = f"Bearer {key.strip()}"
        assert service.train(service.upload(tasks()), **PLAIN)
        assert local.healthy("worker")
        assert (worker.stop(), api.stop()) == (0, 0)
        assert [*(tmp_path / "api").iterdir(), *(tmp_path / "worker").iterdir()] == []
