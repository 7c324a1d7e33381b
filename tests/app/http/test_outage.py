import asyncio
import threading

import pytest
from sqlalchemy.exc import OperationalError

from jointfit_app.http.errors import ApiError, not_found
from jointfit_app.settings import Settings
from jointfit_app.storage import ttl_cache
from jointfit_app.storage.ttl_cache import TtlCache
from tests.support import servers
from tests.support.api import ROW, figures, make_key, own_api, problem, store_model, until_noticed
from tests.support.needs import need


def test_cached_models_predict_while_postgresql_is_down(tmp_path):
    need(servers.postgres_program("initdb"), "PostgreSQL's server is not installed")
    with (
        servers.Postgres() as postgres,
        own_api(Settings(data_dir=tmp_path, database_url=postgres.url(), broker_url=None)) as api,
    ):
        store_model(api.db, "warm")
        store_model(api.db, "cold")
        api.http.headers.update(make_key(api.db))
        warm, body = "/v1/models/warm/tasks/a/predict", {"X": [ROW]}
        before = api.call("POST", warm, json=body)

        postgres.crash()
        until_noticed()
        assert api.call("POST", warm, json=body) == before
        file = {"files": ("a.csv", b"age,size,visits\n0.5,-1,2\n")}
        from_file = api.call("POST", "/v1/models/warm/predict", files=file)
        assert from_file["predictions"] == pytest.approx(before["predictions"])
        problem(api.http.post(warm, json=body, headers={"Authorization": "Bearer x"}), 401)
        for reply in (
            api.http.post("/v1/models/cold/tasks/a/predict", json=body),
            api.http.get("/v1/models"),
            api.http.get("/v1/jobs"),
            api.http.delete("/v1/models/warm"),
            api.http.post("/v1/datasets", files={"files": ("a.csv", b"x,y\n1,2.5\n2,4\n")}),
            api.http.get("/health/ready"),
        ):
            assert servers.PASSWORD not in problem(reply, 503, "database_unavailable")
            assert int(reply.headers["retry-after"]) > 0
        api.call("GET", "/health/live")
        assert figures(api.http)["jointfit_database_up"] == 0

        postgres.start()
        api.call("GET", "/health/ready")
        api.call("POST", "/v1/models/cold/tasks/a/predict", json=body)


class FakeDatabase:
    """Stands for the database, and for the clock of `jointfit_app.storage.ttl_cache`."""

    def __init__(self, monkeypatch):
        self.now, self.value, self.queries = 0.0, "first", 0
        self.answering = threading.Event()
        self.answering.set()
        monkeypatch.setattr(ttl_cache, "monotonic", lambda: self.now)

    def __call__(self, key):
        self.queries += 1
        assert self.answering.wait(60)
        if isinstance(self.value, Exception):
            raise self.value
        return self.value


def test_a_value_is_shared_renewed_and_outlives_the_database_by_the_grace(monkeypatch):
    source = FakeDatabase(monkeypatch)

    async def scenario():
        values = TtlCache(source, grace=600)
        assert await asyncio.gather(*(values.get("k") for _ in range(9))) == ["first"] * 9
        assert source.queries == 1
        source.now, source.value = 1, "second"
        assert await values.get("k") == "second"

        source.now, source.value = 600.9, OperationalError("", None, OSError("down"))
        assert await values.get("k") == "second"
        source.now = 601.1
        with pytest.raises(ApiError, match="503"):
            await values.get("k")

    asyncio.run(scenario())


def test_a_hanging_database_delays_only_the_first_requests(monkeypatch):
    source = FakeDatabase(monkeypatch)
    monkeypatch.setattr(ttl_cache, "_PATIENCE_SECONDS", 0.05)

    async def scenario():
        values = TtlCache(source, grace=600)
        await values.get("k")
        source.answering.clear()
        for source.now in (5, 6, 7):
            assert await values.get("k") == "first"
        source.answering.set()

    asyncio.run(scenario())
    assert source.queries == 2


def test_what_was_deleted_does_not_come_back_in_an_outage(monkeypatch):
    source = FakeDatabase(monkeypatch)

    async def scenario():
        values = TtlCache(source, grace=600)
        await values.get("k")
        for source.now, source.value, status in [
            (1, not_found("model", "k"), "404"),
            (2, OperationalError("", None, OSError("down")), "503"),
        ]:
            with pytest.raises(ApiError, match=status):
                await values.get("k")

    asyncio.run(scenario())
