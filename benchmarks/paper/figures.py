"""Figures 3 and 4: accuracy against the number of labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.paper import runs
from benchmarks.results import print_table
from jointfit.types import Floats

#: Each figure's problems and methods, and its unlabelled rows for each labelled one.
FIGURES = {
    3: ((runs.MIXED, runs.SPAM, runs.SENTIMENT), runs.HETEROGENEOUS, 1),
    4: (tuple(runs.UNIFIED), (*runs.HOMOGENEOUS, "mtnmf"), 0),
}
#: Each method's colour and marker, told apart without colour too.
_STYLES = {
    "mtnmf": ("#000000", "o"),
    "tsvm": ("#0072b2", "s"),
    "nmf": ("#009e73", "v"),
    "mtda": ("#d55e00", "^"),
    "gmtl": ("#56b4e9", "D"),
    "rmtfl": ("#cc79a7", "<"),
    "dirty": ("#e69f00", ">"),
    "rmtl": ("#8c564b", "x"),
}

#: For each problem and method, (numbers of labels, draws) mean accuracies over the tasks.
Curves = Mapping[str, Mapping[str, Floats]]


def show(seeds: range, labels: Sequence[int], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, (problems, methods, unlabelled) in FIGURES.items():
        curves = {
            problem: {m: _curve(problem, m, labels, unlabelled, seeds) for m in methods}
            for problem in problems
        }
        path = folder / f"paper-figure-{number}.png"
        _plot(curves, labels).savefig(path, dpi=80)
        print(f"Figure {number}, {len(seeds)} draw(s): {path}\n")
        print_table(
            ["Problem", "Labels", *(f"`{method}`" for method in methods)],
            (
                [problem, n, *(f"{curve[i].mean():.1f}" for curve in own.values())]
                for problem, own in curves.items()
                for i, n in enumerate(labels)
            ),
        )


def _curve(
    problem: str, method: str, labels: Sequence[int], unlabelled: int, seeds: range
) -> Floats:
    protocols = [runs.Protocol(problem, n, n * unlabelled) for n in labels]
    scores = [[list(runs.accuracies(p, method, s).values()) for s in seeds] for p in protocols]
    return np.mean(scores, axis=2)


def _plot(curves: Curves, labels: Sequence[int]) -> Figure:
    """One panel a problem. A bar is the standard deviation over the draws."""
    figure = Figure((3.8 * len(curves), 3.5), layout="constrained")
    panels = figure.subplots(1, len(curves))
    for panel, (problem, own) in zip(panels, curves.items(), strict=True):
        for method, curve in own.items():
            colour, marker = _STYLES[method]
            spread = curve.std(axis=1, ddof=1) if curve.shape[1] > 1 else None
            panel.errorbar(
                labels, curve.mean(axis=1), spread, color=colour, marker=marker, label=method
            )
        panel.set(title=problem, xlabel="Labelled rows a task", xticks=labels)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel("Test accuracy, %")
    panels[-1].legend(frameon=False, loc="lower right")
    return figure
