"""Pickle estimators of every kind, from frames and from arrays, with all that they answer.

    python PATH/TO/record_estimators.py RELEASE

Run it with the release's own checkout on the path. The files go to RELEASE/estimators/, and none is
ever overwritten.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from jointfit import JointClassifier, JointRegressor, MTFLClassifier, MTFLRegressor, MTNMFClassifier
from tests.support.panels import panel
from tests.support.tables import shops
from tests.support.text import requests, toy_encoder

VERBS = (
    *("predict", "predict_proba", "decision_function", "transform"),
    *("predict_interval", "predict_sets", "explain"),
)


def answers(estimator, record):
    """What each of the estimator's verbs gives for the record's rows, as JSON holds it."""
    X = pd.DataFrame(record["X"], columns=record["columns"])
    X, found = X if record["columns"] else X.to_numpy(), {}
    for verb in VERBS:
        if verb in record.get("answers", VERBS) and hasattr(estimator, verb):
            found[verb] = getattr(estimator, verb)(X, record["task"])
    if "explain" in found:
        found["explain"] = found["explain"].to_frame().to_dict("list")
        found["coefficients"] = estimator.coefficients(estimator.tasks_[0]).model_dump()
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


def _frame(tasks):
    X = pd.concat([pd.DataFrame(task["X"]).assign(task=task["name"]) for task in tasks])
    return X.reset_index(drop=True), np.concatenate([task["y"] for task in tasks])


def _cases():
    """Each case's name, its fitted estimator, and rows with their task."""
    X, y = _frame(shops(4, 30))
    yield "joint-frame", JointRegressor().fit(X, y), X[::40], None
    X, y = _frame(shops(4, 30, classes=3))
    yield "joint-classes-frame", JointClassifier().fit(X, y), X[::40], None
    X, y = _frame([requests(language, 18) for language in "ab"])
    yield "joint-text", JointClassifier(text_encoder=toy_encoder()).fit(X, y), X[::13], None
    rows = panel("MS", 50)
    past, X = rows.date < "2022", rows[["task", "date"]].astype(str)
    yield "joint-dated", JointRegressor().fit(X[past], rows.y[past]), X[~past], None

    rng = np.random.default_rng(0)
    X, task = rng.gamma(2, size=(90, 4)).round(2), np.repeat([3, 1, 2], 30)
    y, weight = X @ [1, -1, 0.5, 0] * task + rng.normal(size=90), rng.integers(1, 4, 90)
    three = np.array(["low", "middle", "high"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    frame, names = pd.DataFrame(X, columns=list("abcd")), np.repeat(["x", "y", "z"], 30)
    yield "joint-array", JointRegressor().fit(X, y, task, weight), X[:3], [1, 2, 3]
    yield "joint-classes-array", JointClassifier().fit(X, y > 1, task), X[:3], 2
    yield "mtfl-array", MTFLRegressor().fit(X, y, task, weight), X[:3], [1, 2, 3]
    yield "mtfl-sparse", MTFLRegressor(1).fit(sparse.csr_array(X), y, task), X[:3], 2
    yield "mtfl-frame", MTFLRegressor(1, penalty="l21").fit(frame, y, names), frame[:3], "y"
    yield "mtfl-targets", MTFLRegressor(1).fit(frame, np.c_[y, X[:, 0]]), frame[:3], None
    yield "mtfl-nonlinear", MTFLRegressor(1, nonlinear_features=5).fit(X, y, task), X[:3], 3
    yield "mtfl-classes-array", MTFLClassifier(0.1, shared_mean=True).fit(X, three, task), X[:3], 2
    yield "mtfl-classes-frame", MTFLClassifier(1).fit(frame, y > 1, names), frame[:3], "z"
    yield "mtnmf-array", MTNMFClassifier(2).fit(X, y > 1, task), X[:3], 1
    rows = {"mail": frame[:45], "photo": frame[45:][["a", "b", "c"]]}
    labels = {"mail": three[:45], "photo": three[45:]}
    yield "mtnmf-frames", MTNMFClassifier(2).fit(rows, labels), rows["photo"][:3], "photo"


def main(release):
    folder = Path(__file__).parent / release / "estimators"
    folder.mkdir(parents=True, exist_ok=True)
    for name, estimator, X, task in _cases():
        with (folder / f"{name}.pkl").open("xb") as file:
            pickle.dump(estimator, file)
        columns = list(X) if isinstance(X, pd.DataFrame) else None
        record = {"X": np.asarray(X).tolist(), "columns": columns, "task": task}
        record["answers"] = answers(estimator, record)
        record["attributes"] = {
            key: value
            for key, value in vars(estimator).items()
            if key.endswith("_") and key != "model_"
        }
        text = json.dumps(record, default=lambda array: array.tolist())
        (folder / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
