"""Timing, and the form of a row of the table."""

import resource
import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from benchmarks.results import require
from benchmarks.speed.problems import TOL, Problem

T = TypeVar("T")


class Row(NamedTuple):
    work: str
    measured: str
    time: str = ""
    gap: str = ""
    memory: str = ""


class Ours(NamedTuple):
    """A timed fit, its gap as recomputed from the weights, and the process's peak bytes so far."""

    seconds: float
    gap: float
    peak: int
    objective: float | None = None

    def row(self, work: str, measured: str) -> Row:
        require(self.gap <= TOL, f"{work}: the fit ended at a gap of {self.gap:.1e}.")
        seconds = f"{self.seconds:.2f} s" if self.seconds >= 1 else f"{1e3 * self.seconds:.3g} ms"
        details = seconds, f"{self.gap:.1e}", f"{self.peak / 1e6:,.0f} MB"
        return Row(work, measured, *details)


def least_time(run: Callable[[], T], budget: float = 2.0, runs: int = 1) -> tuple[float, T]:
    """The least CPU time of `runs` runs, and of up to 15 while less than `budget` is spent."""
    times: list[float] = []
    while len(times) < runs or (len(times) < 15 and sum(times) < budget):
        result = None  # frees the last one first
        start = time.process_time()
        result = run()
        times.append(time.process_time() - start)
    return min(times), result


def time_fit(problem: Problem, budget: float = 2.0, runs: int = 1) -> Ours:
    seconds, model = least_time(problem.fit, budget, runs)
    peak = peak_resident()
    objective, gap = problem.certify(model.coef_)
    return Ours(seconds, gap, peak, objective)


def peak_resident() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def peak_allocated(run: Callable[[], object]) -> int:
    """The most bytes that `run` itself holds at once."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
