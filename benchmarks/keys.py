"""Default jobs on tasks keyed by two columns, beside GPBoost with a random intercept for each.

A fifth of the tasks are left out whole, and half of the rows of the others. GPBoost is run with
trees and as a linear mixed model.

python -m benchmarks.keys [--draws 3] [--first-seed 0] [--tiny] [TABLE ...]
"""

import argparse
from dataclasses import replace

import gpboost
import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.results import print_table
from benchmarks.table_peers import PEERS, Prepared, loss_on, prepare
from benchmarks.tables import LABEL, TASK, Table
from jointfit import JointRegressor
from tests.support.keyed import KEYS, sales, without_pairs

#: Each one's only category is the column in which its tasks are nested.
TABLES = {
    "chemistry": Table(
        "mlmRev/Chem97", "school", "score", "lea gender age gcsescore", "lea", rows=40_000
    ),
    "rice": Table(
        "plm/RiceFarms",
        "id",
        "goutput",
        "region size status varieties bimas seed urea phosphate pesticide pseed purea pphosph "
        "hiredlabor famlabor totlabor wage price",
        "region",
    ),
}
TABLES["log-rice"] = TABLES["rice"]
TASKS = ("known", "unseen")
PLANTED = {"straight": False, "curved": True}


def split(table: Table, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Training rows, test rows, and which of those are of tasks that were left out."""
    train, test = table.split(seed)
    names = np.random.default_rng(seed).permutation(train[TASK].unique())
    left_out = train[TASK].isin(names[: len(names) // 5])
    test = pd.concat([test, train[left_out]])
    return train[~left_out], test, ~test[TASK].isin(train[TASK][~left_out]).to_numpy()


def default_job(train: pd.DataFrame, test: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    model = JointRegressor(task_column=keys, unknown_task="shared")
    return model.fit(train.drop(columns=LABEL), train[LABEL]).predict_frame(test, interval=0.9)


def linear_mixed_model(data: Prepared) -> np.ndarray:
    both, n = pd.concat([data.X, data.X_test]), len(data.y)
    groups = np.column_stack([both.pop(name).cat.codes for name in data.groups])
    X = pd.get_dummies(both, drop_first=True).to_numpy(float)
    X = np.column_stack([np.ones(len(X)), StandardScaler().fit(X[:n]).transform(X)])
    X = X[:, X[:n].any(axis=0)]
    model = gpboost.GPModel(group_data=groups[:n], matrix_inversion_method="cholesky")
    model.fit(data.y, X[:n])
    return model.predict(group_data_pred=groups[n:], X_pred=X[n:])["mu"]


def covered(found: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    return test[LABEL].between(found.lower, found.upper).to_numpy()


def measure(table: Table, logarithm: bool, seed: int) -> np.ndarray:
    """On known and on unseen tasks: our RMSE, GPBoost's two, and what our 90% intervals cover."""
    train, test, unseen = split(table, seed)
    if logarithm:
        train, test = (rows.assign(**{LABEL: np.log(rows[LABEL])}) for rows in (train, test))
    found = default_job(train, test, keys := [table.categories, TASK])
    data = prepare(table, train, test, seed)._replace(groups=keys)
    outputs = found.prediction.to_numpy(), PEERS["GPBoost"](data), linear_mixed_model(data)
    figures = []
    for rows in ~unseen, unseen:
        ours, *peers = (loss_on(table, train, test[rows], own[rows]) for own in outputs)
        figures.append([ours, *peers, covered(found, test)[rows].mean()])
    return np.array(figures)


def planted(curved: bool, seed: int, tiny: bool) -> list[float]:
    """On unseen pairs: the RMSE, where the noise is 1, and what 90% intervals cover."""
    size = (5, 4, 4) if tiny else (30, 20, 8)
    train, test = without_pairs(sales(*size, seed=seed, curved=curved), seed=seed)
    found = default_job(train, test, KEYS)
    return [np.sqrt(np.mean((found.prediction - test[LABEL]) ** 2)), covered(found, test).mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES | PLANTED))
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tiny", action="store_true", help="One draw of few rows, as a check.")
    arguments = parser.parse_args()
    first, tiny, rows = arguments.first_seed, arguments.tiny, []
    seeds = range(first, first + (1 if tiny else arguments.draws))
    for name in arguments.tables or (["rice", "straight"] if tiny else TABLES | PLANTED):
        if name in PLANTED:
            error, held = np.mean([planted(PLANTED[name], seed, tiny) for seed in seeds], axis=0)
            rows.append([name, "unseen", f"{error:.3f}", "", "", f"{held:.0%}"])
            continue
        table = replace(TABLES[name], rows=300) if tiny else TABLES[name]
        draws = np.array([measure(table, name.startswith("log-"), seed) for seed in seeds])
        for tasks, (ours, *peers, held) in zip(TASKS, draws.transpose(1, 2, 0), strict=True):
            ratios = [ours / peer for peer in peers]
            cells = (f"{own.mean():.3f} ({own.min():.3f} to {own.max():.3f})" for own in ratios)
            rows.append([name, tasks, f"{ours.mean():.4g}", *cells, f"{held.mean():.0%}"])
    print_table(
        ["Table", "Tasks", "RMSE", "÷ GPBoost's trees", "÷ its linear model", "Covered"], rows
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
