"""Default jobs on the grouped tables beside AutoGluon, which runs in an environment of its own.

python -m benchmarks.autogluon [--seconds 60] [--seed 0] [--tiny] [TABLE ...]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks.environments import install
from benchmarks.grouped import default_job
from benchmarks.results import print_table
from benchmarks.table_peers import loss_on
from benchmarks.tables import LABEL, TABLES, TASK, Table
from jointfit.types import Floats
from tests.support.deployment import standalone

_PACKAGES = ["autogluon.tabular[lightgbm,catboost,xgboost]==1.6.3"]
#: Six kinds of model, each bagged over five folds, and its weighted ensemble of them.
_PEER = """
import os, sys, time
import numpy as np, pandas as pd
from autogluon.tabular import TabularPredictor

folder, label, problem, seconds, *categories = sys.argv[1:]
os.chdir(folder)
train, test = (pd.read_csv(f"{name}.csv", dtype=dict.fromkeys(categories, "category"))
               for name in ("train", "test"))
is_regression, started = problem == "regression", time.process_time()
predictor = TabularPredictor(
    label,
    "regression" if is_regression else "binary" if train[label].nunique() == 2 else "multiclass",
    "root_mean_squared_error" if is_regression else "log_loss",
    verbosity=0,
).fit(
    train,
    hyperparameters={"GBM": [{}, {"extra_trees": True}]}
    | {kind: {} for kind in ("CAT", "XGB", "RF", "XT", "LR")},
    num_bag_folds=5,
    num_cpus=1,
    time_limit=float(seconds),
    ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
)
if is_regression:
    output = predictor.predict(test)
else:
    output = predictor.predict_proba(test)[sorted(train[label].unique())]
np.savez("result.npz", output=output.to_numpy(float), seconds=time.process_time() - started)
"""


def autogluon(
    table: Table, train: pd.DataFrame, test: pd.DataFrame, seconds: float
) -> tuple[Floats, float]:
    """Its predictions or probabilities for the test rows, and its CPU seconds."""
    python = install("autogluon", _PACKAGES) / "python"
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        test.drop(columns=LABEL).to_csv(Path(folder, "test.csv"), index=False)
        given = [folder, LABEL, table.problem, str(seconds), TASK, *table.categories.split()]
        subprocess.run([python, "-P", "-c", _PEER, *given], check=True)
        with np.load(Path(folder, "result.npz")) as result:
            return result["output"], float(result["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--seconds", type=float, default=60, help="AutoGluon's limit for a table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tiny", action="store_true", help="one small table, without AutoGluon")
    given, found = parser.parse_args(), {}
    with standalone("embedded", worker_concurrency=1, worker_threads=1) as service:
        for name in ["contraception"] if given.tiny else given.tables or TABLES:
            train, test = (table := TABLES[name]).split(given.seed)
            job = default_job(service, table, train, test, "normal")
            found[name] = {"Loss": loss_on(table, train, test, job.output), "Seconds": job.seconds}
            if not given.tiny:
                output, seconds = autogluon(table, train, test, given.seconds)
                ratio = found[name]["Loss"] / loss_on(table, train, test, output)
                found[name] |= {"Loss ÷ AutoGluon's": ratio, "AutoGluon's seconds": seconds}
    results = pd.DataFrame(found).T.drop(columns="Loss")
    results.loc["Geometric mean"] = results.apply(geometric_mean)
    print_table(["Table", *results], results.map("{:.3f}".format).itertuples())


if __name__ == "__main__":
    main()
