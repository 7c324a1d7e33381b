"""Drift of the rows that are served, from counts alone."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import select, text, update

from jointfit_app.metrics import Metrics
from jointfit_app.models.cache import Loaded
from jointfit_app.monitoring import store as counts
from jointfit_app.monitoring.monitor import Monitor
from tests.support.api import COLUMNS, ROW, figures, own_api, problem, store_model, tasks
from tests.support.training import train

MODEL = "/v1/models/m"


@cache
def trees():
    """Concurrent rows for trees are scored together."""
    return train(
        tasks(rows=150),
        "boost",
        params={"n_trees": 20, "n_leaves": 4, "levels": "hidden"},
        report=False,
    )


def traffic(n, size_unit=1):
    return (np.random.default_rng(1).normal(size=(n, 3)) * [1, size_unit, 1]).round(4)


def drifted(report):
    return [drift["column"] for drift in report["drift"] if drift["drifted"]]


def send_one_by_one(apis, rows):
    def send(k):
        apis[k % len(apis)].call(
            "POST", f"{MODEL}/tasks/{'ab'[k % 2]}/predict", json={"X": [rows[k].tolist()]}
        )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(send, range(len(rows))))


def test_a_column_whose_unit_changes_in_live_traffic_is_named(store):
    with own_api(store) as api:
        store_model(api.db, "m", model=trees())
        assert api.call("GET", f"{MODEL}/monitor")["n_rows"] == 0
        with own_api(store) as other:
            send_one_by_one([api, other], traffic(100))
        before = api.call("GET", f"{MODEL}/monitor")
        assert (before["n_rows"], drifted(before)) == (100, [])
        assert ("jointfit_column_drift", "size") not in figures(api.http)

        yesterday = (datetime.now(UTC) - timedelta(1)).date().isoformat()
        with api.db.transaction() as session:
            today = update(counts.CountsRow).filter_by(period=before["days"][0]["day"])
            session.execute(today.values(period=yesterday))
        send_one_by_one([api], traffic(100, size_unit=100))
        after = api.call("GET", f"{MODEL}/monitor")
        assert (after["n_rows"], drifted(after)) == (200, ["size"])
        assert [(day["n_rows"], drifted(day)) for day in after["days"]] == [
            (100, []),
            (100, ["size"]),
        ]
        assert api.call("GET", f"{MODEL}/monitor?days=1")["n_rows"] == 100
        scraped = figures(api.http)
        assert scraped["jointfit_column_drift", "size"] == scraped["jointfit_column_drift"] > 0.2

        api.call("POST", f"{MODEL}/predict", json={"X": traffic(3000).tolist(), "task": "a"})
        assert api.call("GET", f"{MODEL}/monitor")["n_rows"] == 3200
        assert not figures(api.http)["jointfit_column_drift"], "the latest rows are usual again"

        api.call("POST", f"{MODEL}/tasks/a/predict", json={"X": [ROW]})
        api.call("DELETE", MODEL)
    with own_api(store) as api, api.db.session() as session:
        assert session.scalars(select(counts.CountsRow)).all() == []


def test_every_way_to_predict_counts_and_no_other_route_does(sqlite):
    rows = traffic(60, size_unit=100)
    table = pd.DataFrame(rows, columns=COLUMNS).assign(task="a").to_csv(index=False)
    bodies = [{"json": {"X": rows.tolist(), "task": "a"}}, {"files": {"files": ("r.csv", table)}}]
    X = {"name": "X", "shape": [60, 3], "datatype": "FP64", "data": rows.ravel().tolist()}
    task = {"name": "task", "shape": [1], "datatype": "BYTES", "data": ["a"]}
    with own_api(sqlite) as api:
        store_model(api.db, "m", model=trees())
        first, second = (api.call("POST", f"{MODEL}/drift", **body) for body in bodies)
        assert (first["n_rows"], drifted(first)) == (60, ["size"])
        assert first["drift"] == second["drift"]
        for body in bodies:
            api.call("POST", f"{MODEL}/explain", **body)
            api.call("POST", f"{MODEL}/predict", **body)
        api.call("POST", "/v2/models/m/infer", json={"inputs": [X, task]})
        problem(
            api.http.post(f"{MODEL}/drift", json={"X": [ROW], "task": "c"}), 404, "unknown_task"
        )
        served = api.call("GET", f"{MODEL}/monitor")
    assert served["n_rows"] == 180
    assert served["drift"][0]["distance"] == pytest.approx(first["drift"][0]["distance"])


def test_counts_wait_for_a_database_that_fails(sqlite):
    def rename(old, new):
        with api.db.transaction() as session:
            session.execute(text(f"ALTER TABLE {old} RENAME TO {new}"))

    with own_api(sqlite) as api:
        row, monitor = store_model(api.db, "m", model=trees()), Monitor(api.db, Metrics())
        monitor.observe(Loaded(row.id, "m", 1, trees(), 0, 0), trees().answer([ROW] * 7, "a"))
        rename("served_counts", "away")
        monitor.flush()
        rename("away", "served_counts")
        for _ in range(2):
            monitor.flush()
            assert api.call("GET", f"{MODEL}/monitor")["n_rows"] == 7
