"""Building the methods' default grids, scaled to the data."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.methods.base import P
from jointfit.solvers.matrices import n_stored, scaled_rows, squared_norm
from jointfit.validation import LARGEST_PARAMETER, SMALLEST_PARAMETER

#: What a task costs a candidate before any arithmetic, and a whole grid may cost, in stored values.
_TASK_OVERHEAD, _BUDGET = 5_000, 25_000_000


def row_spread(tasks: Tasks) -> float:
    """The mean of a row's weight × squared distance from its task's mean: every penalty's scale."""
    total = whole = 0.0
    for t in range(len(tasks)):
        X = tasks.matrix(t)
        root = (
            np.ones(X.shape[0]) if tasks.weights is None else np.sqrt(tasks.weights[tasks.rows(t)])
        )
        X = scaled_rows(X, root)
        whole += squared_norm(X)
        total += squared_norm(X.T @ root) / (root @ root or 1)
    spread = whole - total if whole - total > 1e-12 * whole else whole
    return spread / len(tasks.y) if spread else 1.0


def narrowest_width(tasks: Tasks) -> int:
    return int(min(X.shape[1] for X in tasks.blocks))


def check_components(n_components: int | None, narrowest: int) -> None:
    if (n_components or 0) > narrowest:
        raise InputError(
            f"`n_components` is {n_components}, but the narrowest task has only {narrowest} "
            "features. Lower it, or leave it out to have it searched."
        )


def sizes_between(fewest: int, most: int) -> list[int]:
    """Three numbers of components, or one where there is no room: a grid needs a middle."""
    fewest = min(fewest, most // 2)
    return [fewest, round((fewest * most) ** 0.5), most] if most > 2 else [most]


def rounded(value: float, digits: int = 3) -> float:
    """To so many significant digits, since people read a grid's values and submit them again."""
    within_range = value and min(max(value, SMALLEST_PARAMETER), LARGEST_PARAMETER)
    return float(f"{within_range:.{digits}g}")


def multiples(scale: float, factors: Sequence[float]) -> list[float]:
    return [rounded(scale * factor, 2) for factor in factors]


def affordable(
    grid: Mapping[str, Sequence[float]], dispensable: Sequence[str], tasks: Tasks, effort: float
) -> dict[str, Sequence[float]]:
    """`grid`, with one after another of `dispensable` at its middle value until a search is quick.

    `effort` is what a candidate costs for each stored value, relative to a ridge regression.
    """
    widths = sum(X.shape[1] for X in tasks.blocks) * (len(tasks) if tasks.shared else 1)
    size = sum(map(n_stored, tasks.blocks)) + widths + _TASK_OVERHEAD * len(tasks)
    thinned = dict(grid)
    for name in dispensable:
        if effort * size * prod(map(len, thinned.values())) > _BUDGET:
            thinned[name] = [grid[name][len(grid[name]) // 2]]
    return thinned


def filled_in(params: P, grid: Mapping[str, Sequence[float]]) -> list[P]:
    """`params` with each combination of the grid's values for those that it leaves out."""
    absent = {name: values for name, values in grid.items() if getattr(params, name) is None}
    return [
        params.model_copy(update=dict(zip(absent, values, strict=True)))
        for values in product(*absent.values())
    ]
