import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jointfit.model.model import load
from tests.support.api import (
    COLUMNS,
    QUICK,
    ROW,
    fitted,
    make_key,
    own_api,
    problem,
    store_model,
    tasks,
    until_noticed,
)


def model_behind(api, ref):
    return api.call("POST", f"/v1/models/{ref}/tasks/a/predict", json={"X": [ROW]})["model_id"]


def test_a_model_is_described_and_listed(service, name):
    row = store_model(service.db, name)
    model = service.call("GET", f"/v1/models/{row.id}")
    assert (model["name"], model["version"], model["tasks"]) == (name, 1, ["a", "b"])
    assert (model["method"], model["params"]["gamma"], model["classes"]) == ("mtfl", 0.1, None)
    assert model["fit"]["converged"] is True
    (listed,) = service.call("GET", "/v1/models", params={"name": name})["items"]
    assert listed.items() <= model.items()
    assert "tasks" not in listed


def test_references_and_versions_that_are_never_reused(service, name):
    first, second = (store_model(service.db, name).id for _ in range(2))
    refs = [name, f"{name}@1", f"{name}%402", first]
    assert [model_behind(service, ref) for ref in refs] == [second, first, second, first]

    service.call("DELETE", f"/v1/models/{name}")
    assert model_behind(service, name) == first
    problem(service.http.post(f"/v1/models/{name}@2/tasks/a/predict", json={"X": [ROW]}), 404)
    service.call("DELETE", f"/v1/models/{first}")
    assert store_model(service.db, name).version == 3


def test_concurrent_models_of_one_name_get_distinct_versions(db):
    fitted(0)
    with ThreadPoolExecutor(8) as pool:
        versions = pool.map(lambda _: store_model(db, "m").version, range(16))
        assert sorted(versions) == list(range(1, 17))


def test_an_alias_moves_and_protects_its_version(service, name):
    first, second = (store_model(service.db, name).id for _ in range(2))
    alias = f"/v1/models/{name}/aliases/production"
    for version, model_id in [(1, first), (2, second), (1, first)]:
        reply = service.call("PUT", alias, json={"version": version})
        assert model_behind(service, f"{name}@production") == reply["model_id"] == model_id
    assert service.call("GET", f"/v1/models/{name}/aliases")["items"] == [reply]
    assert service.call("GET", f"/v1/models/{first}")["aliases"] == ["production"]

    assert "no version '3'" in problem(service.http.put(alias, json={"version": 3}), 404)
    problem(service.http.put(f"/v1/models/{name}/aliases/2", json={"version": 1}), 422)
    assert "production" in problem(service.http.delete(f"/v1/models/{first}"), 409)
    service.call("DELETE", alias)
    problem(service.http.delete(alias), 404)
    assert "no alias" in problem(service.http.get(f"/v1/models/{name}@production"), 404)
    service.call("DELETE", f"/v1/models/{first}")


def test_an_alias_keeps_its_history_and_goes_back_one_move_at_a_time(api):
    ids = [store_model(api.db, "m").id for _ in range(3)]
    alias = "/v1/models/m/aliases/live"
    problem(api.http.get(f"{alias}/history"), 404)
    problem(api.http.post(f"{alias}/undo"), 404)
    api.call("PUT", alias, json={"version": 1})
    api.http.headers.update(make_key(api.db))
    until_noticed()
    for version in (2, 2, 3):
        api.call("PUT", alias, json={"version": version})
    api.call("DELETE", alias)

    assert api.call("POST", f"{alias}/undo")["version"] == 3
    for _ in range(2):  # A client repeats a request whose reply it lost.
        assert api.call("POST", f"{alias}/undo", headers={"Idempotency-Key": "k"})["version"] == 2
    assert api.call("POST", f"{alias}/undo")["model_id"] == ids[0]
    answer = api.call("POST", "/v1/models/m@live/tasks/a/predict", json={"X": [ROW]})
    assert answer["model_id"] == ids[0]
    problem(api.http.post(f"{alias}/undo"), 409, "nothing_to_undo")

    first = api.call("GET", f"{alias}/history", params={"limit": 4})
    rest = api.call("GET", f"{alias}/history", params={"after": first["next"]})
    moves = (first["items"] + rest["items"])[::-1]
    assert [(m["action"], m["previous_version"], m["version"], m["undone"]) for m in moves] == [
        ("set", None, 1, False),
        ("set", 1, 2, True),
        ("set", 2, 3, True),
        ("delete", 3, None, True),
        ("undo", None, 3, False),
        ("undo", 3, 2, False),
        ("undo", 2, 1, False),
    ]
    assert [move["key_name"] for move in moves] == [None] + ["test"] * 6

    api.call("PUT", alias, json={"version": 3})
    api.call("DELETE", "/v1/models/m@1")
    problem(api.http.post(f"{alias}/undo"), 409, "version_deleted")


def test_moving_an_alias_under_load_fails_no_request(store):
    with own_api(store) as serving, own_api(store) as managing:
        ids = [store_model(managing.db, "m", seed).id for seed in (0, 1)]
        managing.call("PUT", "/v1/models/m/aliases/live", json={"version": 1})
        done = threading.Event()

        def keep_asking():
            seen = set()
            while not done.is_set():
                seen.add(model_behind(serving, "m@live"))
            return seen

        with ThreadPoolExecutor(3) as pool:
            callers = [pool.submit(keep_asking) for _ in range(3)]
            try:
                for version in (2, 1, 2):
                    managing.call("PUT", "/v1/models/m/aliases/live", json={"version": version})
                    moved = asked = time.monotonic()
                    while model_behind(serving, "m@live") != ids[version - 1]:
                        assert asked - moved < 2, "A later request got the old version."
                        asked = time.monotonic()
                    until_noticed()
                managing.call("DELETE", "/v1/models/m@1")
            finally:
                done.set()
            assert set().union(*(caller.result() for caller in callers)) == set(ids)


def test_a_version_deleted_by_another_process_fails_no_request_for_the_name(store):
    with own_api(store, model_cache_bytes=0) as serving, own_api(store) as managing:
        first, second = (store_model(managing.db, "m").id for _ in range(2))
        assert model_behind(serving, "m") == second
        managing.call("DELETE", "/v1/models/m@2")
        assert model_behind(serving, "m") == first


def test_the_export_is_the_model(service, name):
    store_model(service.db, f'{name} ü"')
    reply = service.http.get(f'/v1/models/{name} ü"/export')
    assert reply.headers["content-disposition"].endswith(f"UTF-8''{name}%20%C3%BC%22-1.npz")
    assert int(reply.headers["content-length"]) == len(reply.content)
    assert load(io.BytesIO(reply.content)).predict([ROW], "a") == fitted(0).predict([ROW], "a")


def test_coefficients_and_inputs_are_in_the_users_columns(embedded):
    base = f"/v1/models/{store_model(embedded.db).id}"
    (output,) = embedded.call("GET", f"{base}/tasks/b/coefficients")["outputs"]
    by_hand = output["intercept"] + np.dot([output["weights"][name] for name in COLUMNS], ROW)
    assert by_hand == pytest.approx(fitted(0).predict([ROW], "b")[0])

    inputs = embedded.call("GET", f"{base}/inputs", params={"task": "b"})
    assert (inputs["width"], [column["name"] for column in inputs["columns"]]) == (3, COLUMNS)
    problem(embedded.http.get(f"{base}/inputs", params={"task": "c"}), 404, "unknown_task")


def test_evaluate_scores_a_data_set(service):
    base, held_out = f"/v1/models/{store_model(service.db).id}", tasks(seed=5)
    scores = service.call("POST", f"{base}/evaluate", json={"dataset_id": service.upload(held_out)})
    errors = [fitted(0).predict(task["X"], task["name"]) - task["y"] for task in held_out]
    assert scores["overall"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert [(task["name"], task["n"]) for task in scores["tasks"]] == [("a", 16), ("b", 16)]
    problem(service.http.post(f"{base}/evaluate", json={"dataset_id": "none"}), 404)


def test_a_report_is_served_or_its_absence_explained(embedded):
    bare = store_model(embedded.db).id
    assert "report" in problem(embedded.http.get(f"/v1/models/{bare}/report"), 404, "no_report")
    model_id = embedded.train(embedded.upload(tasks()), **QUICK, report=True)
    report = embedded.call("GET", f"/v1/models/{model_id}/report")
    assert [task["name"] for task in report["independent"]["tasks"]] == ["a", "b"]


@pytest.mark.parametrize("bad", ["a/b", "a@b", "a%b", "..", " a", "a\0", "", "x" * 129])
def test_a_name_that_a_url_cannot_carry_is_refused(embedded, bad):
    reply = embedded.http.post("/v1/jobs", json={"dataset_id": "none", "name": bad})
    assert "`name`" in problem(reply, 422)
