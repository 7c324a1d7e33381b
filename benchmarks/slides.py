"""The two experiments of Argyriou, Evgeniou and Pontil's slides on multi-task feature learning.

python -m benchmarks.slides [--tiny]
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from benchmarks.data import DATA, OUT, Draw, split, table
from benchmarks.library import dataset_of, train
from benchmarks.results import print_table
from jointfit.model.model import Model
from jointfit.types import Floats

_RELEVANT = np.array([1, 0.25, 0.1, 0.05, 0.01])


class Sizes(NamedTuple):
    tasks: tuple[int, ...] = (10, 25, 100, 200)
    widths: tuple[int, ...] = (5, 10, 15, 25)
    persons: tuple[int, ...] = (5, 10, 19, 38, 95, 190)
    draws: int = 5


def toy(tasks: int, width: int, seed: int) -> tuple[Draw, Floats]:
    """Five rows a task, uniform on the unit cube, and the D that generated the weights.

    The slides give neither the five variances nor the noise; ours are `_RELEVANT` and 0.1.
    """
    rng = np.random.default_rng(seed)
    spread = np.sqrt(np.pad(_RELEVANT, (0, width - len(_RELEVANT))))
    fitted, held = {}, {}
    for t in range(tasks):
        X = rng.random((25, width))
        y = X @ (spread * rng.normal(size=width)) + 0.1 * rng.normal(size=25)
        fitted[str(t)], held[str(t)] = (X[:5], y[:5]), (X[5:], y[5:])
    return Draw(fitted, held, "regression"), np.diag(spread / spread.sum())


def test_error(model: Model, draw: Draw) -> float:
    return model.evaluate(dataset_of(draw, draw.test)).overall["rmse"]


def learned_D(model: Model) -> Floats:
    root = model.transform(np.eye(model.schema.input_width(0)), model.info.tasks[0])
    return root @ root.T


def toy_experiment(axes: list[plt.Axes], sizes: Sizes) -> None:
    errors, distances = np.zeros((2, len(sizes.tasks), len(sizes.widths), sizes.draws))
    alone = np.zeros(errors.shape[1:])
    for i, j, seed in np.ndindex(errors.shape):
        draw, D = toy(sizes.tasks[i], sizes.widths[j], seed)
        settings = {"preprocess": "none", "report": False}
        model = train(draw, method="mtfl", params={"fit_intercept": False}, **settings)
        errors[i, j, seed] = test_error(model, draw)
        distances[i, j, seed] = np.linalg.norm(learned_D(model) - D)
        if sizes.tasks[i] == sizes.tasks[-1]:
            alone[j, seed] = test_error(train(draw, method="independent", **settings), draw)
    errors, distances = errors.mean(axis=2), distances.mean(axis=2)
    axes[0].plot(sizes.widths, alone.mean(axis=1), "k--", label="each task alone")
    for tasks, error, distance in zip(sizes.tasks, errors, distances, strict=True):
        axes[0].plot(sizes.widths, error, "o-", label=f"{tasks} tasks")
        axes[1].plot(sizes.widths, distance, "o-")
    axes[0].set(title="Toy data: test RMSE", xlabel="features, 5 of them relevant")
    axes[1].set(
        title="Toy data: ‖learned D − true D‖", ylim=(0, 1), xlabel="features, 5 of them relevant"
    )
    axes[1].legend(*axes[0].get_legend_handles_labels(), frameon=False, ncols=3, loc="upper left")
    rows = [
        [name, *(f"{v:.3f}" for v in values)]
        for name, values in (
            ("Test RMSE", errors[:, -1]),
            ("‖learned D − true D‖", distances[:, -1]),
        )
    ]
    print_table(
        [f"Toy data, {sizes.widths[-1]} features", *(f"{t} tasks" for t in sizes.tasks)], rows
    )


def survey_experiment(axes: list[plt.Axes], sizes: Sizes) -> None:
    # Eight of the 16 profiles, drawn for each person. The same eight for all would span only
    # eight of the 13 attributes' directions, and no method could tell the attributes apart.
    rng = np.random.default_rng(0)
    draw = split(table("survey"), lambda *_: (rng.permutation(16)[:8], slice(16, 20)), "regression")
    errors = []
    for persons in sizes.persons:
        # Everyone is fitted once, in a group of this size, so all sizes share their test rows.
        squares = []
        for group in np.array_split(rng.permutation(list(draw.train)), len(draw.train) // persons):
            part = replace(
                draw, **{k: {n: getattr(draw, k)[n] for n in group} for k in ("train", "test")}
            )
            model = train(part, method="mtfl", preprocess="none", report=False)
            squares += [test_error(model, part) ** 2] * len(group)
        errors.append(np.sqrt(np.mean(squares)))
    axes[0].plot(sizes.persons, errors, "o-")
    axes[0].set(title="Survey: test RMSE", xlabel="persons fitted together", xscale="log")

    values, vectors = np.linalg.eigh(learned_D(model))
    names = pd.read_csv(DATA / "survey" / "survey.csv", nrows=0).columns[2:]
    first = pd.Series(vectors[:, -1], names)
    first *= -np.sign(first["price"])
    axes[1].bar(range(1, len(values) + 1), values[::-1])
    axes[1].set(title="Survey: eigenvalues of D")
    axes[2].barh(names, first)
    axes[2].set(title="Survey: the first shared feature")
    heaviest = [*first.nlargest(3).index, "price"]
    found = {
        f"Test RMSE, {sizes.persons[0]} and {sizes.persons[-1]} persons together": (
            f"{errors[0]:.2f}, {errors[-1]:.2f}"
        ),
        "D's two largest eigenvalues": f"{values[-1]:.2f}, {values[-2]:.2f}",
        "The first feature's three largest weights, and price": ", ".join(
            f"{name} {first[name]:+.2f}" for name in heaviest
        ),
    }
    print_table(["Survey", "Found"], found.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="one point of each figure")
    sizes = Sizes((10,), (5,), (190,), 1) if parser.parse_args().tiny else Sizes()
    figure, axes = plt.subplot_mosaic("aaabbb;ccddee", figsize=(11, 7), layout="constrained")
    toy_experiment([axes[k] for k in "ab"], sizes)
    survey_experiment([axes[k] for k in "cde"], sizes)
    OUT.mkdir(exist_ok=True)
    figure.savefig(OUT / "slides.png", dpi=80)


if __name__ == "__main__":
    main()
