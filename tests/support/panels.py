"""Made-up tables with a date, whose true trend and seasons are known."""

import numpy as np
import pandas as pd


def panel(freq="MS", periods=60, sizes=(20, 200, 5000), noise=0.03, growth=0.05, seed=0):
    """Tasks of one shape and these sizes. `truth` is `y` without its noise."""
    rng, dates = (
        np.random.default_rng(seed),
        pd.date_range("2018-01-01", periods=periods, freq=freq),
    )
    years = (dates - dates[0]).days.to_numpy() / 365.25
    shape = (1 + growth * years) * (1 + 0.3 * np.sin(2 * np.pi * years))
    if freq in ("D", "h"):
        shape *= np.where(dates.day_of_week >= 5, 0.6, 1) * np.where(dates.hour >= 12, 1.5, 1)
    rows = pd.concat(
        pd.DataFrame({"task": f"shop {t}", "date": dates, "truth": size * shape})
        for t, size in enumerate(sizes)
    ).reset_index(drop=True)
    return rows.assign(y=rows.truth * np.exp(noise * rng.normal(size=len(rows))))


def daily_sales(names="ab"):
    """The `tasks` of an upload: 800 days, with the date in the column `day`."""
    rows = panel("D", 800, [50 * (1 + t) for t in range(len(names))])
    rows["day"] = (rows.date + pd.DateOffset(years=2)).dt.strftime("%Y-%m-%d")
    return [
        {"name": name, "X": own[["day"]].to_dict("records"), "y": own.y.round().tolist()}
        for name, (_, own) in zip(names, rows.groupby("task"), strict=True)
    ]


def as_tasks(rows, columns=("date",)):
    """A panel as the `tasks` of an upload."""
    rows = rows.assign(date=rows.date.astype(str))
    return [
        {"name": name, "X": own[list(columns)].to_dict("records"), "y": own.y.tolist()}
        for name, own in rows.groupby("task")
    ]
