"""Databases as operators run them: pooled, replicated, old, frozen or with other defaults."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest
from sqlalchemy import event, text
from sqlalchemy.exc import OperationalError

from jointfit.errors import InputError
from jointfit_app.settings import Settings
from jointfit_app.storage.db import Database, slow_statements
from jointfit_app.storage.migration import migrate
from jointfit_cli.startup import prepare_database
from jointfit_worker.runner import Runner
from tests.support import servers
from tests.support.api import own_api
from tests.support.deployment import embedded
from tests.support.needs import need
from tests.support.workloads import PLAIN, tasks


def test_jobs_run_through_pgbouncer_in_transaction_mode(postgres, tmp_path):
    need(servers.system_program("pgbouncer"), "PgBouncer is not installed")
    with servers.PgBouncer(postgres) as pooler:
        url = pooler.through(postgres.create_database())
        with embedded(tmp_path, database_url=url, worker_concurrency=2) as service:
            dataset = service.upload(tasks())
            jobs = [service.submit(dataset, name="pooled", **PLAIN) for _ in range(12)]
            assert len({service.model_of(job) for job in jobs}) == 12
            assert '"level": "error"' not in service.logs()


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_the_databases_own_isolation_level_does_not_matter(postgres, tmp_path, level):
    url = postgres.create_database()
    name = url.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")
    with own_api(Settings(data_dir=tmp_path, database_url=url)) as api:
        dataset = api.upload(tasks())
        with ThreadPoolExecutor(8) as pool:
            assert len(set(pool.map(lambda _: api.submit(dataset, **PLAIN), range(16)))) == 16


def test_a_url_may_list_several_hosts(postgres):
    absent = f"@127.0.0.1:{servers.free_port()},"
    url = postgres.create_database().replace("@", absent) + "?target_session_attrs=read-write"
    prepare_database(settings := Settings(database_url=url))
    with closing(settings.database()) as db, db.session() as session:
        assert session.scalar(text("SELECT count(*) FROM jobs")) == 0


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_new_database_must_hold_all_text_and_one_in_use_gets_a_warning(
    postgres, encoding, caplog
):
    url = postgres.create_database(f"ENCODING '{encoding}' TEMPLATE template0")
    with pytest.raises(InputError, match=f"JOINTFIT_DATABASE_URL.*{encoding}.*UTF8"):
        prepare_database(settings := Settings(database_url=url))
    migrate(settings)
    prepare_database(settings)
    assert encoding in caplog.text


def test_a_silent_server_fails_a_statement_unless_it_is_known_to_be_slow(postgres):
    with closing(Database(Settings(database_url=postgres.url()).sqlalchemy_url, 0.3)) as db:
        with db.session() as session, slow_statements(60):
            session.execute(text("SELECT pg_sleep(0.6)"))
        with db.session() as session, pytest.raises(OperationalError, match="silent"):
            session.execute(text("SELECT pg_sleep(60)"))
        started = time.monotonic()

        def answers():
            with db.session() as session:
                return session.scalar(text("SELECT 1"))

        servers.wait_until(answers, "a new connection", errors=[OperationalError])
        assert time.monotonic() - started < 50, "it waited for the abandoned statement"


@pytest.mark.parametrize("pooled", [False, True])
def test_a_statement_past_its_deadline_is_cancelled_on_the_server(postgres, pooled):
    need(not pooled or servers.system_program("pgbouncer"), "PgBouncer is not installed")
    url = postgres.create_database()
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND objid = 7"
    with ExitStack() as stack:
        holder = stack.enter_context(psycopg.connect(url, autocommit=True))
        holder.execute("SELECT pg_advisory_lock(7)")
        if pooled:
            url = stack.enter_context(servers.PgBouncer(postgres)).through(url)
        db = stack.enter_context(closing(Database(Settings(database_url=url).sqlalchemy_url, 1)))
        with db.session() as session, pytest.raises(OperationalError, match="silent"):
            session.execute(text("SELECT pg_advisory_xact_lock(7)"))
        servers.wait_until(lambda: holder.execute(waiting).fetchone() == (0,), "no waiter", 20)


def test_connecting_may_take_as_long_as_the_setting_allows(postgres):
    url = f"{postgres.url()}?options=-c%20post_auth_delay%3D3"
    settings = Settings(database_url=url, database_timeout_seconds=30)
    with closing(settings.database()) as db, db.session() as session:
        assert session.scalar(text("SELECT 1")) == 1
    impatient = settings.model_copy(update={"database_timeout_seconds": 2})
    with closing(impatient.database()) as db, pytest.raises(OperationalError, match="timeout"):
        db.engine.connect()


def test_sqlite_needs_no_returning_clause_and_too_old_a_one_is_refused(tmp_path, monkeypatch):
    """`python -m benchmarks.interop` runs a real SQLite from before that clause."""
    for module in sqlite3, sqlite3.dbapi2:
        monkeypatch.setattr(module, "sqlite_version_info", (3, 34, 1))
    settings, statements = Settings(data_dir=tmp_path, worker_concurrency=1), []
    with own_api(settings) as api, closing(Runner(settings)) as runner:
        engine = runner.queue.db.engine
        event.listen(engine, "before_cursor_execute", lambda *given: statements.append(given[2]))
        job_id = api.submit(api.upload(tasks()), **PLAIN)
        runner.work()
        assert api.model_of(job_id)
    assert any(statement.startswith("DELETE") for statement in statements)
    assert not any("RETURNING" in statement for statement in statements)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 27, 2))
    with pytest.raises(InputError, match=r"3\.30 or later"):
        prepare_database(settings)
