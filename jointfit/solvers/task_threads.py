"""Threads across tasks, in place of threads inside BLAS."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import ThreadpoolController

#: Calls a function with each task's number, and returns the results in task order.
EachTask: TypeAlias = Callable[[Callable[[int], Any]], list[Any]]

#: Multiply-adds a task, below which threads spend their time waiting for the interpreter.
_WORTH_A_THREAD = 200_000


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS rounds differently on more threads, and on small systems is no quicker for them."""
    return _blas().limit(limits=1)


@contextmanager
def task_threads(costs: Sequence[float]) -> Iterator[EachTask]:
    """Spread tasks over as many threads as BLAS may use, and hold BLAS to one meanwhile.

    A task's arithmetic is then the same on any number of threads, and so are its bits.
    `costs` are the tasks' multiply-adds a call.
    """
    allowed = min((library["num_threads"] for library in _blas().info()), default=1)
    n_threads = min(allowed, len(costs)) if np.mean(costs) >= _WORTH_A_THREAD else 1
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
