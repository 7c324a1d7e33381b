"""Print the library's speed table: CPU time on one thread, to a duality gap of 10⁻⁶."""

import argparse
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from threadpoolctl import threadpool_limits

from benchmarks.results import print_table
from benchmarks.speed import problems as made
from benchmarks.speed.against_itself import adding, path, scaling
from benchmarks.speed.against_peers import beside_cvxpy, beside_fista, beside_lassos
from benchmarks.speed.measure import Row

HEADER = ("Work", "Measured", "Our time", "Gap", "Peak memory")


def _nmf() -> Iterable[Row]:
    from benchmarks import nmf_speed

    return (Row(*row) for row in nmf_speed.rows())


ROWS: dict[str, Callable[[], Iterable[Row]]] = {
    "standardised": partial(beside_fista, "School, standardised", made.school_standardised),
    "school": partial(beside_fista, "School, raw", made.school),
    "cvxpy": partial(beside_cvxpy, "School, raw", made.school),
    "many-tasks": partial(beside_fista, "10,000 tasks × 20 × 50", made.many_tasks),
    "sentiment": partial(beside_fista, "Sentiment, all rows", made.sentiment),
    "landmine": partial(beside_fista, "Landmine, logistic", made.landmine),
    "spam": partial(beside_fista, "Spam, logistic", made.spam),
    "surf": partial(beside_fista, "SURF, softmax", made.surf),
    "path": partial(path, "A path of 20 γ on School", made.school),
    "sarcos": partial(beside_lassos, "`l21`, one X: SARCOS", made.sarcos, (100, 10)),
    "wide": partial(beside_lassos, "`l21`, one X: 300 × 5,000", made.wide_one_X, (2, 0.5)),
    "add": lambda: [
        *adding("Adding a task to School", made.school),
        *adding("Adding a task to 10,000", made.many_tasks),
        *adding("Adding a task to Sentiment's three", made.sentiment),
    ],
    "rows": partial(scaling, "Rows: 100,000 to 1 million", lambda k: made.many_tasks(200, 500 * k)),
    "tasks": partial(scaling, "Tasks: 10,000 to 100,000", lambda k: made.many_tasks(10_000 * k)),
    "nonzeros": partial(scaling, "Nonzeros: 1 to 10 million", lambda k: made.large_sparse(10 * k)),
    "nmf": _nmf,
}


def _measure(name: str) -> list[Row]:
    with threadpool_limits(1):
        return list(ROWS[name]())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := set(names) - set(ROWS):
        parser.error(f"There is no row {unknown.pop()!r}. Choose from {', '.join(ROWS)}.")
    table = []
    # A fresh process for each, so that its peak memory is its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in names:
            for row in pool.submit(_measure, name).result():
                print(f"{row.work}: {row.measured} {row.time}", file=sys.stderr)
                table.append(row)
    print_table(HEADER, table)
