"""Tables 2, 3 and 4: ours, with the published numbers in brackets."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from benchmarks.paper import published
from benchmarks.paper.runs import HETEROGENEOUS, MIXED, SENTIMENT, SPAM, Protocol, accuracies
from benchmarks.results import print_table

TABLES = {
    "Table 2": (Protocol(SPAM, 150, 150), published.TABLE_2),
    "Table 3": (Protocol(MIXED, 20, 600), published.TABLE_3),
    "Table 4": (Protocol(SENTIMENT, 150, 150), published.TABLE_4),
}
TINY = {"Table 4": (Protocol(SENTIMENT, 10, 30), published.TABLE_4)}


def show(seeds: range, tables: Mapping[str, tuple[Protocol, Mapping]] = TABLES) -> None:
    for title, (protocol, theirs) in tables.items():
        print(
            f"{title}. {protocol.problem}: {protocol.labelled} labelled and {protocol.unlabelled} "
            f"unlabelled rows a task, {len(seeds)} draw(s). Ours (the paper's).\n"
        )
        ours = {method: _mean_over_draws(protocol, method, seeds) for method in HETEROGENEOUS}
        rows = _rows(ours, theirs, same_tasks=protocol.problem != MIXED)
        print_table(["Task", *(f"`{method}`" for method in HETEROGENEOUS)], rows)
        print("Ours:", _ranking({method: own["mean"] for method, own in ours.items()}))
        print("The paper's:", _ranking({method: row[-1] for method, row in theirs.items()}), "\n")


def _mean_over_draws(protocol: Protocol, method: str, seeds: range) -> dict[str, float]:
    draws = [accuracies(protocol, method, seed) for seed in seeds]
    tasks = {name: float(np.mean([draw[name] for draw in draws])) for name in draws[0]}
    return tasks | {"mean": float(np.mean(list(tasks.values())))}


def _rows(
    ours: Mapping[str, Mapping[str, float]], theirs: Mapping[str, Sequence[float]], same_tasks: bool
) -> Iterator[list[str]]:
    """The paper only numbers its tasks, so they are paired with ours in the order of the files."""
    for t, name in enumerate(ours["mtnmf"]):
        place = -1 if name == "mean" else t if same_tasks else None
        yield [name] + [
            f"{ours[m][name]:.1f}" + ("" if place is None else f" ({theirs[m][place]})")
            for m in HETEROGENEOUS
        ]


def _ranking(means: Mapping[str, float]) -> str:
    return " > ".join(sorted(means, key=lambda method: -means[method]))
