"""What users would otherwise forecast with: statsforecast's methods, and Chronos-2.

Each library runs on one thread in an environment of its own. Its forecasts and processor times are
kept in benchmarks/out/forecasts: delete that folder to compute them again.
"""

import hashlib
import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.data import OUT
from benchmarks.environments import install
from jointfit.types import Floats

LEVEL = 0.9

_STATSFORECAST = """
from statsforecast.models import AutoETS, AutoTheta, SeasonalNaive
def forecaster(kind):
    def forecast(past, period, horizon, level):
        percent, model = round(100 * level), kind(season_length=period)
        each = [model.forecast(y, horizon, level=[percent]) for y in past]
        return [[one[key] for one in each] for key in ("mean", f"lo-{percent}", f"hi-{percent}")]
    return forecast
kinds = {"Seasonal naive": SeasonalNaive, "AutoETS": AutoETS, "AutoTheta": AutoTheta}
peers = {name: forecaster(kind) for name, kind in kinds.items()}
"""
_CHRONOS = """
import torch
from chronos import Chronos2Pipeline
torch.set_num_threads(1)
pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
def forecaster(**options):
    def forecast(past, period, horizon, level):
        levels = [0.5, round((1 - level) / 2, 6), round((1 + level) / 2, 6)]
        each, _ = pipeline.predict_quantiles(past, horizon, levels, **options)
        return torch.cat(each).numpy().transpose(2, 0, 1)
    return forecast
jointly = forecaster(cross_learning=True, batch_size=100)
peers = {"Chronos-2": forecaster(), "Chronos-2, cross-learning": jointly}
"""
_RUN = """
import json, sys, time
import numpy as np
for path, (past, *settings) in json.load(sys.stdin).items():
    past, found = [np.array(y) for y in past], {}
    for name, forecast in peers.items():
        forecast(past[:1], *settings)  # What it loads or compiles is not timed.
        started = time.process_time()
        found[name] = forecast(past, *settings)
        found[name + " seconds"] = time.process_time() - started
    np.savez(path, **found)
"""
_LIBRARIES = {
    "statsforecast": (["statsforecast==2.1.1"], _STATSFORECAST),
    "chronos": (["chronos-forecasting==2.3.2", "torch==2.13.0"], _CHRONOS),
}


class Problem(NamedTuple):
    """Series without gaps, the steps in their cycle, and how many steps to forecast."""

    past: list[Floats]
    period: int
    horizon: int


class Forecast(NamedTuple):
    """`values` are (3, series, horizon) predictions, lower bounds and upper bounds."""

    values: Floats
    seconds: float


def peer_forecasts(problems: Sequence[Problem]) -> Iterator[dict[str, Forecast]]:
    pairs = zip(_run("statsforecast", problems), _run("chronos", problems), strict=True)
    for stock, pretrained in pairs:
        ets, theta = stock["AutoETS"], stock["AutoTheta"]
        mean = Forecast((ets.values + theta.values) / 2, ets.seconds + theta.seconds)
        yield stock | {"Their mean": mean} | pretrained


def _run(library: str, problems: Sequence[Problem]) -> Iterator[dict[str, Forecast]]:
    (packages, program), work = _LIBRARIES[library], {}
    (folder := OUT / "forecasts").mkdir(parents=True, exist_ok=True)
    for past, period, horizon in problems:
        given = [[y.tolist() for y in past], period, horizon, LEVEL]
        digest = hashlib.sha256(json.dumps([packages, given]).encode()).hexdigest()[:16]
        work[folder / f"{library}-{digest}.npz"] = given
    if missing := {str(path): given for path, given in work.items() if not path.exists()}:
        subprocess.run(
            [install(library, packages) / "python", "-c", program + _RUN],
            input=json.dumps(missing),
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            text=True,
            check=True,
        )
    for path in work:
        with np.load(path) as saved:
            names = [name for name in saved if not name.endswith(" seconds")]
            yield {name: Forecast(saved[name], float(saved[f"{name} seconds"])) for name in names}
