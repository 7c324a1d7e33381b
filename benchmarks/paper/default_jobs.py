"""Each of the paper's methods as a job that states nothing else: score, time and peak memory."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from benchmarks import data, peers
from benchmarks.paper import published
from benchmarks.paper.runs import HETEROGENEOUS, HOMOGENEOUS, SPAM, train
from benchmarks.results import print_table

_MEASURES = {"School": "explained variance, %", SPAM: "accuracy, %"}


def show(seed: int) -> None:
    print(f"Default jobs, each in a new process, on draw {seed}.\n")
    header = ["Case", "Method", "Score, %", "Peer", "Seconds", "Peak memory, MB"]
    print_table(header, _rows(seed))


def _rows(seed: int) -> Iterator[list[str]]:
    school = data.school(seed)
    prepared, measure = peers.prepare(school), _MEASURES["School"]
    ridge = max(
        peers.score(measure, school.test, peers.separate(prepared, "regression", measure, 10.0**p))
        for p in range(-3, 4)
    )
    jobs = [("School", method, ridge, "separate ridge") for method in HOMOGENEOUS]
    jobs += [(SPAM, m, published.TABLE_2[m][-1], "the paper") for m in HETEROGENEOUS]
    for case, method, theirs, rival in jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            score, seconds, peak = process.submit(_measured, case, method, seed).result()
        scores = f"{score:.1f}", f"{theirs:.1f}, {rival}"
        yield [case, f"`{method}`", *scores, f"{seconds:.0f}", f"{peak / 1e6:.0f}"]


def _measured(case: str, method: str, seed: int) -> tuple[float, float, int]:
    """The test score, the seconds from the rows to the model, and this process's peak bytes."""
    draw = data.CASES[case](seed)
    start = time.perf_counter()
    model = train(draw, method)
    seconds = time.perf_counter() - start
    outputs = {name: model.predict(X, name) for name, (X, _) in draw.test.items()}
    unit = 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peers.score(_MEASURES[case], draw.test, outputs), seconds, peak
