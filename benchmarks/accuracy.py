"""Accuracy through the HTTP API with default settings, beside scikit-learn peers on the same draws.

python -m benchmarks.accuracy [--draws 10] [--first-seed 0] [--effort high] [CASE ...]
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.data import CASES, Draw, many_classes, reviews
from benchmarks.generated import grouped_table
from benchmarks.peers import peer_scores, score
from benchmarks.results import print_table
from benchmarks.service import PeakMemory, embedded_client, predictions, upload


@dataclass(frozen=True)
class Case:
    """How a case is scored, the methods that it runs, and where its draws come from."""

    measure: str
    methods: tuple[str, ...] = ("auto",)
    fixed_splits: int = 0
    draw: Callable[[int], Draw] | None = None


def _grouped_regression(seed: int) -> Draw:
    return grouped_table(seed)[0]


def _grouped_classes(seed: int) -> Draw:
    return grouped_table(seed, "classification")[0]


_ACCURACY = "accuracy, %"
_CASES = {
    "School": Case("explained variance, %", ("mtfl", "auto"), fixed_splits=10),
    "Survey": Case("RMSE", ("mtfl", "auto"), fixed_splits=1),
    "Landmine": Case("AUC, %"),
    "Spam, shared": Case(_ACCURACY, ("mtfl", "auto")),
    "Sentiment, shared": Case(_ACCURACY, ("mtfl", "auto")),
    "Spam, private": Case(_ACCURACY, ("mtnmf", "auto")),
    "Sentiment, private": Case(_ACCURACY, ("mtnmf", "auto")),
    "Text and images": Case(_ACCURACY, ("mtnmf", "auto")),
    "Raw reviews": Case(_ACCURACY, draw=reviews),
    "Ten image classes": Case(_ACCURACY, draw=many_classes),
    "Generated groups, regression": Case("RMSE", draw=_grouped_regression),
    "Generated groups, classes": Case(_ACCURACY, draw=_grouped_classes),
}


def _draw(name: str, seed: int) -> Draw:
    return (_CASES[name].draw or CASES[name])(seed)


def _peers(name: str, seed: int) -> dict[str, float]:
    draw = _draw(name, seed)
    with threadpool_limits(1):
        scores = peer_scores(draw, _CASES[name].measure)
    if _CASES[name].draw is _grouped_regression:
        scores["true prior"] = score("RMSE", draw.test, grouped_table(seed)[1])
    return scores


def _measure(name: str, seeds: range, effort: str) -> tuple[list[list[str]], list[str]]:
    """The case's rows of the accuracy table, and its row of the table of costs."""
    case, scores = _CASES[name], defaultdict(list)
    with ProcessPoolExecutor() as pool:
        for found in pool.map(_peers, [name] * len(seeds), seeds):
            for peer, value in found.items():
                scores[peer].append(value)
    peers = {peer: float(np.mean(values)) for peer, values in scores.items()}
    seconds, chosen = defaultdict(list), Counter()
    with embedded_client() as client, PeakMemory() as memory:
        for seed in seeds:
            draw = _draw(name, seed)
            began = time.perf_counter()
            dataset = upload(client, draw)
            uploading = time.perf_counter() - began
            for method in case.methods:
                began = time.perf_counter()
                model = client.train(dataset, method=method, problem=draw.problem, effort=effort)
                seconds[method].append(uploading + time.perf_counter() - began)
                outputs = predictions(client, model, draw, ranking=case.measure == "AUC, %")
                scores[method].append(score(case.measure, draw.test, outputs))
                if method == "auto":
                    members = model.params.get("members", [{"method": model.method, "weight": 1}])
                    for member in members:
                        chosen[member["method"]] += member["weight"] / len(seeds)

    sign, digits = (-1, 3) if case.measure == "RMSE" else (1, 1)
    rivals = [peer for peer in ("separate", "pooled", "boosted") if peer in peers]
    best = max(rivals, key=lambda peer: sign * peers[peer])
    rows = []
    for method in case.methods:
        ours, margins = np.mean(scores[method]), np.subtract(scores[method], scores[best])
        error = f" ± {margins.std(ddof=1) / len(seeds) ** 0.5:.{digits + 1}f}" if seeds[1:] else ""
        rows.append(
            [
                f"{name} ({case.measure})",
                " / ".join(f"{peers[peer]:.{digits}f}" for peer in peers),
                f"`{method}`",
                f"{ours:.{digits}f}",
                f"{margins.mean():+.{digits + 1}f}{error}",
            ]
        )
    return rows, [
        name,
        ", ".join(f"{method} {mean:.2f}" for method, mean in chosen.most_common() if mean),
        ", ".join(f"`{m}` {np.median(s):.0f} ({max(s):.0f})" for m, s in seconds.items()),
        f"{memory.bytes / 1e9:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {list(_CASES)}")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--effort", choices=["normal", "high"], default="normal")
    arguments = parser.parse_args()
    accuracy, costs = [], []
    for name in arguments.cases or _CASES:
        draws = min(arguments.draws, _CASES[name].fixed_splits or arguments.draws)
        seeds = range(arguments.first_seed, arguments.first_seed + draws)
        rows, cost = _measure(name, seeds, arguments.effort)
        print(*rows, cost, sep="\n", flush=True)
        accuracy += rows
        costs.append(cost)
    print()
    peers = "Separate / pooled / boosted"
    print_table(["Case", peers, "Method", "Score", "Over the best peer"], accuracy)
    print_table(["Case", "`auto`'s mean weights", "Median (most) seconds", "Peak GB"], costs)


if __name__ == "__main__":
    main()
