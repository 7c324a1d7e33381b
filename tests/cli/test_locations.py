"""Data where it lives: a real S3-compatible server, and queries of a real PostgreSQL."""

import io
import os
import socket
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import sqlalchemy
from s3fs import S3FileSystem

from jointfit import Client
from jointfit.client import Sql, locations
from jointfit.errors import InputError
from tests.support import servers
from tests.support.api import QUICK
from tests.support.commands import table, unique
from tests.support.needs import need

ROWS = table().assign(id=range(60))


@pytest.fixture(scope="module")
def seaweedfs():
    need(servers.weed_program(), "SeaweedFS is not installed")
    with servers.SeaweedFs() as server:
        yield server


@pytest.fixture
def bucket(seaweedfs, monkeypatch):
    """The URL of a new bucket, which the environment leads to."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in seaweedfs.env.items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()
    url = f"s3://{unique('rows')}"
    seaweedfs.wait_for(lambda: S3FileSystem().mkdir(url) is None, errors=[OSError])
    return url


@pytest.fixture(scope="module")
def client(embedded):
    with Client(embedded.url) as client:
        yield client


@pytest.fixture(scope="module")
def model(client):
    return client.train(client.upload(ROWS.drop(columns="id")), **QUICK).id


@pytest.fixture(scope="module")
def expected(client, model):
    return client.predict(model, ROWS).predictions


@pytest.fixture(scope="module")
def database(postgres):
    engine = sqlalchemy.create_engine(url := postgres.create_database())
    ROWS.to_sql("visits", engine, index=False)
    engine.dispose()
    return url


def test_commands_read_and_write_an_object_store(jointfit, bucket, expected):
    ROWS.drop(columns="id").to_csv(f"{bucket}/train é.csv.gz", index=False)
    ROWS.to_parquet(f"{bucket}/new.parquet")
    train = "train", f"{bucket}/train é.csv.gz", "--method", "mtfl", "-p", "gamma=0.1", "--json"
    model = jointfit(*train).json()["id"]
    jointfit("export", model, "-o", f"{bucket}/model.npz").ok()
    for command, source, out, read in (
        ("batch", model, "batch.parquet", pd.read_parquet),
        ("batch", model, "batch.csv", pd.read_csv),
        ("predict", f"{bucket}/model.npz", "offline.csv", pd.read_csv),
    ):
        jointfit(command, source, f"{bucket}/new.parquet", "-o", f"{bucket}/{out}").ok()
        np.testing.assert_allclose(read(f"{bucket}/{out}").prediction, expected)


@pytest.mark.parametrize("named", ["flat", "flat/", "flat/*.csv", "split", "split/*/*.csv"])
def test_a_folder_is_read_as_spark_leaves_it(client, model, expected, bucket, named):
    for number, (task, rows) in enumerate(ROWS.groupby("task", sort=False)):
        rows.to_csv(f"{bucket}/flat/part-{number}.csv", index=False)
        rows.drop(columns="task").to_csv(f"{bucket}/split/task={task}/part-0.csv", index=False)
    for marker in ("flat/_SUCCESS", "split/_SUCCESS", "flat/.part-0.csv.crc"):
        S3FileSystem().pipe(f"{bucket}/{marker}", b"0")
    found = client.batch(model, f"{bucket}/{named}", keep_columns=["id"])
    np.testing.assert_allclose(found.astype({"id": int}).sort_values("id").prediction, expected)


def test_a_stores_refusals_name_the_url_and_lose_no_answers(jointfit, bucket, model, monkeypatch):
    ROWS.to_csv(rows := f"{bucket}/rows.csv", index=False)
    missing = jointfit("predict", model, f"{bucket}/none.csv")
    assert (missing.code, f"{bucket}/none.csv: there is no such" in missing.err) == (2, True)
    assert "would be overwritten" in jointfit("batch", model, rows, "-o", rows).err

    ROWS.to_csv("rows.csv", index=False)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    S3FileSystem.clear_instance_cache()
    unread = jointfit("predict", model, rows)
    assert (unread.code, rows in unread.err, "no such" in unread.err) == (6, True, False)
    unwritten = jointfit("batch", model, "rows.csv", "-o", f"{bucket}/out.csv")
    assert (unwritten.code, "a-wrong-secret" in unwritten.err) == (6, False)
    job = unwritten.err.split("jointfit result ")[1].split()[0]
    assert len(jointfit("result", job, "--delete").ok().out.splitlines()) == 1 + len(ROWS)
    assert jointfit("result", job).code == 3


def test_commands_read_a_query(jointfit, database, model, expected):
    query = "SELECT * FROM visits WHERE task LIKE '%t%' AND task <> ':none' ORDER BY id"
    found = pd.read_csv(io.StringIO(jointfit("batch", model, "--sql", database, query).ok().out))
    np.testing.assert_allclose(found.prediction, expected)
    accounts = "SELECT *, 9007199254740993::numeric AS account FROM visits LIMIT 1"
    kept = jointfit("batch", model, "--sql", database, accounts, "--keep-column", "account")
    assert kept.ok().out.endswith(",9007199254740993\n")
    assert jointfit("upload", "--sql", database, query, "--json").json()["n_rows"] == len(ROWS)


def test_a_querys_columns_keep_their_values_across_chunks(database, monkeypatch):
    monkeypatch.setattr(locations, "_SQL_CELLS", 50)
    query = """
        SELECT CASE WHEN id > 40 THEN id END AS late, (id / 4.0)::numeric(9, 2) AS price,
               (9007199254740993 + id)::numeric AS account, id > 9 AS known, '007' AS code,
               date '2024-01-31' AS day, '{"a": true}'::json AS extra,
               CASE WHEN id = 0 THEN 'NaN' WHEN id < 30 THEN 1e20 ELSE id / 7.0 END AS ratio
        FROM visits ORDER BY id"""
    with locations.fetched([Sql(database, query)]) as (path,):
        found = pd.read_parquet(path)
    assert list(found.late.dropna()) == list(range(41, 60))
    assert list(found.price.astype(float)) == list(ROWS.id / 4)
    assert list(map(Decimal, found.account)) == list(9007199254740993 + ROWS.id)
    np.testing.assert_allclose(found.ratio.astype(float)[[0, 1, 59]], [np.nan, 1e20, 59 / 7])
    assert list(map(str, found.iloc[-1, 3:-1])) == ["True", "007", "2024-01-31", '{"a":true}']


def test_a_bad_query_says_why_and_changes_nothing(client, database):
    for url, query, cause in (
        (database, "SELECT * FROM nowhere", '"nowhere" does not exist'),
        (database, "SELECT * FROM visits WHERE id < 0", "no rows"),
        (database, "SELECT a, a FROM visits", "one name"),
        (database, "DELETE FROM visits RETURNING *", "The query failed"),
        (database.replace("jointfit:", "nobody:"), "SELECT 1", "authentication failed"),
    ):
        with pytest.raises(InputError, match=cause) as refusal:
            client.upload(Sql(url, query))
        assert servers.PASSWORD not in str(refusal.value) + repr(Sql(url, query))
    assert client.upload(Sql(database, "SELECT * FROM visits")).n_rows == len(ROWS)


def test_the_service_fetches_no_address(embedded, model):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/rows.csv"
        for route in ("datasets", f"models/{model}/predict", f"models/{model}/batches"):
            for part in ((None, url), (url, url)):
                reply = embedded.http.post(f"/v1/{route}", files={"files": part})
                assert reply.is_client_error, reply.text
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
