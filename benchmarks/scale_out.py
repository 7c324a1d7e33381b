"""Time a default job on one single-thread Celery worker, and on two.

python -m benchmarks.scale_out [--repeats 3] [--tiny]
"""

import argparse
import time
from functools import partial
from statistics import median

import pyarrow.csv

from benchmarks.results import print_table, require
from benchmarks.scale_auto import Shape, table
from tests.support import workloads
from tests.support.deployment import standalone

#: Tasks, rows of each and columns. The last has so many labels that it gets two folds.
SIZES = (Shape(100, 100, 10), Shape(400, 100, 20), Shape(1000, 100, 20))


def warm(service, shape):
    """Upload a table, once every worker has started its child and loaded the solvers."""
    pyarrow.csv.write_csv(
        table(Shape(10, min(shape.rows_a_task, 300))), path := service.folder / "table.csv"
    )
    service.train(service.upload_files(path))
    pyarrow.csv.write_csv(table(shape), path)
    return service.upload_files(path)


def time_job(service, dataset_id):
    """The seconds from submission to model, and the model."""
    # After a large job a worker starts a fresh child, which would take a core from this one.
    time.sleep(2)
    started = time.perf_counter()
    model_id = service.model_of(service.submit(dataset_id), wait=900)
    return time.perf_counter() - started, service.export(model_id)


def compare(services, shape, repeats):
    ready = [(service, warm(service, shape)) for service in services]
    # In turns, so that a slow spell of the machine falls on both alike.
    rounds = [[time_job(*each) for each in ready] for _ in range(repeats)]
    one, two = (median(seconds for seconds, _ in own) for own in zip(*rounds, strict=True))
    same = workloads.same_arrays(*(model for _, model in rounds[-1]))
    times = [f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}×"]
    require(same, "Two workers gave another model than one did.")
    return [f"{shape.tasks * shape.rows_a_task:,} × {shape.columns}", *times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tiny", action="store_true", help="one run of 100 rows")
    arguments = parser.parse_args()
    shapes, repeats = ([Shape(5, 20)], 1) if arguments.tiny else (SIZES, arguments.repeats)
    start = partial(standalone, "deployed", worker_concurrency=1, worker_threads=1)
    with start() as one, start() as two:
        two.add_worker().wait()
        rows = [compare((one, two), shape, repeats) for shape in shapes]
    print_table(["Rows × columns", "One worker", "Two workers", "Speed-up"], rows)


if __name__ == "__main__":
    main()
