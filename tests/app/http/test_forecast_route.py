"""Forecasts and totals over HTTP, in the client and on the command line."""

import pytest

from jointfit import Client
from tests.support.api import problem, store_model
from tests.support.panels import as_tasks, panel
from tests.support.training import train

FILE = b"task,date\nshop 0,2023-01-01\nshop 1,2023-01-01\n"


@pytest.fixture(scope="module")
def model():
    return train(as_tasks(panel()), "seasonal", horizon=3)


@pytest.fixture
def path(embedded, model):
    return f"/v1/models/{store_model(embedded.db, model=model).id}"


def test_the_route_gives_the_librarys_forecast_and_totals(embedded, model, path):
    expected, body = model.forecast(2, interval=0.9, total_by=[]), {"horizon": 2, "total_by": []}
    reply = embedded.call("POST", f"{path}/forecast?interval=0.9", json=body)
    for name in "tasks", "times", "predictions", "lower", "upper":
        assert reply[name] == getattr(expected, name)
    assert reply["totals"] == expected.totals.model_dump()
    text = embedded.http.post(f"{path}/forecast", headers={"Accept": "text/csv"}).text
    assert text.startswith("task,time,prediction\r\nshop 0,2023-01-01,")
    assert len(text.splitlines()) == 1 + 3 * 3


def test_the_client_totals_forecasts_records_and_files_alike(embedded, path, tmp_path):
    (file := tmp_path / "new.csv").write_bytes(FILE)
    ref, shops, asked = (
        path.rpartition("/")[2],
        ["shop 0", "shop 1"],
        {"interval": 0.8, "total_by": []},
    )
    with Client(embedded.url) as client:
        totals = client.forecast(ref, 1, shops, **asked).totals
        assert (totals.groups, totals.times) == (["all"], ["2023-01-01"])
        assert client.predict(ref, [{"date": "2023-01-01"}] * 2, shops, **asked).totals == totals
        assert client.predict(ref, file, **asked).totals == totals


def test_what_cannot_be_forecast_is_refused(embedded, path):
    def post(**body):
        return embedded.http.post(f"{path}/forecast", json=body)

    for horizon in 0, -1, 1.5, "3", True, 100_000:
        problem(post(horizon=horizon), 422)
    problem(post(horizon=10**12), 413, "reply_too_large")
    problem(post(tasks=["shop 9"]), 404)
    problem(post(tasks=[]), 422)
    problem(post(total_by=["town"]), 422, "no_column")
    job = {"dataset_id": embedded.upload(as_tasks(panel())), "horizon": 41}
    refusal = embedded.http.post("/v1/jobs", json=job)
    problem(refusal, 422, "invalid_horizon")
    assert "can test is 40" in refusal.text
