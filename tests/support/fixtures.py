"""Real databases, brokers and deployments. tests/conftest.py loads this as a plugin.

Each fixture imports what it needs, so that the library's tests do not load the service.
"""

import shutil
from contextlib import closing

import pytest

from tests.support.needs import need

#: Two slots of one thread, whatever the machine, so that results repeat bit for bit.
SLOTS = {"worker_concurrency": 2, "worker_threads": 1}


def pytest_addoption(parser):
    parser.addoption(
        "--console-deployed",
        action="store_true",
        help="run the console's tests against PostgreSQL, Redis and two API processes",
    )


@pytest.fixture(scope="session")
def postgres():
    """A server that many tests share: none may stop it."""
    from tests.support import servers

    need(servers.postgres_program("initdb"), "PostgreSQL's server is not installed")
    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    """A server that many tests share: none may stop it."""
    from tests.support import servers

    need(shutil.which("redis-server"), "Redis is not installed")
    with servers.Redis() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_store(request, tmp_path):
    """Settings for a new database with no tables, of each kind in turn."""
    from jointfit_app.settings import Settings

    url = None
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").create_database()
    return Settings(data_dir=tmp_path / "data", database_url=url, broker_url=None)


@pytest.fixture
def store(empty_store):
    """Settings for a new, migrated database of each kind in turn."""
    from jointfit_app.storage.migration import migrate

    migrate(empty_store)
    return empty_store


@pytest.fixture
def db(store):
    from jointfit_app.storage.db import Database

    with closing(Database(store.sqlalchemy_url)) as database:
        yield database


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    """A running `jointfit serve` that many tests share: none may stop it or make a key."""
    from tests.support import deployment

    with deployment.embedded(tmp_path_factory.mktemp("embedded"), **SLOTS) as running:
        yield running


@pytest.fixture(scope="session")
def deployed(tmp_path_factory, postgres, redis):
    """An API and a Celery worker that many tests share: none may stop them or make a key."""
    from tests.support import deployment

    folder = tmp_path_factory.mktemp("deployed")
    with deployment.deployed(folder, postgres, redis, **SLOTS) as running:
        yield running


@pytest.fixture(params=["embedded", "deployed"])
def service(request):
    """Each shared deployment in turn."""
    return request.getfixturevalue(request.param)
