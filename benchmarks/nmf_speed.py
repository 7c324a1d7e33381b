"""MTNMF's speed: `python -m benchmarks.nmf_speed [--tiny]`. `benchmarks.speed` prints it too."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.decomposition import non_negative_factorization
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.results import print_table, require
from benchmarks.speed.measure import peak_allocated
from jointfit.data.tasks import Tasks
from jointfit.methods.base import FitContext
from jointfit.methods.mtnmf import MTNMF, MTNMFParams
from jointfit.methods.support.taskwise import OwnTask, own_tasks
from jointfit.solvers.factorisation.nmf import Factorisation, TaskRows, factorise
from jointfit.solvers.factorisation.regmvmt import RegMVMT
from jointfit.solvers.factorisation.views import TaskViews
from jointfit.targets.losses.squared import SquaredOnClasses

HEADER = ("Work", "Measured")
K = 20
#: Steps in a timed run of the updates, and in each fit of the scaling rows.
STEPS = 50
DEFAULTS = MTNMFParams(n_components=K, ridge=0.07, view_agreement=0.1, task_coupling=0.3)

#: What was timed, and the ratio in words.
Row = tuple[str, str]


def rows() -> Iterator[Row]:
    """MTNMF's rows of the speed table."""
    for name, folder, min_rows in (("Spam", "spam", 5), ("Sentiment", "sentiment", 20)):
        own = own_tasks(_all_rows(data.private(data.counts(folder), min_rows)))
        yield from _against_peer(f"{name}, private, all rows", own, repeats=7)
    yield from _scaling(repeats=3)


def _against_peer(case: str, own: list[OwnTask], repeats: int) -> Iterator[Row]:
    def steps(threads: int) -> Factorisation:
        with threadpool_limits(threads):
            return _factorise(own, tol=0, max_iter=STEPS)

    with threadpool_limits(1):
        ours, peer = _least_times(repeats, time.process_time, lambda: steps(1), _peer_steps(own))
    work = f"MTNMF steps, k = {K}: {case}"
    yield work, f"{ours / peer:.2f}× scikit-learn's time"

    one, two = _least_times(repeats, time.perf_counter, lambda: steps(1), lambda: steps(2))
    same = all(map(np.array_equal, steps(1).W, steps(2).W))
    require(same, "Two threads gave other factors than one did.")
    yield f"MTNMF on two threads: {case}", f"{one / two:.2f}× as fast as one"

    converge = partial(_factorise, own, tol=DEFAULTS.tol, max_iter=DEFAULTS.max_iter)
    with threadpool_limits(1):
        classify = partial(_classify, own, converge())
        first, second = _least_times(min(repeats, 2), time.process_time, converge, classify)
    measured = f"{second / first:.2f}× the factorisation's time"
    yield f"regMVMT: {case}", measured


def _scaling(repeats: int) -> Iterator[Row]:
    """Whole fits of a fixed number of steps, so that only the size differs."""
    base = {"tasks": 4, "rows": 1000, "nonzeros": 20}
    params = DEFAULTS.model_copy(update={"tol": 1e-12, "max_iter": STEPS})
    for grown in base:
        sizes = base, base | {grown: 10 * base[grown]}
        fits = [partial(MTNMF().fit, _random_tasks(**size), params, FitContext()) for size in sizes]
        with threadpool_limits(1):
            small, large = _least_times(repeats, time.process_time, *fits)
            few, many = map(peak_allocated, fits)
        measured = f"{large / small:.1f}× time, {many / few:.1f}× memory ({many / 2**20:.0f} MiB)"
        yield f"MTNMF, ten times the {grown}", measured


def _factorise(own: list[OwnTask], tol: float, max_iter: int) -> Factorisation:
    return factorise([TaskRows(task.X, task.shares) for task in own], K, tol=tol, max_iter=max_iter)


def _classify(own: list[OwnTask], factors: Factorisation) -> None:
    problem = RegMVMT(
        [TaskViews(task.X, task.labelled, task.outputs, task.weights) for task in own],
        [task.labels for task in own],
        factors.W,
        factors.Z,
        n_outputs=1,
        ridge=DEFAULTS.ridge,
        agreement=DEFAULTS.view_agreement,
        loss=SquaredOnClasses(),
    )
    assert problem.solve(DEFAULTS.task_coupling, 1e-8).converged


def _peer_steps(own: list[OwnTask]) -> Callable[[], object]:
    """scikit-learn's multiplicative updates. Unlike ours, its start is not timed."""
    rng = np.random.default_rng(0)
    starts = [(rng.random((t.X.shape[0], K)), rng.random((K, t.X.shape[1]))) for t in own]
    run = partial(non_negative_factorization, init="custom", solver="mu", tol=0, max_iter=STEPS)
    return lambda: [run(t.X, V.copy(), W.copy()) for t, (V, W) in zip(own, starts, strict=True)]


def _all_rows(collection: data.Collection) -> Tasks:
    """Tf-idf rows, every other one labelled."""
    weigh = TfidfTransformer(sublinear_tf=True).fit_transform
    blocks = [sparse.csr_array(weigh(X)) for X, _ in collection.values()]
    return _half_labelled(blocks, np.concatenate([y > 0 for _, y in collection.values()]))


def _random_tasks(tasks: int, rows: int, nonzeros: int, width: int = 2000) -> Tasks:
    """Sparse rows of about unit length, with so many `nonzeros` each."""
    rng = np.random.default_rng(0)
    draw = partial(sparse.random_array, (rows, width), density=nonzeros / width, rng=rng)
    blocks = [draw(format="csr") * (3 / nonzeros) ** 0.5 for _ in range(tasks)]
    margins = [X @ rng.normal(size=width) for X in blocks]
    return _half_labelled(blocks, np.concatenate([m > np.median(m) for m in margins]))


def _half_labelled(blocks: list, positive: np.ndarray) -> Tasks:
    y = np.where(np.arange(len(positive)) % 2, np.nan, positive)
    offsets = np.cumsum([0, *(X.shape[0] for X in blocks)])
    return Tasks(tuple(map(str, range(len(blocks)))), offsets, tuple(blocks), False, y, 2)


def _least_times(repeats: int, clock: Callable[[], float], *runs: Callable[[], object]) -> list:
    """Each run's best time, taken in turns so that a busy spell falls on all alike."""
    times = np.empty((repeats, len(runs)))
    for repeat, which in np.ndindex(times.shape):
        start = clock()
        runs[which]()
        times[repeat, which] = clock() - start
    return times.min(axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="one run on generated tasks")
    if parser.parse_args().tiny:
        print_table(HEADER, _against_peer("generated", own_tasks(_random_tasks(2, 100, 20)), 1))
    else:
        print_table(HEADER, rows())


if __name__ == "__main__":
    main()
