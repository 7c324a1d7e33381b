"""One-row requests that arrive together get the answers that each would get alone."""

import asyncio
from functools import cache
from types import SimpleNamespace

import numpy as np
import orjson
import pytest

from jointfit.errors import JointfitError
from jointfit.model.model import Model
from jointfit_app.metrics import Metrics
from jointfit_app.models import answering
from jointfit_app.models.cache import Loaded
from jointfit_app.models.coalescing import Coalescer
from tests.support.api import fitted
from tests.support.training import train

MEMBERS = [
    {"method": "boost", "params": {"n_trees": 10}, "weight": 0.5},
    {"method": "mtfl", "params": {"gamma": 1.0}, "weight": 0.5},
]
USUAL = [({"x": k / 50, "plan": "ab"[k % 2], "id": f"r{k}"}, "st"[k % 3 > 0]) for k in range(70)]


@cache
def blend(classes=False, **more):
    rng, tasks = np.random.default_rng(0), []
    for k, name in enumerate("st"):
        x = rng.normal(size=40)
        X = [{"x": own, "plan": "ab"[i % 2], **more} for i, own in enumerate(x.tolist())]
        y = x + k + np.arange(40) % 2
        tasks.append({"name": name, "X": X, "y": (y > 1 if classes else y).tolist()})
    return train(tasks, "blend", params={"members": MEMBERS}, report=False)


def replies(model, requests, coalescer, credit=3):
    """Each one's reply or error, when all are sent at once."""
    loaded = Loaded("id", None, None, model, 0, 1, coalescer, credit)
    service = SimpleNamespace(
        models=SimpleNamespace(get=lambda ref: asyncio.sleep(0, loaded)),
        settings=SimpleNamespace(max_reply_bytes=1000),
        metrics=Metrics(),
        monitor=SimpleNamespace(observe=lambda loaded, answer: None),
        row_turns=None,
    )

    async def ask(row, task):
        try:
            body = orjson.dumps({"X": [row]})
            return orjson.loads(await answering.predict(service, "id", task, "error", body))
        except JointfitError as error:
            return str(error)

    async def ask_all():
        return await asyncio.gather(*(ask(*request) for request in requests))

    return asyncio.run(ask_all())


def assert_as_alone(model, requests, together):
    for found, alone in zip(together, replies(model, requests, None), strict=True):
        for field in {"predictions", "probabilities"}.intersection(alone):
            np.testing.assert_allclose(found.pop(field), alone.pop(field), rtol=1e-10)
        assert found == alone


@pytest.mark.parametrize(("classes", "credit"), [(False, 0), (True, 3)])
def test_rows_of_any_tasks_share_calls_of_bounded_size(classes, credit, monkeypatch):
    model, sizes, answer = blend(classes), [], Model.answer
    monkeypatch.setattr(
        Model, "answer", lambda self, X, *a, **k: sizes.append(len(X)) or answer(self, X, *a, **k)
    )
    together = replies(model, USUAL, Coalescer.of(model), credit)
    assert sizes == [64, 6]
    assert_as_alone(model, USUAL, together)


@pytest.mark.parametrize(
    "odd",
    [
        [({"x": 1e6, "plan": "a"}, "s")],
        [({"x": 0, "plan": "new"}, "s")],
        [({"x": None, "plan": "a"}, "s"), ({"x": True, "plan": "A"}, "s")],
        [({"plan": "a"}, "s"), ([1, 2], "s"), ({"x": [1], "plan": {}}, "s")],
        [({"x": 0, "plan": "a"}, "unknown")],
        [({"x": "0,5", "plan": "a"}, "s"), ({"X": "1,234", "plan": "a"}, "s")],
    ],
)
def test_an_odd_row_changes_no_other_reply(odd):
    model, requests = blend(), [USUAL[0], *odd, USUAL[1]]
    assert_as_alone(model, requests, replies(model, requests, Coalescer.of(model)))
    assert_as_alone(model, odd[:1], replies(model, odd[:1], Coalescer.of(model)))


def test_a_cheap_model_and_one_that_reads_dates_are_left_alone():
    assert Coalescer.of(blend()) is not None
    assert Coalescer.of(fitted()) is None
    assert Coalescer.of(blend(day="2024-03-01")) is None
