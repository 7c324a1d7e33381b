"""Default jobs on competitions' series beside ETS, Theta and Chronos-2, and on juice sales.

python -m benchmarks.forecasts [--seed 0] [--tiny] [M3 Tourism M1 juice]

Times are of the processor, on one thread. `--tiny` runs eight series and no peers.
"""

import argparse
from statistics import geometric_mean

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import juice
from benchmarks.competitions import SeriesSet, set_names
from benchmarks.dated import timed, uploaded
from benchmarks.forecast_peers import LEVEL, Forecast, peer_forecasts
from benchmarks.results import print_table, require
from jointfit.api_types import TrainSpec
from jointfit.training.job import Training

OURS = "jointfit"


def our_forecast(series: SeriesSet) -> Forecast:
    training = Training(uploaded(series.table()), TrainSpec(horizon=series.horizon))
    model, seconds = timed(lambda: training.run(n_jobs=1))
    found = model.forecast(interval=LEVEL)
    require(found.times is not None and found.times[0] == "2020-01-01", "It forecast other dates.")
    values = np.array([found.predictions, found.lower, found.upper])
    return Forecast(values.reshape(3, -1, series.horizon), seconds)


def compare(sets: dict[str, SeriesSet], with_peers: bool) -> None:
    problems, figures = [series.problem for series in sets.values()], {}
    peers = peer_forecasts(problems) if with_peers else [{}] * len(sets)
    for (name, series), others in zip(sets.items(), peers, strict=True):
        for who, forecast in (others | {OURS: our_forecast(series)}).items():
            figures[name, who] = series.scores(forecast.values) | {"seconds": forecast.seconds}
    for score, column in pd.DataFrame(figures).T.items():
        table = column.unstack(sort=False)
        if score in ("covered", "seconds"):
            table.loc["All"] = table.mean() if score == "covered" else table.sum()
        else:
            if with_peers:
                table["÷ best peer"] = table[OURS] / table.drop(columns=OURS).min(axis=1)
            table.loc["Geometric mean"] = table.apply(geometric_mean)
        shown = table.map({"covered": "{:.1%}", "seconds": "{:.1f}"}.get(score, "{:.3f}").format)
        print_table([score[0].upper() + score[1:], *table], shown.itertuples())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["M3", "Tourism", "juice"])
    parser.add_argument("--seed", type=int, default=0, help="of the draw of series")
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    names = set_names([name for name in options.data if name != "juice"])
    with threadpool_limits(1):
        if options.tiny:
            compare({"M3 yearly": SeriesSet.draw("M3 yearly", options.seed, 8)}, False)
            return
        if names:
            compare({name: SeriesSet.draw(name, options.seed) for name in names}, True)
        if "juice" in options.data:
            juice.compare()


if __name__ == "__main__":
    main()
