"""Default jobs on real panels beside other forecasters, and updates beside new jobs.

python -m benchmarks.dated [--updates] [--peers] [WORD ...]

Only the panels whose names hold one of the words are run. Times are of the processor.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.forecast_peers import peer_forecasts
from benchmarks.panels import PANELS, Panel, as_series
from benchmarks.results import print_table, require
from benchmarks.tables import TABLES, Table
from jointfit.api_types import TrainSpec
from jointfit.data.dataset import Dataset
from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.model.model import Model
from jointfit.schema.read import read_files
from jointfit.training.job import Training
from jointfit.training.updates import update

#: The latest share of the training dates arrives as an update.
NEWER = 0.05
#: Grouped tables without a date, of which every fifth training row arrives as an update.
UNDATED = ("sacramento", "churn", "contraception", "compute-jobs")


def uploaded(rows: pd.DataFrame, problem: str = "regression", **options: Any) -> Dataset:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        rows.to_csv(file.name, index=False)
        source = Source("rows.csv", Path(file.name))
        return read_files([source], ReadOptions(problem=problem, **options), Limits())


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def default_job(dataset: Dataset) -> Model:
    return Training(dataset, TrainSpec()).run()


def rmse(predicted: Any, test: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean((np.asarray(predicted) - test.y.to_numpy()) ** 2)))


def scored(model: Model, test: pd.DataFrame) -> float:
    predicted = model.predict(test[["task", "date"]])
    require(predicted.min() >= 0, "A prediction is negative.")
    return rmse(predicted, test)


def measured(panel: Panel, updates: bool) -> dict[str, float]:
    train, test = panel.split()
    model, seconds = timed(default_job, uploaded(train))
    assert model.report is not None
    error = scored(model, test)
    found = {
        "Rows": len(train),
        "RMSE ÷ peer's": error / rmse(panel.peer(train, test), test),
        "Reported ÷ test": model.report.model.overall["rmse"] / error,
        "Job, s": seconds,
    }
    if updates:
        dates = np.unique(train.date)
        is_newer = train.date >= dates[-max(round(NEWER * len(dates)), 1)]
        earlier = default_job(rows := uploaded(train[~is_newer]))
        updated, taken = timed(update, earlier, [rows], uploaded(train[is_newer]))
        found |= {
            "Stale RMSE ÷ job's": scored(earlier, test) / error,
            "Updated RMSE ÷ job's": scored(updated.model, test) / error,
            "Update's time ÷ job's": taken / seconds,
        }
    return found


def strong_peers(panels: list[Panel]) -> Iterator[dict[str, float]]:
    """For each panel, each peer's RMSE ÷ that of the same period last year."""
    splits = [panel.split() for panel in panels]
    problems, places = zip(*(as_series(*split) for split in splits), strict=True)
    for k, forecasts in enumerate(peer_forecasts(problems)):
        naive, test = rmse(panels[k].peer(*splits[k]), splits[k][1]), splits[k][1]
        del forecasts["Seasonal naive"]
        yield {name: rmse(f.values[0][places[k]], test) / naive for name, f in forecasts.items()}


def undated_update(table: Table) -> list[str]:
    """The stale and the updated model's test loss, and the update's time, each ÷ a new job's."""
    train, test = table.split(0)
    is_newer = np.arange(len(train)) % 5 == 0
    whole, rows, newer, test = (
        uploaded(own, table.problem, categorical_columns=table.categories.split())
        for own in (train, train[~is_newer], train[is_newer], test)
    )
    (model, seconds), earlier = timed(default_job, whole), default_job(rows)
    updated, taken = timed(update, earlier, [rows], newer)
    job, *others = (
        own.evaluate(test).overall[model.report.metric] for own in (model, earlier, updated.model)
    )
    return [*(f"{loss / job:.3f}" for loss in others), f"{taken / seconds:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--updates", action="store_true")
    parser.add_argument("--peers", action="store_true", help="also ETS, Theta and Chronos-2")
    options = parser.parse_args()
    names = [name for name in PANELS if any(word in name for word in options.words or [""])]
    found = pd.DataFrame([measured(PANELS[name], options.updates) for name in names], names)
    if options.peers:
        found = found.join(pd.DataFrame(strong_peers([PANELS[name] for name in names]), names))
    rows = [
        [name, f"{own.iloc[0]:,.0f}", *own.iloc[1:].map("{:.2f}".format)]
        for name, own in found.iterrows()
    ]
    means = found.iloc[:, 1:].apply(geometric_mean).map("{:.2f}".format)
    print_table(["Panel", *found], [*rows, ["Geometric mean", "", *means]])
    if options.updates and not options.words:
        header = ["Table", "Stale loss ÷ job's", "Updated loss ÷ job's", "Update's time ÷ job's"]
        print_table(header, [[name, *undated_update(TABLES[name])] for name in UNDATED])


if __name__ == "__main__":
    main()
