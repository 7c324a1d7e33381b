"""An API in a thread of the test's own process, and small tasks to give it."""

import io
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from jointfit.api_types import TrainSpec
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_tasks
from jointfit.training.job import Training, check
from jointfit_app.access import store as keys
from jointfit_app.models.store import insert_model
from jointfit_app.storage import blobs
from jointfit_app.storage.ids import new_id
from jointfit_app.storage.ttl_cache import FRESH_SECONDS
from jointfit_cli.hosting import local_service
from tests.support.deployment import Deployment

COLUMNS = ["age", "size", "visits"]
ROW = [0.5, -1.0, 2.0]
#: A job that needs no search.
QUICK = {"method": "mtfl", "params": {"gamma": 0.1}}


def tasks(names=("a", "b"), labels=None, seed=0, rows=16):
    """Related tasks as JSON: regression, or with `labels` classification."""
    rng = np.random.default_rng(seed)
    made = []
    for name in names:
        X = rng.normal(size=(rows, len(COLUMNS))).round(3)
        y = X @ (rng.normal(size=len(COLUMNS)) * 0.3 + [2, -1, 0.5])
        if labels is None:
            y = y.round(3).tolist()
        else:
            y = [labels[rank * len(labels) // rows] for rank in y.argsort().argsort()]
        made.append({"name": name, "X": X.tolist(), "y": y, "feature_names": COLUMNS})
    return made


@cache
def fitted(seed=0):
    """A regression model of the tasks `a` and `b`."""
    dataset = read_tasks(tasks(seed=seed), ReadOptions())
    return Training(dataset, check(TrainSpec(**QUICK), dataset.summary())).run()


def store_model(db, name=None, seed=0, model=None):
    """Store `model`, or else `fitted(seed)`, as a finished job does, and return its row."""
    file, model = io.BytesIO(), model or fitted(seed)
    model.save(file)
    blob_id = blobs.write(db, file)
    with db.transaction() as session:
        return insert_model(
            session, job_id=new_id(), dataset_id=None, name=name, blob_id=blob_id, info=model.info
        )


def make_key(db, **options):
    """The headers that carry a new key."""
    with db.transaction() as session:
        _, secret = keys.create(session, "test", **options)
    return {"Authorization": f"Bearer {secret}"}


def until_noticed():
    """Wait until what another process wrote to the database must be in force."""
    time.sleep(FRESH_SECONDS)


def problem(reply, status, code=None):
    """The `detail` of a reply that must be this problem."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    body = reply.json()
    assert body["status"] == status
    assert body["request_id"] == reply.headers["x-request-id"]
    assert code in (None, body["code"]), body
    return body["detail"]


def figures(http, **options):
    """A scrape's samples, summed by name and by name with each one of its labels."""
    totals = Counter()
    text = http.get("/metrics", **options).raise_for_status().text
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            for key in (sample.name, *((sample.name, label) for label in sample.labels.values())):
                totals[key] += sample.value
    return totals


class _InThread(Deployment):
    url = None


@contextmanager
def own_api(store, **settings):
    """An API without a worker, for a test that changes settings or makes keys."""
    with _InThread(store.data_dir) as api:
        api.settings = store.model_copy(update=settings)
        with local_service(api.settings, worker=False) as (api.url, api.local_key):
            yield api
