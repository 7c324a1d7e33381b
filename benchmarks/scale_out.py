"""Time one search on one single-thread Celery worker, and on two.

python -m benchmarks.scale_out [--repeats 3]
"""

import argparse
import time
from functools import partial
from statistics import median

from benchmarks.results import print_table, require
from tests.support import workloads
from tests.support.deployment import standalone

#: Tasks and features: a short search, a longer one, and one of so many rows that it has two folds.
SIZES = ((600, 40), (900, 80), (1800, 40))


def warm(service, tasks):
    """Upload `tasks`, once every worker has started its child and loaded the solvers."""
    service.train(service.upload(workloads.tasks(**workloads.SEARCHABLE)), **workloads.SEARCH)
    return service.upload(tasks)


def time_search(service, dataset_id):
    """The seconds from submission to model, and the model."""
    # After a large job a worker starts a fresh child, which would take a core from this one.
    time.sleep(3)
    started = time.perf_counter()
    model_id = service.train(dataset_id, **workloads.SEARCH)
    return time.perf_counter() - started, service.export(model_id)


def compare(services, n_tasks, n_features, repeats):
    tasks = workloads.tasks(n_tasks=n_tasks, n_rows=60, n_features=n_features)
    ready = [(service, warm(service, tasks)) for service in services]
    # In turns, so that a slow spell of the machine falls on both alike.
    rounds = [[time_search(*each) for each in ready] for _ in range(repeats)]
    one, two = (median(seconds for seconds, _ in own) for own in zip(*rounds, strict=True))
    same = workloads.same_arrays(*(model for _, model in rounds[-1]))
    times = [f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}×"]
    require(same, "Two workers gave another model than one did.")
    return [f"{n_tasks:,} × {n_features}", *times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    start = partial(standalone, "deployed", worker_concurrency=1, worker_threads=1)
    with start() as one, start() as two:
        two.add_worker().wait()
        rows = [compare((one, two), *size, arguments.repeats) for size in SIZES]
    print_table(["Tasks × features", "One worker", "Two workers", "Speed-up"], rows)


if __name__ == "__main__":
    main()
