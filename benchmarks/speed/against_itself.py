"""What a path, an added task and ten times the data cost, relative to one fit."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.speed.measure import Ours, Row, least_time, peak_allocated, peak_resident, time_fit
from benchmarks.speed.problems import Problem
from jointfit.methods.base import FitContext
from jointfit.methods.mtfl import MTFL, MTFLParams


def path(work: str, make: Callable[[], Problem]) -> Iterator[Row]:
    """Twenty values of γ, from ten times the problem's own down to a tenth of it."""
    problem = make()
    gammas = problem.gamma * np.logspace(1, -1, 20)
    candidates = [MTFLParams(gamma=gamma, fit_intercept=False) for gamma in gammas]
    one = time_fit(problem)
    seconds, fits = least_time(lambda: list(MTFL().path(problem.tasks(), candidates, FitContext())))
    pairs = zip(gammas, fits, strict=True)
    gap = max(replace(problem, gamma=gamma).certify(fit.head.W.T)[1] for gamma, fit in pairs)
    ratio = seconds / one.seconds
    yield Ours(seconds, gap, one.peak).row(work, f"{ratio:.1f} single fits")


def adding(work: str, make: Callable[[], Problem]) -> Iterator[Row]:
    """The last task joins the others, against one fit of all at the same γ, with no search."""
    problem = make()
    tasks, params = problem.tasks(), MTFLParams(gamma=problem.gamma, fit_intercept=False)
    refit = time_fit(problem)
    before = MTFL().fit(tasks.subset(range(len(tasks) - 1)), params, FitContext())
    new = tasks.subset([len(tasks) - 1])
    seconds = least_time(lambda: MTFL().extend(before, params, new, FitContext()))[0]
    ratio = refit.seconds / seconds
    ours = Ours(seconds, refit.gap, peak_resident())
    yield ours.row(work, f"1/{ratio:.0f} of a refit")


def scaling(work: str, make: Callable[[int], Problem]) -> Iterator[Row]:
    """`make(1)` against `make(10)`. Memory is what the fit allocates beyond its input."""
    measured = []
    for factor in (1, 10):
        problem = make(factor)
        # Both sizes get three runs. A first one also pays for memory that was never touched.
        measured.append((time_fit(problem, budget=0, runs=3), peak_allocated(problem.fit)))
    (small, few), (large, many) = measured
    time, memory = large.seconds / small.seconds, many / few
    ours = large._replace(gap=max(small.gap, large.gap))
    yield ours.row(work, f"{time:.1f}× time, {memory:.1f}× memory")
