"""Running the command line, and data to run it on."""

import json
import re
import subprocess
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.support.deployment import JOINTFIT

ROOT = Path(__file__).parents[2]
CUSTOMERS = ROOT / "examples" / "customers.csv"
NEW_CUSTOMERS = ROOT / "examples" / "new-customers.csv"
#: A job that runs for minutes on `table()`, so that there is time to cancel it.
ENDLESS = {
    "method": "mtfl",
    "params": {"gamma": 1.0, "tol": 1e-300, "max_iter": 1_000_000, "solver": "alternating"},
}


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.err
        return self

    def json(self):
        return json.loads(self.ok().out)


def run_process(*words, program=JOINTFIT, **options):
    done = subprocess.run(
        [*program, *map(str, words)], capture_output=True, text=True, timeout=280, **options
    )
    return Result(done.returncode, done.stdout, done.stderr)


def compared(out):
    """The first metric of a printed comparison: this model's, then each baseline's."""
    row = re.search(r"this model +independent +pooled.*\n +\w+ (.*)", out)[1]
    return [float(word) for word in row.split()]


def unique(prefix):
    """A name that no other test has used on a shared service."""
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def table(tasks=("north", "south", "east"), n=20, seed=0):
    """A regression table in which y is about 2a − b for every task."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n * len(tasks), 3)), columns=["a", "b", "c"])
    noise = rng.normal(0, 0.1, len(frame))
    return frame.assign(task=np.repeat(tasks, n), y=2 * frame.a - frame.b + noise)


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path
