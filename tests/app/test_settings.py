import re
from contextlib import closing

import pytest
from pydantic import TypeAdapter

from jointfit.errors import InputError
from jointfit_app.jobs.broker import QUEUE, Broker
from jointfit_app.settings import PREFIX, Settings
from jointfit_app.storage.db import Database
from jointfit_app.storage.migration import migrate
from jointfit_cli.startup import check_broker, load_settings, prepare_database
from jointfit_worker import capacity
from tests.support.servers import PASSWORD, free_port


def test_the_docs_list_every_setting_with_its_default(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "settings.md").read_text()
    rows = re.findall(rf"^\| `{PREFIX}(\w+)` \| (.+) \| .+ \|$", page, re.MULTILINE)
    assert sorted(name.lower() for name, _ in rows) == sorted(Settings.model_fields)
    for name, cell in rows:
        field = Settings.model_fields[name.lower()]
        if value := re.match(r"`([\w.]+)`", cell):
            assert TypeAdapter(field.annotation).validate_strings(value[1]) == field.default, name
        else:  # Said in words, as it is absent or depends on the machine.
            assert field.default_factory or field.default in (None, ""), name


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg"])
def test_any_postgresql_url_works_and_is_never_shown(scheme):
    settings = Settings(database_url=f"{scheme}://me:hunter2@db/x")
    assert settings.sqlalchemy_url == "postgresql+psycopg://me:hunter2@db/x"
    assert "hunter2" not in repr(settings)


def test_the_data_folder_may_have_any_name(tmp_path):
    settings = Settings(data_dir=tmp_path / "my data? 100%41 #Zürich", database_url=None)
    migrate(settings)
    with closing(Database(settings.sqlalchemy_url)) as db:
        assert db.engine.url.database == str(settings.data_dir / "jointfit.db")
    assert (settings.data_dir / "jointfit.db").is_file()


@pytest.mark.parametrize(
    ("cores", "given", "slots", "threads"),
    [(1, None, 1, 1), (2, None, 2, 1), (16, None, 4, 4), (8, 1, 1, 8), (2, 3, 3, 1)],
)
def test_slots_share_the_cores_and_a_containers_memory(
    cores, given, slots, threads, monkeypatch, tmp_path
):
    (limit := tmp_path / "memory.max").write_text("15000\n")
    monkeypatch.setattr(capacity, "_CONTAINER_LIMITS", [limit])
    monkeypatch.setattr(capacity.joblib, "cpu_count", lambda: cores)
    found = capacity.capacity(Settings(worker_concurrency=given))
    assert found == capacity.Capacity(slots, threads, 12000 // slots)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("broker_url", "redis://:hunter2@127.0.0.1/0?socket_timeout=5"),
        ("broker_url", "redis://:hunter2@127.0.0.1/queue"),
        ("broker_url", "redis://:hunter2/x@127.0.0.1/0"),
        ("database_url", "sqlite:///:memory:"),
        ("database_url", "postgresql://me:hunter2@127.0.0.1:port/db"),
        ("database_url", "postgresql://me:hunter2@127.0.0.1:{port}/db?colour=red"),
        ("database_url", "postgresql://me:hunter2@127.0.0.1:{port},127.0.0.1:{port}/db?colour"),
        ("database_url", "sqlite:///{file}"),
        ("data_dir", "{file}/below"),
        ("root_path", "jointfit"),
        ("root_path", "/v1"),
        ("allowed_hosts", "api, https://ml.example"),
        ("allowed_hosts", "ml.example:8000"),
        ("max_job_memory_bytes", "4"),
        ("job_retention_days", "0"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(name, value, tmp_path):
    (file := tmp_path / "file").write_text("This is no database, and no folder. " * 10)
    given = {"data_dir": tmp_path, name: value.format(file=file, port=free_port())}
    with pytest.raises(InputError, match=PREFIX + name.upper()) as refusal:
        prepare_database(load_settings(**given))
    assert "hunter2" not in str(refusal.value)


def test_redis_may_be_away_at_the_start_but_must_not_refuse_the_url(redis):
    check_broker(Settings(broker_url=f"redis://127.0.0.1:{free_port()}"))
    for url in redis.url(9999), redis.url().replace(PASSWORD, "wrong"):
        with pytest.raises(InputError, match="JOINTFIT_BROKER_URL"):
            check_broker(Settings(broker_url=url))


def test_the_number_of_a_redis_database_may_be_an_option(redis):
    server, _, number = (url := redis.create_database()).rpartition("/")
    check_broker(settings := Settings(broker_url=f"{server}?db={number}"))
    assert Broker(settings.broker_url.get_secret_value()).publish("job")
    assert redis.execute("LLEN", QUEUE, url=url) == 1
