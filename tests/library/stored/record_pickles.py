"""Pickle fitted estimators, with what they answer, for later releases to open.

    python -m tests.library.stored.record_pickles LABEL

The files go to pickles/LABEL-CASE.*, and none is ever overwritten. Run it when what an estimator
pickles changes, with the release's commit or the model format as the label.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from jointfit import MTFLClassifier, MTFLRegressor, MTNMFClassifier

HERE = Path(__file__).parent / "pickles"
VERBS = ("predict", "predict_proba", "decision_function", "transform")


def _cases():
    """Each case's name, its fitted estimator, and rows with their task."""
    rng = np.random.default_rng(0)
    X, task = rng.gamma(2, size=(60, 4)).round(2), np.repeat([3, 1, 2], 20)
    y = X @ [1, -1, 0.5, 0] * task + rng.normal(size=60)
    three = np.array(["low", "middle", "high"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    frame = pd.DataFrame(X, columns=list("abcd"))
    yield "regressor", MTFLRegressor().fit(X, y, task=task), X[:3], 2
    yield "regressor-frame", MTFLRegressor(1, penalty="l21").fit(frame, y, task), frame[:3], 1
    yield "regressor-targets", MTFLRegressor(1).fit(X, np.c_[y, X[:, 0]]), X[:3], None
    yield "regressor-nonlinear", MTFLRegressor(1, nonlinear_features=5).fit(X, y, task), X[:3], 3
    yield "classifier", MTFLClassifier(0.1, shared_mean=True).fit(X, three, task), X[:3], 2
    yield "classifier-squared", MTFLClassifier(1, loss="squared").fit(X, y > 1, task), X[:3], 2
    rows, labels = {"mail": X[:30], "photo": X[30:, :3]}, {"mail": three[:30], "photo": three[30:]}
    yield "mtnmf", MTNMFClassifier(2).fit(rows, labels), X[:3, :3], "photo"
    yield "mtnmf-shared", MTNMFClassifier(2).fit(X, y > 1, task), X[:3], 1


def main(label):
    for name, estimator, X, task in _cases():
        with (HERE / f"{label}-{name}.pkl").open("xb") as file:
            pickle.dump(estimator, file)
        fitted = {k: v for k, v in vars(estimator).items() if k.endswith("_")}
        record = {
            "X": np.asarray(X).tolist(),
            "columns": list(X) if isinstance(X, pd.DataFrame) else None,
            "task": task,
            "answers": {v: getattr(estimator, v)(X, task) for v in VERBS if hasattr(estimator, v)},
            "attributes": fitted,
        }
        text = json.dumps(record, default=lambda array: array.tolist())
        (HERE / f"{label}-{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
