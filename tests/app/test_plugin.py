"""A transform and a method in an installed package, of which the product's code knows nothing."""

import subprocess
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from tests.support.deployment import embedded
from tests.support.forking import ColdPopen

PLUGIN = Path(__file__).parents[1] / "plugin"


def parabolas(names, seed):
    """Labels of exactly x₀ + 3·x₁², which no method of the library can fit without error."""
    X = np.random.default_rng(seed).normal(size=(len(names), 20, 2))
    return [
        {"name": name, "X": x.tolist(), "y": (x[:, 0] + 3 * x[:, 1] ** 2).tolist()}
        for name, x in zip(names, X, strict=True)
    ]


def test_a_job_uses_stores_explains_updates_and_serves_them(tmp_path, monkeypatch):
    (installed := tmp_path / "toy-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[jointfit.methods]\ntoy = toy_method\n")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{PLUGIN}")
    monkeypatch.setattr(subprocess, "Popen", ColdPopen)  # A warm fork has its methods already.
    rows = {"X": [[1, 2], [1, -1], [-2, 2]]}
    with embedded(tmp_path, worker_concurrency=1) as service:
        service.train(service.upload(parabolas("abc", 0)), name="m")
        assert service.call("GET", "/v1/models/m")["method"] == "parabola"
        for route, name in (("tasks", "d"), ("update", "e")):
            body = {"dataset_id": service.upload(parabolas(name, 1))}
            service.model_of(service.call("POST", f"/v1/models/m/{route}", json=body)["id"])
            reply = service.call("POST", f"/v1/models/m/tasks/{name}/predict", json=rows)
            assert_allclose(reply["predictions"], [13, 4, 10])
        explained = service.call("POST", "/v1/models/m/tasks/a/explain", json=rows)
    first, second, third = np.array(explained["contributions"])
    assert_allclose([first - second, first - third], [[0, 9, 0], [3, 0, 0]], atol=1e-9)
