"""Time one search on one single-thread Celery worker, and on two.

python -m benchmarks.scale_out [--tasks 600] [--repeats 3]
"""

import argparse
import time
from statistics import median

from benchmarks.results import Targets, print_table
from tests.support import workloads
from tests.support.deployment import standalone

TARGET = 1.7


def time_search(service, dataset_id, repeats):
    """The median seconds from submission to model, and the model."""
    # A search of a few rows, so that every worker has started its child and loaded the solvers.
    service.train(service.upload(workloads.tasks(**workloads.SEARCHABLE)), **workloads.SEARCH)
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        model_id = service.train(dataset_id, **workloads.SEARCH)
        seconds.append(time.perf_counter() - started)
    return median(seconds), service.export(model_id)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=600)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    tasks = workloads.tasks(n_tasks=arguments.tasks, n_rows=60, n_features=40)
    with standalone("deployed", worker_concurrency=1, worker_threads=1) as service:
        dataset_id = service.upload(tasks)
        one, first = time_search(service, dataset_id, arguments.repeats)
        service.add_worker().wait()
        two, second = time_search(service, dataset_id, arguments.repeats)

    targets, same = Targets(), workloads.same_arrays(first, second)
    row = [f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}×", "yes" if same else "no"]
    print_table(
        ["One worker", "Two workers", "Speed-up", "Same model", "Target", ""],
        [[*row, f"≥ {TARGET}×", targets.check(same and one / two >= TARGET)]],
    )
    targets.exit()


if __name__ == "__main__":
    main()
