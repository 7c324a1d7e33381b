"""How many threads a fit uses, and threads across tasks in place of threads inside BLAS.

The size of BLAS's pool is the one budget: LightGBM and the threads across tasks follow it.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import ThreadpoolController

from jointfit.errors import InputError

#: Calls a function with each task's number, and returns the results in task order.
EachTask: TypeAlias = Callable[[Callable[[int], Any]], list[Any]]

#: Multiply-adds a task, below which threads spend their time waiting for the interpreter.
_WORTH_A_THREAD = 200_000
#: Stored values below which a second thread gains nothing, and on a busy machine costs much.
_SMALL_FIT = 200_000


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """The most that any BLAS may use: some packages bring one of their own that has no threads."""
    return int(max((library["num_threads"] for library in _blas().info()), default=1))


def threads_for(n_values: int) -> int:
    """How many threads a fit on so many stored values should use."""
    return 1 if n_values < _SMALL_FIT else allowed_threads()


def fit_threads(n_values: int, n_jobs: int | None = None) -> AbstractContextManager[object]:
    """Hold a fit on so many stored values to one thread if it is small, and else to `n_jobs`.

    None leaves a large fit what the environment allows, and -1 gives it every core.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"`n_jobs` is {n_jobs!r}. Give a number of threads, or -1 for all cores.")
    if n_jobs is None or n_values < _SMALL_FIT:
        return _blas().limit(limits=threads_for(n_values))
    from joblib import effective_n_jobs  # Slow to import, and serving does not need it.

    return _blas().limit(limits=int(effective_n_jobs(n_jobs)))


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS rounds differently on more threads, and on small systems is no quicker for them."""
    return _blas().limit(limits=1)


@contextmanager
def task_threads(costs: Sequence[float]) -> Iterator[EachTask]:
    """Spread tasks over as many threads as BLAS may use, and hold BLAS to one meanwhile.

    A task's arithmetic is then the same on any number of threads, and so are its bits.
    `costs` are the tasks' multiply-adds a call.
    """
    n_threads = min(allowed_threads(), len(costs)) if np.mean(costs) >= _WORTH_A_THREAD else 1
    # A task keeps its thread from call to call, and so finds its arrays in that core's cache.
    lanes: list[list[int]] = [[] for _ in range(n_threads)]
    loads = np.zeros(n_threads)
    for t in sorted(range(len(costs)), key=lambda t: -costs[t]):
        lightest = loads.argmin()
        lanes[lightest].append(t)
        loads[lightest] += costs[t]

    with one_blas_thread(), ThreadPoolExecutor(max(n_threads - 1, 1)) as pool:

        def each_task(function: Callable[[int], Any]) -> list[Any]:
            results: list[Any] = [None] * len(costs)

            def work(lane: list[int]) -> None:
                for t in lane:
                    results[t] = function(t)

            helpers = [pool.submit(work, lane) for lane in lanes[1:]]
            work(lanes[0])
            for helper in helpers:
                helper.result()
            return results

        yield each_task
