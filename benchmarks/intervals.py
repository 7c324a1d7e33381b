import numpy as np
import pandas as pd

from benchmarks.table_peers import prepare, tuned_lightgbm
from benchmarks.tables import LABEL, Table
from jointfit.types import Floats

LEVEL = 0.9


def conformalised_quantiles(
    table: Table, train: pd.DataFrame, test: pd.DataFrame, seed: int
) -> tuple[Floats, Floats]:
    """Romano, Patterson and Candès (2019), on LightGBM's tuned quantile regression.

    A fifth of the training rows calibrate: the latest, where there is a time column. Like ours,
    the bounds are never negative if no label is.
    """
    fits = prepare(table, train, test, seed).fits
    data = prepare(table, train[fits], pd.concat([train[~fits], test]), seed + 1)
    lower, upper = (
        tuned_lightgbm(data, objective="quantile", alpha=alpha).predict(data.X_test)
        for alpha in ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
    )
    y = train[LABEL].to_numpy()[~fits]
    n, floor = len(y), 0 if train[LABEL].min() >= 0 else -np.inf
    misses = np.sort(np.maximum(lower[:n] - y, y - upper[:n]))
    margin = misses[int(np.ceil(LEVEL * (n + 1))) - 1]
    return np.maximum(lower[n:] - margin, floor), np.maximum(upper[n:] + margin, floor)
