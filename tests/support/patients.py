"""A table with several outcomes of different kinds, whose errors go together."""

import numpy as np
import pandas as pd

from jointfit.api_types import TrainSpec
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.multi_target import training_for

LABELS = ["height", "mg/dl", "ill", "type"]
#: A job that needs no search.
QUICK = {"method": "independent", "params": {"ridge": 1.0}, "report": True}


def patients(n=300, seed=0, clinics=0, blanks=0.15):
    """The errors' deviations are 0.02 in `height` and 22.4 in `mg/dl`, of which 20 are shared."""
    rng = np.random.default_rng(seed)
    a, b, hidden = rng.normal(size=(3, n))
    rows = pd.DataFrame({"a": a, "b": b, "height": 1.7 + 0.1 * a + 0.02 * rng.normal(size=n)})
    rows["mg/dl"] = 200 + 30 * b + 20 * hidden + 10 * rng.normal(size=n)
    rows["ill"] = np.where(b + 2 * hidden + 0.5 * rng.normal(size=n) > 1, "yes", "no")
    rows["type"] = np.array(["A", "B", "C"])[np.digitize(a + 0.5 * hidden, [-0.5, 0.5])]
    if clinics:
        rows["task"] = [f"c{k % clinics}" for k in range(n)]
        rows["mg/dl"] += 25 * (np.arange(n) % clinics)
    rows[LABELS] = rows[LABELS].mask(rng.random((n, len(LABELS))) < blanks)
    return rows


def read(rows, labels=LABELS, **options):
    others = [name for name in LABELS if name not in labels and name in rows]
    return read_frame(rows.drop(columns=others), ReadOptions(label_columns=labels, **options))


def fit(rows, labels=LABELS, **fields):
    return training_for(read(rows, labels), TrainSpec(**QUICK | fields)).run()
