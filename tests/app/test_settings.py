import re
from contextlib import closing

import pytest
from pydantic import TypeAdapter

from jointfit_app.settings import PREFIX, Settings
from jointfit_app.storage.db import Database
from jointfit_app.storage.migration import migrate
from jointfit_worker import capacity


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
