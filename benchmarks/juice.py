"""Weekly sales of orange juice by store and brand, forecast from their prices and promotions.

The data is Dominick's, from the Kilts Center (Montgomery 1997).
"""

from collections.abc import Iterator

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.data import DATA
from benchmarks.dated import timed, uploaded
from benchmarks.forecast_peers import LEVEL
from benchmarks.results import print_table, require
from jointfit.api_types import TrainSpec
from jointfit.training.job import Training
from jointfit.types import Floats

KEYS, WEEKS, ORIGINS = ["store", "brand"], 8, 3


def splits() -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    rows = pd.read_csv(DATA / "juice" / "juice.csv.gz", parse_dates=["date"])
    for back in range(ORIGINS, 0, -1):
        weeks = (rows.date - rows.date.max()).dt.days // 7 + back * WEEKS
        yield rows[weeks <= 0], rows[weeks.between(1, WEEKS)]


def log_regression(train: pd.DataFrame, test: pd.DataFrame) -> Floats:
    """For each brand, of log units on log prices, promotions and store."""
    rows, predicted = pd.concat([train, test]), pd.Series(0.0, test.index)
    X = np.log(rows[["price", "rival_price"]]).join(rows[["deal", "feat"]])
    X = X.join(pd.get_dummies(rows.store, dtype=float))
    for brand, known in train.groupby("brand"):
        weights = np.linalg.lstsq(X.loc[known.index], np.log(known.units))[0]
        later = test.index[test.brand == brand]
        predicted[later] = np.exp(X.loc[later] @ weights)
    return predicted.to_numpy()


def lagged_lightgbm(train: pd.DataFrame, test: pd.DataFrame) -> Floats:
    """Of log units on the columns, and on lags and rolling means from eight weeks before."""
    rows = pd.concat([train, test.assign(units=np.nan)])
    X = rows.drop(columns=["units", "date"]).astype(dict.fromkeys(KEYS, "category"))
    cells = pd.MultiIndex.from_frame(rows[["date", *KEYS]])
    for name in "units", "price":
        past = np.log(rows.pivot(index="date", columns=KEYS, values=name)).asfreq("7D").shift(WEEKS)
        for width in 1, 4, 13, 52:
            X[f"{name} {width}"] = past.rolling(width, 1).mean().stack(KEYS).reindex(cells).array
    known = lightgbm.Dataset(X.loc[train.index], np.log(train.units))
    trees = lightgbm.train({"objective": "huber", "learning_rate": 0.05, "verbose": -1}, known, 400)
    return np.exp(trees.predict(X.loc[test.index]))


def measured(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    dataset = uploaded(train, task_column=KEYS, label_columns=["units"])
    model, seconds = timed(lambda: Training(dataset, TrainSpec(horizon=WEEKS)).run(n_jobs=1))
    found = model.answer(test.drop(columns="units"), interval=LEVEL, total_by=["store"])
    totals = found.totals.to_frame()
    require(np.isclose(totals.prediction.sum(), sum(found.predictions)), "Totals do not add up.")
    actual = test.groupby(["store", test.date.astype(str)]).units.sum()
    actual = actual.reindex([totals.group, totals.time]).to_numpy()
    held = test.units.between(np.array(found.lower), np.array(found.upper))
    predicted = {"jointfit": found.predictions, "LightGBM": lagged_lightgbm(train, test)}
    predicted["Log regression"] = log_regression(train, test)
    return {
        name: (test.units - p).abs().sum() / test.units.sum() for name, p in predicted.items()
    } | {
        "Rows covered": held.mean(),
        "Promoted rows": held[(test.deal > 0) | (test.feat > 0)].mean(),
        "Store totals": ((totals.lower <= actual) & (actual <= totals.upper)).mean(),
        "Width ÷ total": (totals.upper - totals.lower).sum() / actual.sum(),
        "Job, s": seconds,
    }


def compare() -> None:
    found = {str(test.date.min().date()): measured(train, test) for train, test in splits()}
    table = pd.DataFrame(found).T
    table.loc["Mean"] = table.mean()
    print_table(["Juice, from", *table], table.map("{:.3f}".format).itertuples())
