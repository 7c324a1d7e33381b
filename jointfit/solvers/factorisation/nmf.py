"""Multi-task orthogonal NMF, by equations 4–7 of Jin et al. 2015.

With Uₜ the class shares of task t's rows, zero where unlabelled, and Gₜ = XₜᵀUₜ, it minimises

    Σₜ ‖Gₜ − WₜH‖² + αₜ‖Xₜ − VₜWₜᵀ‖²    over nonnegative factors with WₜᵀWₜ ≈ I,

where a task's first term leaves out the classes that it lacks. With no classes at all this is
equation 3, each task by itself. A row's weight multiplies its part of Gₜ and of the second term.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointfit.solvers.matrices import n_stored, scaled_rows, squared_norm
from jointfit.solvers.task_threads import task_threads
from jointfit.types import Floats, Matrix, Progress, no_progress

#: Steps that are enough to rank candidates.
SCREENING_STEPS = 40
#: Added to each denominator, so that 0/0 is 0.
_TINY = 1e-200
#: Entries decay geometrically, and would end as denormal numbers, which are slow.
_FLOOR = 1e-40
_CHECK_EVERY = 5
#: Early steps are small while a class's components are still alike, which is not convergence.
_FEWEST_STEPS = 30
#: What a column starts with from the rows of other classes, beside 1 from those of its own.
_OTHER_CLASSES = 0.05


@dataclass(frozen=True)
class TaskRows:
    """What one task brings: X (n, d), the class shares U (n, classes), its α and row weights."""

    X: Matrix
    U: Floats
    alpha: float = 1.0
    weights: Floats | None = None


class _Factors:
    """One task's W (d, k) and V (n, k), with the products of them that the updates share."""

    def __init__(self, rows: TaskRows, H: Floats, seed: int) -> None:
        # By column, both products run through the (d, k) side in order.
        self.X = rows.X.tocsc() if sparse.issparse(rows.X) else rows.X
        self.Xt, self.U, self.alpha = self.X.T, rows.U, rows.alpha
        self.has_class = self.U.any(axis=0)
        self.weights = np.ones(len(self.U)) if rows.weights is None else rows.weights
        self.weighted_U = scaled_rows(self.U, self.weights)
        self.W = _starting_W(self.Xt, self.weighted_U, self.weights, H, seed)
        self._project()
        self.V = self.Z / (self.WtW.sum(axis=0) + _TINY)

    def _project(self) -> None:
        self.Z: Floats = self.X @ self.W
        self.WtW, self.WtG = self.W.T @ self.W, self.Z.T @ self.weighted_U

    def step(self, H: Floats, measure: bool) -> float:
        """Equations 5 and 7. With `measure`, returns the relative change in W."""
        # Equation 5's numerator is N = XᵀM, so WᵀN = ZᵀM: a sum over rows, not features.
        # The update is the same for any multiple of N.
        M = self.U @ (H.T / self.alpha)
        M += self.V
        M = scaled_rows(M, self.weights)
        updated = self.Xt @ M
        denominator = self.W @ (self.Z.T @ M)
        denominator += _TINY
        updated /= denominator
        np.sqrt(updated, out=updated)
        change = 0.0
        if measure:
            updated *= self.W
            np.maximum(updated, _FLOOR, out=updated)
            change = _relative_change(self.W, updated)
            self.W[:] = updated
        else:
            self.W *= updated
        self._project()
        denominator = self.V @ self.WtW
        denominator += _TINY
        self.V *= np.divide(self.Z, denominator, out=denominator)
        return change

    def objective(self, H: Floats) -> float:
        """This task's part of equation 4, from k × k products."""
        own = H[:, self.has_class]
        classes = squared_norm(self.Xt @ self.weighted_U) - 2 * np.vdot(self.WtG, H)
        classes += np.vdot(own, self.WtW @ own)
        X, V, Z = (scaled_rows(each, np.sqrt(self.weights)) for each in (self.X, self.V, self.Z))
        rows = squared_norm(X) - 2 * np.vdot(V, Z) + np.vdot(V.T @ V, self.WtW)
        return float(classes + self.alpha * rows)


@dataclass(frozen=True)
class Factorisation:
    """H (k, classes), each task's W (dₜ, k), V and Z = XW (nₜ, k), and how the updates ended."""

    H: Floats
    W: list[Floats]
    V: list[Floats]
    Z: list[Floats]
    objective: float
    orthogonality: float
    iterations: int
    converged: bool


def factorise(
    rows: Sequence[TaskRows],
    k: int,
    *,
    tol: float,
    max_iter: int,
    seed: int = 0,
    held_H: Floats | None = None,
    progress: Progress = no_progress,
) -> Factorisation:
    """Update the factors until none changes by more than `tol` of its norm in a step.

    The objective cannot be the test: it rises while the columns of W grow orthogonal.
    """
    H = _starting_H(k, rows[0].U.shape[1]) if held_H is None else held_H
    iteration, converged, measure = 0, False, False

    def step(t: int) -> float:
        return tasks[t].step(H, measure)

    with task_threads([2 * k * (n_stored(r.X) + k * r.X.shape[1]) for r in rows]) as each_task:
        tasks: list[_Factors] = each_task(lambda t: _Factors(rows[t], H, seed))
        has_class = np.array([task.has_class for task in tasks], dtype=np.float64)
        if held_H is None:
            H = _best_multiple(tasks, H)
        while iteration < max_iter and not converged:
            iteration += 1
            measure = iteration % _CHECK_EVERY == 0 or iteration == max_iter
            changes = each_task(step)
            before, H = H, _updated_H(tasks, has_class, H) if held_H is None else H
            if measure:
                change = max(*changes, _relative_change(before, H))
                converged = change <= tol and iteration >= _FEWEST_STEPS
                progress(iteration / max_iter)
        objective = sum(each_task(lambda t: tasks[t].objective(H)))
        orthogonality = max(np.linalg.norm(task.WtW - np.eye(k)) for task in tasks)
    W, V, Z = ([getattr(task, name) for task in tasks] for name in "WVZ")
    return Factorisation(H, W, V, Z, objective, float(orthogonality), iteration, converged)


def _starting_H(k: int, n_classes: int) -> Floats:
    """(k, classes), which deals the components out among the classes."""
    if not n_classes:
        return np.empty((k, 0))
    turn = min(k, n_classes)
    return np.where(np.arange(k)[:, None] % turn == np.arange(n_classes) % turn, 1, _OTHER_CLASSES)


def _starting_W(Xt: Matrix, U: Floats, row_weights: Floats, H: Floats, seed: int) -> Floats:
    """(d, k) unit columns, each near the mean row of the classes that its row of H stands for.

    A component then means the same class in every task from the first step. The noise that sets
    a class's components apart belongs to the features, so the order of rows and tasks is nothing
    to it.
    """
    class_means = U / np.maximum(U.sum(axis=0), _TINY)
    mean = row_weights / (row_weights.sum() or 1)
    weights = H / (H.max(axis=1, keepdims=True, initial=0) + _TINY)
    W = Xt @ (class_means @ weights.T + _OTHER_CLASSES * mean[:, None])
    W *= np.random.default_rng(seed).uniform(0.5, 1.5, W.shape)
    return W / (np.linalg.norm(W, axis=0) + _TINY)


def _best_multiple(tasks: Sequence[_Factors], H: Floats) -> Floats:
    """The multiple of H that fits the tasks' G best."""
    fitted = sum(np.vdot(H * task.has_class, task.WtW @ H) for task in tasks)
    return H * (sum(np.vdot(task.WtG, H) for task in tasks) / (fitted + _TINY))


def _updated_H(tasks: Sequence[_Factors], has_class: Floats, H: Floats) -> Floats:
    """Equation 6, in which a class sums over the tasks that have it."""
    numerator = np.sum([task.WtG for task in tasks], axis=0)
    denominator = np.einsum("tkc,tc->kc", np.array([task.WtW for task in tasks]) @ H, has_class)
    return H * (numerator / (denominator + _TINY))


def _relative_change(before: Floats, after: Floats) -> float:
    return float(np.sqrt(squared_norm(after - before) / (squared_norm(before) + _TINY)))
