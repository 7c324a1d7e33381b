from concurrent.futures import ThreadPoolExecutor

import httpx

from jointfit.model.model import load
from jointfit_app.storage import blobs
from tests.support import deployment
from tests.support.api import QUICK, ROW, figures, own_api, store_model, tasks
from tests.support.faults import fit_children
from tests.support.servers import is_gone, wait_until

PREDICT = "/v1/models/{ref}/tasks/{task}/predict"
CACHE = "jointfit_model_cache"


def test_the_cache_keeps_the_most_recently_used_within_its_budget(sqlite):
    with own_api(sqlite) as api:
        rows = [store_model(api.db) for _ in range(3)]
        size = load(blobs.reader(api.db, rows[0].blob_id)).nbytes
    with own_api(sqlite, model_cache_bytes=int(2.5 * size)) as api:
        for number in (0, 1, 0, 2, 0, 1):
            api.call("POST", PREDICT.format(ref=rows[number].id, task="a"), json={"X": [ROW]})
        found = figures(api.http)
        counts = [found[f"{CACHE}_{kind}_total"] for kind in ("hits", "misses", "evictions")]
        assert counts == [2, 4, 2]
        assert (found[f"{CACHE}_models"], found[f"{CACHE}_bytes"]) == (2, 2 * size)
        api.call("DELETE", f"/v1/models/{rows[1].id}")
        assert figures(api.http)[f"{CACHE}_bytes"] == size


def test_labels_hold_templates_and_no_users_text(embedded, name):
    embedded.http.post(PREDICT.format(ref=name, task=name), json={"X": [ROW]})
    embedded.http.get(f"/{name}")
    embedded.http.get(f"/v1/datasets/{name}")
    text = embedded.http.get("/metrics").text
    assert name not in text
    assert f'method="POST",route="{PREDICT}",status="404"' in text
    assert 'route="/v1/datasets/{dataset_id}"' in text


def test_several_processes_share_totals_and_a_worker_and_end_with_their_supervisor(tmp_path):
    with deployment.embedded(tmp_path, "--workers", "2", "--concurrency", "1") as service:
        url = service.url + PREDICT.format(
            ref=service.train(service.upload(tasks()), **QUICK), task="a"
        )
        # No keep-alive, so that the requests spread over the processes.
        limits = httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(base_url=service.url, limits=limits, timeout=60) as http:
            sent = []

            def both_have_served():
                with ThreadPoolExecutor(8) as pool:
                    sent.extend(pool.map(lambda _: http.post(url, json={"X": [ROW]}), range(16)))
                return figures(http)[f"{CACHE}_models"] == 2

            def counted():
                return figures(http)["jointfit_request_seconds_count", PREDICT]

            wait_until(both_have_served, "both processes to predict")
            assert all(reply.is_success for reply in sent)
            wait_until(lambda: counted() == len(sent), "every request to be counted")
            assert {counted() for _ in range(10)} == {len(sent)}
            found = figures(http)
            assert (found["jointfit_job_seconds_count"], found["jointfit_queue_depth"]) == (1, 0)

            assert len(fit_children(service.apis[0])) == 1

            children = service.apis[0].children()
            victim = next(child for child in children if "spawn_main" in str(child.cmdline()))
            # The supervisor can be a minute late in reaping it. Frozen, it always is.
            service.apis[0].freeze()
            victim.kill()
            wait_until(lambda: is_gone(victim), "the process to end")
            wait_until(lambda: figures(http)[f"{CACHE}_models"] == 1, "its gauge to be dropped")
            assert counted() == len(sent)

        service.apis[0].kill()
        wait_until(lambda: all(map(is_gone, children)), "the children to end", timeout=30)
