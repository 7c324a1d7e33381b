"""Dividing tasks into groups so that the sum of the groups' squared trace norms is small."""

from collections.abc import Callable, Iterator

import numpy as np

from jointfit.penalties.norms import TraceNorm, principal_directions
from jointfit.types import Floats, Ints

#: Quadrature nodes, in units of W's Frobenius norm, evenly spaced in their logarithm.
_NODES = np.geomspace(1e-6, 1e5, 40)
_STARTS = 4
#: Groupings tried for each start, while the weights stay fixed.
_POLISH = 40


def first_groups(W: Floats, n_groups: int) -> Ints:
    """Each task's group, for weights (tasks, slots, features) that were fitted as one group."""
    if n_groups == 1 or not W.any():
        return np.arange(len(W)) % n_groups
    W = W @ principal_directions(W)[1]

    def cost(group: Ints) -> float:
        return sum(TraceNorm().value(W[group == g]) ** 2 for g in range(n_groups))

    starts = np.argsort(-np.linalg.norm(W, axis=(1, 2)), kind="stable")[:_STARTS]
    return min((_polished(W, _seeded(W, t, n_groups), cost) for t in starts), key=cost)


def moves(W: Floats, group: Ints, singles: int) -> Iterator[Ints]:
    """Groupings to try next, the most promising first. None leaves a group empty.

    First all the tasks that would gain at these weights move, then ever fewer of them, and last
    `singles` tasks one at a time, whether or not they would gain before a refit.
    """
    if not (W.any() and group.any()):
        return
    change = _changes(W @ principal_directions(W)[1], group)
    target, least = change.argmin(axis=1), change.min(axis=1)
    order = np.argsort(least, kind="stable")
    gaining = int((least < 0).sum())
    batches = [order[: gaining >> k] for k in range(gaining.bit_length() - 1)]
    for tasks in (*batches, *order[:singles, None]):
        moved = group.copy()
        moved[tasks] = target[tasks]
        if np.bincount(moved, minlength=group.max() + 1).all():
            yield moved


def _polished(W: Floats, group: Ints, cost: Callable[[Ints], float]) -> Ints:
    least, trials = cost(group), moves(W, group, singles=1)
    for _ in range(_POLISH):
        if (moved := next(trials, None)) is None:
            break
        if (value := cost(moved)) < least:
            group, least, trials = moved, value, moves(W, moved, singles=1)
    return group


def _seeded(W: Floats, first: int, n_groups: int) -> Ints:
    """Seeds that point in different directions, and each task with the seed most like it."""
    unit = W / np.maximum(np.linalg.norm(W, axis=(1, 2), keepdims=True), 1e-300)
    seeds, likeness = [first], []
    while True:
        likeness.append(np.linalg.norm(unit @ unit[seeds[-1]].T, axis=(1, 2)))
        likeness[-1][seeds[-1]] = np.inf
        if len(seeds) == n_groups:
            return np.argmax(likeness, axis=0)
        seeds.append(int(np.max(likeness, axis=0).argmin()))


def _changes(W: Floats, group: Ints) -> Floats:
    """(tasks, groups) what moving one task would add to the sum of squared norms, at fixed W.

    Adding the column w to a group whose WWᵀ is M adds ∫ log(1 + wᵀ(M + s²I)⁻¹w) ds ÷ π to its
    norm, over s > 0; removing it flips the inner sign. So one `eigh` a group serves all tasks.
    A task's several columns are treated as if each moved alone.
    """
    W = W / np.linalg.norm(W)
    widths = _NODES * np.log(_NODES[1] / _NODES[0]) / np.pi
    change = np.empty((len(W), group.max() + 1))
    for g in range(change.shape[1]):
        members = W[group == g].reshape(-1, W.shape[2])
        squares, U = np.linalg.eigh(members.T @ members)
        squares = np.maximum(squares, 0)
        forms = np.square(W @ U) @ (1 / (squares[:, None] + _NODES**2))
        forms[group == g] *= -1
        added = (np.log1p(np.maximum(forms, 1e-15 - 1)) @ widths).sum(axis=1)
        change[:, g] = added * (2 * np.sqrt(squares).sum() + added)
    own = np.arange(len(W)), group
    change += change[own][:, None]
    change[own] = np.inf
    return change
