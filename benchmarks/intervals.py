"""How default jobs' 90% intervals and sets do on the grouped tables, for `benchmarks.grouped`."""

from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.results import print_table, require
from benchmarks.table_peers import prepare, tuned_lightgbm
from benchmarks.tables import LABEL, OTHER_TABLES, TABLES, TASK, Table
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


def interval_score(y: Floats, lower: Floats, upper: Floats) -> float:
    """Gneiting and Raftery's (2007): the width, and a price for each miss by its distance."""
    missed = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return float(np.mean(upper - lower + 2 / (1 - LEVEL) * missed))


def peer_intervals(table: Table, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> list[float]:
    """The coverage and the interval score of `conformalised_quantiles`."""
    y, (lower, upper) = test[LABEL].to_numpy(), conformalised_quantiles(table, train, test, seed)
    return [float(np.mean((lower <= y) & (y <= upper))), interval_score(y, lower, upper)]


def coverage_of(
    reply: dict[str, Any], table: Table, train: pd.DataFrame, test: pd.DataFrame, peer: Any
) -> dict[str, float]:
    """The figures of one draw, from the reply to the test rows and from `peer_intervals`."""
    y = test[LABEL].to_numpy()
    if table.problem == "classification":
        held = np.array([label in own for label, own in zip(y, reply["sets"], strict=True)])
        found = {"size": np.mean([len(own) for own in reply["sets"]])}
    else:
        lower, predicted, upper = (np.array(reply[k]) for k in ("lower", "predictions", "upper"))
        require(lower.min() >= 0 or train[LABEL].min() < 0, "A bound is negative.")
        held = (lower <= y) & (y <= upper)
        found = {
            "large": held[predicted >= np.median(predicted)].mean(),
            "theirs": peer[0],
            "ratio": interval_score(y, lower, upper) / peer[1],
        }
    by_size = train[TASK].value_counts()[test[TASK].unique()].sort_values(kind="stable").index
    small = test[TASK].isin(by_size[: len(by_size) // 2]).to_numpy()
    return found | {"all": held.mean(), "small": held[small].mean(), "n": len(y)}


def print_coverage(results: dict[str, list[dict[str, float]]]) -> None:
    """From each table's draws: `coverage_of`, and the coverage that the job `reported`."""
    amounts, dated, sets, ratios = [], [], [], []
    for name, own in results.items():
        mean = (draws := pd.DataFrame(own)).mean()
        if "size" in draws:
            error = np.sqrt(LEVEL * (1 - LEVEL) / draws["n"].sum())
            shares = (f"{mean[key]:.1%}" for key in ("all", "small", "reported"))
            sets.append([name, *shares, f"{error:.1%}", f"{mean['size']:.2f}"])
            continue
        shares = (f"{mean[key]:.1%}" for key in ("all", "small", "large", "reported", "theirs"))
        ratio = geometric_mean(draws["ratio"])
        time = (TABLES | OTHER_TABLES)[name].time
        (dated if time else amounts).append([name, *shares, f"{ratio:.3f}"])
        ratios += [] if time else [ratio]
    if ratios:
        amounts.append(["Geometric mean", *[""] * 5, f"{geometric_mean(ratios):.3f}"])
    header = ["Covered", "Smaller tasks", "Larger predictions", "Reported", "Peer covered"]
    print_table(["Table", *header, "Score ÷ peer"], amounts)
    print_table(["With a time column", *header, "Score ÷ peer"], dated)
    print_table(["Table", *header[:2], "Reported", "Standard error", "Classes a set"], sets)
