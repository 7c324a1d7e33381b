"""Default jobs on real tables whose tasks differ a hundredfold in size, beside careful peers.

python -m benchmarks.task_sizes [--draws 3] [--first-seed 0] [--others] [--tiny] [TABLE ...]
"""

import argparse
import time
import warnings
from statistics import geometric_mean

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.results import print_table
from benchmarks.table_peers import PEERS, prepare
from benchmarks.tables import LABEL, TASK, Table
from jointfit import JointfitWarning, JointRegressor

TABLES = {
    "country-gdp": Table(
        "dslabs/gapminder",
        "country",
        "gdp",
        "year population life_expectancy fertility infant_mortality continent",
    ),
    "contagion": Table(
        "dslabs/us_contagious_diseases",
        "state",
        "count",
        "disease year weeks_reporting population",
        rows=16_065,
    ),
    "firm-sales": Table(
        "sandwich/InstInnovation",
        "company",
        "sales",
        "year capital employment randd institutions competition sp500 industry",
        "industry",
    ),
    "prisoners": Table(
        "causaldata/texas",
        "state",
        "bmprison",
        "wmprison alcohol income ur poverty black perc1519 aidscapita",
        time="year",
    ),
    "road-miles": Table(
        "AER/USSeatBelts",
        "state",
        "miles",
        "income age speed65 speed70 drinkage alcohol enforce",
        time="year",
    ),
    "income-per-head": Table(
        "gapminder/gapminder", "country", "gdpPercap", "lifeExp pop continent", time="year"
    ),
}
#: A check that the gains are general.
OTHER_TABLES = {
    "investment": Table("AER/Grunfeld", "firm", "invest", "year value capital"),
    "employment": Table("plm/EmplUK", "firm", "emp", "year sector wage capital output", "sector"),
    "air-routes": Table("wooldridge/airfare", "id", "passen", "year dist fare bmktshr"),
    "population": Table("AER/Guns", "state", "population", "year income density male"),
    "state-product": Table("plm/Produc", "state", "gsp", "pcap pc emp unemp", time="year"),
    "road-deaths": Table(
        "AER/Fatalities", "state", "fatal", "spirits unemp income beertax miles pop", time="year"
    ),
}
_LEVEL = 0.9


def task_sizes(train: pd.DataFrame) -> pd.Series:
    """Each task's mean absolute label, and at least 1 where labels are whole numbers."""
    sizes = train[LABEL].abs().groupby(train[TASK]).mean()
    return sizes.clip(lower=1) if (train[LABEL] % 1 == 0).all() else sizes


def errors(train: pd.DataFrame, test: pd.DataFrame, predictions) -> list[float]:
    """The relative error and the RMSE."""
    squares = (test[LABEL] - predictions) ** 2
    relative = squares.groupby(test[TASK]).mean() ** 0.5 / task_sizes(train)
    return [float(relative.mean()), float(squares.mean() ** 0.5)]


def peers(table: Table, seed: int) -> dict[str, list[float]]:
    """Each peer's errors and CPU seconds. The learners get log(1 + label)."""
    train, test = table.split(seed)
    data, found = prepare(table, train, test, seed), {}
    for name, fit in PEERS.items():
        started = time.process_time()
        predictions = np.expm1(fit(data._replace(y=np.log1p(data.y))))
        found[name] = [*errors(train, test, predictions), time.process_time() - started]
    rows = (
        train[train[table.time] == train.groupby(TASK)[table.time].transform("max")]
        if table.time
        else train
    )
    usual = test[TASK].map(rows.groupby(TASK)[LABEL].mean())
    return found | {"the task's own": [*errors(train, test, usual), 0.0]}


def ours(table: Table, seed: int) -> list[float]:
    """Its errors, its CPU seconds, and the coverage in the smallest and largest fifth of tasks."""
    train, test = table.split(seed)
    estimator = JointRegressor(
        categorical_columns=table.categories.split() or None, time_column=table.time
    )
    started = time.process_time()
    estimator.fit(train.drop(columns=LABEL), train[LABEL])
    seconds = time.process_time() - started
    answer = estimator.model_.answer(test.drop(columns=LABEL), interval=_LEVEL)
    covered = test[LABEL].between(np.array(answer.lower), np.array(answer.upper))
    rank = test[TASK].map(task_sizes(train).rank(pct=True))
    coverage = [covered[rank <= 0.2].mean(), covered[rank > 0.8].mean()]
    return [*errors(train, test, np.array(answer.predictions)), seconds, *coverage]


def measure(table: Table, seeds: range) -> list[float]:
    """Means over the draws. The best peer is picked in each, for each error, on the test rows."""
    draws = []
    for seed in seeds[:1] if table.time else seeds:  # A split by time has one draw.
        others, (relative, rmse, seconds, *coverage) = peers(table, seed), ours(table, seed)
        best = np.min(list(others.values()), axis=0)
        ratios = relative / best[0], rmse / best[1], seconds / others["CatBoost"][2]
        draws.append([relative, *ratios, *coverage])
    return np.mean(draws, axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--others", action="store_true", help="Run six other tables instead.")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tiny", action="store_true", help="one draw of a small table")
    arguments = parser.parse_args()
    if arguments.tiny:
        arguments.tables, arguments.draws = ["investment"], 1
    names = arguments.tables or list(OTHER_TABLES if arguments.others else TABLES)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    warnings.simplefilter("ignore", JointfitWarning)
    with threadpool_limits(1):
        results = {name: measure((TABLES | OTHER_TABLES)[name], seeds) for name in names}
    rows = [
        [name, f"{row[0]:.3f}", *(f"{x:.2f}" for x in row[1:4]), *(f"{x:.0%}" for x in row[4:])]
        for name, row in results.items()
    ]
    means = [geometric_mean(row[k] for row in results.values()) for k in (1, 2, 3)]
    rows.append(["Geometric mean", "", *(f"{x:.2f}" for x in means), "", ""])
    header = ["Table", "Relative error", "÷ the best peer's", "RMSE ÷ the best peer's"]
    print_table([*header, "CPU ÷ CatBoost", "Covered: smallest fifth", "largest fifth"], rows)


if __name__ == "__main__":
    main()
