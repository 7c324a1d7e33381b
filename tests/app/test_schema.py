import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text

import jointfit_app.storage.tables  # noqa: F401
from jointfit.errors import FormatError
from jointfit_app.storage.db import Base, Database
from jointfit_app.storage.migration import is_current, migrate


def checks(db):
    """Alembic's comparison leaves CHECK constraints out."""
    inspector = inspect(db.engine)
    return {
        (table, check["name"], re.sub(r"\s+", " ", check["sqltext"]))
        for table in inspector.get_table_names()
        for check in inspector.get_check_constraints(table)
    }


def test_the_migrations_make_the_declared_schema(db):
    with db.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, Base.metadata) == []
    migrated = checks(db)
    Base.metadata.drop_all(db.engine)
    Base.metadata.create_all(db.engine)
    assert migrated == checks(db) != set()


def test_an_older_schema_is_upgraded(empty_store):
    migrate(empty_store, "0001")
    with closing(Database(empty_store.sqlalchemy_url)) as db:
        with db.session() as session:
            assert not is_current(session)
        migrate(empty_store)
        with db.session() as session:
            assert is_current(session)


def test_several_may_migrate_at_once(empty_store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(migrate, [empty_store] * 4))
    with closing(Database(empty_store.sqlalchemy_url)) as db, db.session() as session:
        assert is_current(session)


def test_a_migration_that_fails_changes_nothing(empty_store):
    with closing(Database(empty_store.sqlalchemy_url)) as db:
        with db.transaction() as session:
            session.execute(text("CREATE TABLE job_steps (x integer)"))
        with pytest.raises(Exception, match="already exists"):
            migrate(empty_store)
        assert inspect(db.engine).get_table_names() == ["job_steps"]


def test_a_database_from_a_newer_release_is_refused(store, db):
    with db.transaction() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(FormatError, match=r"version 9999.*Upgrade jointfit"):
        migrate(store)
