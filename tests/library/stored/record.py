"""Store exports of the current model format, and what they answer, for later releases to open.

    python -m tests.library.stored.record

It adds what is missing, and changes nothing else. Run it for a new method or format version.
"""

import base64
import json
from pathlib import Path
from unittest.mock import patch

from jointfit.methods import METHODS
from jointfit.model.storage import FORMAT_VERSION
from tests.support.images import photos, toy_image_encoder
from tests.support.keyed import fitted, sales
from tests.support.panels import daily_sales
from tests.support.patients import fit as patients_model
from tests.support.patients import patients
from tests.support.tables import shops
from tests.support.text import requests, toy_encoder
from tests.support.training import outputs, related, train

HERE = Path(__file__).parent
DATED = ("seasonal", "theta", "lags", "last_period", "dated", "recent")


def _records(name, shift):
    words = ["the parcel came late and damaged again", "quick delivery and a very friendly driver"]
    rows = [
        {
            "size": None if i == 3 else i % 7 + shift,
            "plan": ["basic", "pro", None][i % 3],
            "member": i % 4 == 0,
            "day": f"{2020 + i % 3}-{1 + i % 12:02}-{1 + i:02}T{i:02}:00:00",
            "note": f"{words[i % 2]} on order {i}",
        }
        for i in range(24)
    ]
    return {"name": name, "X": rows[shift:], "y": [i % 2 + i / 10 for i in range(shift, 24)]}


def _cases():
    yield "boost", shops(4), "boost", {"n_trees": 5, "n_leaves": 4, "levels": "hidden"}
    yield "forest", related(3), "forest", {"n_trees": 3, "shrinkage": 2}
    yield "seasonal", daily_sales(), "seasonal", {}
    yield "theta", daily_sales(), "theta", {}
    yield "lags", daily_sales(), "lags", {"n_trees": 3}
    yield "last_period", daily_sales(), "last_period", {}
    yield "dated", daily_sales(), "bayes", {"loss": "poisson", "half_life": 100}
    yield "recent", daily_sales(), "pooled", {"ridge": 1, "half_life": 100}
    yield "self-trained", related(2, unlabelled=6), "pooled", {"ridge": 1, "self_training": True}
    for name, method in METHODS.items():
        yield name, related(3, width=(6, 5, 7) if method.per_task else 6), name, {}
    yield "mtfl-l21", related(2), "mtfl", {"penalty": "l21", "shared_mean": True}
    yield "independent-shared", related(), "independent", {}
    sized = [t | {"y": [10**k * abs(y) for y in t["y"]]} for k, t in enumerate(related(rows=30))]
    yield "task-scales", sized, "bayes", {"loss": "gamma"}
    skewed = [task | {"X": 3 ** task["X"]} for task in sized]
    yield "log-labels", skewed, "bayes", {"log_labels": True}
    yield "nonlinear", related(), "bayes", {"nonlinear_features": 8}
    counts = [t | {"X": (t["X"] > 3) * t["X"].round()} for t in related(2, width=60)]
    yield "counts", counts, "pooled", {}
    tasks = [_records("a", 0), _records("b", 1)]
    tasks[1]["X"] = [{k: v for k, v in row.items() if k != "plan"} for row in tasks[1]["X"]]
    yield "columns", tasks, "pooled", {}
    with patch("jointfit.methods.bayes.is_worth_sparse", return_value=True):
        yield "sparse-head", related(3), "bayes", {}
    yield "intervals", shops(5), "pooled", {"ridge": 1}
    weighted = [task | {"weight": [1, 5] * 15} for task in shops(4, rows=30)]
    for row in (row for task in weighted for row in task["X"]):
        row["customer_id"] = row.pop("customer")
    yield "subgroups", weighted, "pooled", {"ridge": 1}
    yield "sets", shops(2, classes=3), "pooled", {"ridge": 1}
    trees = {"n_trees": 5, "n_leaves": 4}
    members = [
        {"method": "pooled", "params": {"ridge": 1}, "weight": 2},
        *(
            {"method": "boost", "params": trees | {"levels": levels}, "weight": 1}
            for levels in ("categories", "means")
        ),
    ]
    yield "blend", shops(4, classes=3), "blend", {"members": members}
    members = [{"method": "bayes", "weight": 1}, {"method": "boost", "params": trees, "weight": 1}]
    X = sales(3, 3)[["price", "shelf", "weather"]].round(2).to_dict("records")
    X = patients(3, seed=1, blanks=0)[["a", "b", "height", "ill"]].round(2).to_dict("records")
    yield "targets", [{"name": name, "X": X} for name in ("mg/dl", "height")], "independent", {}
    yield "keys", [{"name": "s0/p1", "X": X}], "blend", {"members": members}
    members = [
        {"method": "pooled", "params": {"ridge": 0.1, "text_features": form}, "weight": 1}
        for form in ("toy", "characters")
    ]
    yield "text", [requests("a"), requests("b")], "blend", {"members": members}
    pairs = photos("photos", 30, labelled=False, language="a")
    for row in pairs["X"]:
        row["image"] = base64.b64encode(row["image"]).decode()
    pairs["X"][0]["text"] = None
    yield "images", [requests("a"), pairs], "pooled", {"ridge": 0.1}
    yield "one-view", [requests("a"), pairs], "pooled", {"ridge": 0.1, "view": "text"}


def main():
    folder = HERE / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, tasks, method, params in _cases():
        path = folder / f"{name}.npz"
        # Each format has the case with every kind of column; the others are stored once.
        if path.exists() or (name != "columns" and any(HERE.glob(f"v*/{name}.npz"))):
            continue
        encoders = [toy_encoder()] if name == "text" else []
        encoders += [toy_image_encoder()] if name in ("images", "one-view") else []
        report = "auto" if name in ("intervals", "subgroups") else name == "mtfl"
        options = {"time_column": "day"} if name in DATED else {}
        settings = {"params": params, "report": report, "encoders": encoders}
        if name == "targets":
            model = patients_model(patients(), known_labels=True)
        elif name == "keys":
            model = fitted(sales(3, 3), method, params, "auto")
        else:
            model = train(tasks, method, options=options, **settings)
        model.save(path)
        answers = []
        for task in tasks:
            X = task["X"][:3] if isinstance(task["X"], list) else task["X"][:3].round(2).tolist()
            X = [row | {"day": f"2023-0{k + 2}-11"} for k, row in enumerate(X)] if options else X
            answer = {
                "task": task["name"],
                "X": X,
                "outputs": outputs(model, X, task["name"]).tolist(),
            }
            if model.info.shared_dim:
                answer["features"] = model.transform(X, task["name"]).tolist()
            if model.conformal:
                found = model.answer(X, task["name"], interval=0.8)
                answer |= {"sets": found.sets} if found.sets else {"upper": found.upper}
            answers.append(answer)
        path.with_suffix(".json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
