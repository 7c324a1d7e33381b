"""School's known optima, from what a user can export."""

import numpy as np
import pytest

from benchmarks.data import DATA, table
from tests.support.needs import need_data

OPTIMA = [
    ("trace", 0.1, 1_377_634.142),
    ("trace", 1.0, 1_482_466.157),
    ("trace", 10.0, 1_705_243.924),
    ("l21", 1.0, 1_543_858.68),
]


def test_the_export_holds_the_optimal_w_and_its_d(service):
    need_data()
    dataset = service.upload_files(DATA / "school" / "school.csv")
    for penalty, gamma, optimum in OPTIMA:
        params = {"penalty": penalty, "gamma": gamma, "fit_intercept": False}
        model = service.train(dataset, method="mtfl", params=params, preprocess="none")
        export = service.export(model)
        W, values = export["W"], export["D_values"]
        if penalty == "trace":
            U, sizes, _ = np.linalg.svd(W, full_matrices=False)
            D, expected = export["D_vectors"] * values @ export["D_vectors"].T, U * sizes @ U.T
        else:
            sizes = np.linalg.norm(W, axis=1)
            D, expected = np.diag(values), np.diag(sizes)
        by_task = zip(table("school").values(), W.T, strict=True)
        loss = sum(np.sum((y - X @ w) ** 2) for (X, y), w in by_task)
        assert loss + gamma * sizes.sum() ** 2 == pytest.approx(optimum, rel=1e-6)
        np.testing.assert_allclose(D, expected / sizes.sum(), atol=1e-8)
