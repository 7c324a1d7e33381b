"""A key for one model or task learns nothing of the others, not even that they exist."""

import re
from functools import cache

import pytest

from jointfit.api_types import TrainSpec
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.job import Training
from jointfit_app.settings import Settings
from jointfit_app.storage.migration import migrate
from tests.support.api import (
    QUICK,
    ROW,
    make_key,
    own_api,
    problem,
    store_model,
    tasks,
    until_noticed,
)
from tests.support.openapi import document, operations
from tests.support.panels import panel
from tests.support.training import train

HEADER, LINE = "age,size,visits", "0.5,-1,2"
PREDICTING = re.compile(r".*/(predict|explain|transform|forecast|infer)|/v2/models/.*")


@cache
def model(*names):
    return train(tasks(names), **QUICK)


def trained_on(frame, method, **options):
    return Training(
        read_frame(frame, ReadOptions(**options)), TrainSpec(method=method, report=False)
    ).run()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """`shop` has two versions, with the tasks `mine` and `rival`. `vault` lacks `mine`."""
    settings = Settings(
        data_dir=tmp_path_factory.mktemp("keys"), database_url=None, broker_url=None
    )
    migrate(settings)
    with own_api(settings) as running:
        running.ids = [
            store_model(running.db, "shop", model=model("rival", "mine")).id for _ in "12"
        ]
        store_model(running.db, "vault", model=model("rival", "other"))
        running.call("PUT", "/v1/models/shop/aliases/live", json={"version": 1})
        running.http.headers.update(make_key(running.db))
        yield running


def key(api, **scope):
    headers = make_key(api.db, **scope)
    until_noticed()
    return headers


def bodies(path, task):
    """Each way in which a route can be told a task."""
    if path.endswith("/infer"):
        X = {"name": "X", "shape": [1, 3], "datatype": "FP64", "data": ROW}
        named = {"name": "task", "shape": [1], "datatype": "BYTES", "data": [task]}
        return [{"json": {"inputs": [X, named], "parameters": {"unknown_task": "shared"}}}]
    if not re.fullmatch(r".*\{ref\}/(predict|explain)", path):
        return [{"json": {"tasks": [task]} if path.endswith("forecast") else {"X": [ROW]}}]
    return [
        {"json": {"X": [ROW] * 2, "task": ["mine", task]}},
        {"json": {"X": [ROW], "task": task}, "params": {"unknown_task": "shared"}},
        {"files": {"files": ("rows.csv", f"task,{HEADER}\n{task.upper()},{LINE}\n")}},
        {"files": {"files": (f"{task}.csv", f"{HEADER}\n{LINE}\n")}},
    ]


@pytest.mark.parametrize("models", [["shop"], []])
def test_on_every_route_other_models_and_tasks_are_as_absent_ones(api, models):
    headers, answered = key(api, models=models, tasks=["mine"]), set()

    def replies(method, path, ref, task):
        names = {"ref": ref, "name": ref, "task": task, "version": 1}
        url = re.sub(r"\{(\w+)\}", lambda found: str(names.get(found[1], "x")), path)
        return [
            api.http.request(method, url, headers=headers, **body) for body in bodies(path, task)
        ]

    def told(replies, ref, task):
        texts = (re.sub(r'"request_id": ?"\w+"', "", reply.text) for reply in replies)
        return [
            text.replace(ref, "M").replace(task, "T").replace(task.upper(), "U") for text in texts
        ]

    for method, path, _ in operations(document()):
        own = replies(method, path, "shop", "mine")
        assert not any(re.search("rival|vault", reply.text) for reply in own), path
        if not PREDICTING.fullmatch(path):
            is_open = re.fullmatch(r"(/v2)?/health/\w+|/v2|/v1/methods", path)
            assert own[0].status_code == (200 if is_open else 403), path
            continue
        answered |= {path for reply in own if reply.is_success}
        for hidden, absent in [
            (("shop", "rival"), ("shop", "ghost")),
            (("vault", "rival"), ("crypt", "rival")),
            (("vault@9", "mine"), ("crypt@9", "mine")),
        ]:
            one, other = (told(replies(method, path, *names), *names) for names in (hidden, absent))
            assert one == other, (path, hidden)
    predicting = {path for _, path, _ in operations(document()) if PREDICTING.fullmatch(path)}
    assert predicting - answered == {"/v1/models/{ref}/forecast"}


def test_a_scoped_key_gets_the_usual_answers_and_they_are_monitored(api):
    headers, path = key(api, tasks=["mine"]), "/v1/models/shop@1"
    body = {"X": [ROW], "task": "mine"}
    usual = api.call("POST", f"{path}/predict", json=body)
    assert api.call("POST", f"{path}/predict", json=body, headers=headers) == usual
    unnamed = {"files": ("rows.csv", f"{HEADER}\n{LINE}\n")}
    assert api.call("POST", f"{path}/predict", files=unnamed, headers=headers) == usual
    refused = api.http.post(
        f"{path}/tasks/rival/predict?unknown_task=shared", json={"X": [ROW]}, headers=headers
    )
    assert problem(refused, 404, "unknown_task") == "The model has no task 'rival'."
    assert api.call("GET", f"{path}/monitor")["n_rows"] >= 3


def test_a_key_for_an_alias_or_a_version_opens_no_other_version(api):
    refs = ["shop@live", "shop@1", api.ids[0], "shop@2", "shop", "vault"]
    for granted, allowed in ("shop@live", 1), ("shop@1", 3), (api.ids[0], 3), ("shop", 5):
        headers = key(api, models=[granted])
        found = [api.http.get(f"/v2/models/{ref}", headers=headers).status_code for ref in refs]
        assert found == [200] * allowed + [404] * (len(refs) - allowed), granted


def test_a_forecast_and_its_totals_hold_the_keys_tasks_alone(api):
    rows = panel(periods=30).rename(columns={"task": "shop"}).assign(region="North")
    roles = {"task_column": ["region", "shop"], "time_column": "date", "ignore_columns": ["truth"]}
    store_model(api.db, "sales", model=trained_on(rows, "theta", **roles))
    body, headers = {"horizon": 2, "total_by": ["region"]}, key(api, tasks=["North/shop 1"])
    found = api.call("POST", "/v1/models/sales/forecast", json=body, headers=headers)
    assert found["tasks"] == ["North/shop 1"] * 2
    assert found["totals"]["predictions"] == pytest.approx(found["predictions"])
    file = {"files": ("rows.csv", "region,shop,date\nnorth,SHOP 2,2021-01-01\n")}
    refused = api.http.post("/v1/models/sales/predict", files=file, headers=headers)
    assert "'North/SHOP 2'" in problem(refused, 404), "the other shop's spelling stays unknown"
