"""Whole fits beside FISTA, CVXPY, scikit-learn and skglm."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.linear_model import MultiTaskLasso

from benchmarks.speed.fista import fista
from benchmarks.speed.measure import Ours, Row, least_time, time_fit
from benchmarks.speed.problems import TOL, Problem
from jointfit.types import Floats

#: FISTA is stopped once it has run for this long, and for this many of our fits.
_PATIENCE_SECONDS, _PATIENCE_FITS = 30, 12


def beside_fista(work: str, make: Callable[[], Problem]) -> Iterator[Row]:
    problem = make()
    if problem.gamma is None:
        problem = replace(problem, gamma=problem.fit().params_["gamma"])
    ours = time_fit(problem)
    runs = [fista(problem, max(_PATIENCE_SECONDS, _PATIENCE_FITS * ours.seconds))]
    if runs[0].seconds < 3:
        runs.append(fista(problem, _PATIENCE_SECONDS))
    ratio = min(run.seconds for run in runs) / ours.seconds
    measured = f"{'' if runs[0].converged else 'over '}{ratio:.1f}× FISTA"
    yield ours.row(f"{work}, γ = {problem.gamma:g}", measured)


def beside_cvxpy(work: str, make: Callable[[], Problem]) -> Iterator[Row]:
    """SCS at the loosest of its tolerances that comes within `TOL` of our objective."""
    problem = make()
    ours = time_fit(problem)
    import cvxpy as cp  # after our peak memory is read

    def solve(eps: float) -> Floats:
        W = cp.Variable((problem.X.shape[1], len(problem.rows)))
        # Each task's rows are first reduced to a triangle, which spares SCS most of its work.
        factors = [np.linalg.qr(X) for X in problem.blocks]
        errors = [
            R @ W[:, t] - Q.T @ problem.y[rows]
            for t, ((Q, R), rows) in enumerate(zip(factors, problem.rows, strict=True))
        ]
        objective = cp.sum_squares(cp.hstack(errors)) + problem.gamma * cp.square(cp.normNuc(W))
        cp.Problem(cp.Minimize(objective)).solve(solver="SCS", eps=eps)
        return W.value.T

    seconds = _time_to(problem, ours.objective * (1 + TOL), solve, np.logspace(-3, -8, 6))
    yield _ratio_row(ours, f"{work}, γ = {problem.gamma:g}", seconds, "CVXPY with SCS")


def beside_lassos(
    work: str, make: Callable[[], tuple[Floats, Floats]], gammas: Sequence[float]
) -> Iterator[Row]:
    """The peers' penalty α‖W‖ has our solution where α = γ‖W‖ ÷ rows."""
    X, Y = make()
    task = np.repeat(np.arange(Y.shape[1]), len(Y))
    problems = [Problem(X, Y.T.ravel(), task, gamma, penalty="l21") for gamma in gammas]
    timed = [time_fit(problem) for problem in problems]
    import skglm  # after our peak memory is read

    by_column = np.asfortranarray(X)  # as both peers want it

    def solve(kind: type, alpha: float, tol: float) -> Floats:
        return kind(alpha, fit_intercept=False, tol=tol).fit(by_column, Y).coef_

    for problem, ours in zip(problems, timed, strict=True):
        lengths = problem.magnitudes(problem.fit(tol=1e-9).coef_)
        alpha = problem.gamma * lengths.sum() / len(Y)
        case = f"{work}, γ = {problem.gamma:g} ({np.count_nonzero(lengths)} kept)"
        solve(skglm.MultiTaskLasso, alpha, 1e-3)  # compiles it
        for name, kind in (("scikit-learn", MultiTaskLasso), ("skglm", skglm.MultiTaskLasso)):
            peer, tols = partial(solve, kind, alpha), np.logspace(0, -12, 25)
            equal = _time_to(problem, ours.objective, peer, tols)
            close = _time_to(problem, ours.objective * (1 + TOL), peer, tols)
            aside = f"{name}; {close / ours.seconds:.1f}× if it may end 10⁻⁶ higher"
            yield _ratio_row(ours, case, equal, aside)


def _time_to(
    problem: Problem, objective: float, solve: Callable[[float], Floats], tols: Floats
) -> float:
    """A peer's time at the first of `tols` that gives this objective, or a gap of `TOL`."""
    for tol in tols:
        with warnings.catch_warnings(action="ignore"):
            seconds, W = least_time(partial(solve, tol), budget=0)
            reached, gap = problem.certify(W)
            if reached <= objective or gap <= TOL:
                return min(seconds, least_time(partial(solve, tol), budget=0.5)[0])
    raise RuntimeError("The peer did not reach the objective.")


def _ratio_row(ours: Ours, work: str, seconds: float, peer: str) -> Row:
    ratio = seconds / ours.seconds
    return ours.row(work, f"{ratio:.1f}× {peer}")
