"""The alternation of Argyriou, Evgeniou and Pontil: W for a fixed D, then D for that W."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from jointfit.penalties.base import SquaredNorm
from jointfit.penalties.norms import Norm, principal_directions
from jointfit.solvers.convex.fixed_metric import Metric
from jointfit.solvers.convex.loss_prox import LossProx
from jointfit.solvers.convex.problem import LinearProblem, Solution
from jointfit.solvers.convex.stopping import Stopping
from jointfit.types import Floats


def alternate(problem: LinearProblem, penalty: SquaredNorm, stopping: Stopping) -> Solution:
    """Minimise loss + γ‖W‖².

    With D's pseudo-inverse, W could never leave the range of its first value. So D is
    (WWᵀ + ε²I)^½ over its trace, and ε falls with the gap. The range still turns by only about ε
    a step, so D is computed from a W that is extrapolated by Nesterov's momentum.
    """
    data, d = problem.data, problem.shape[2]
    W = ahead = np.zeros(problem.shape)
    epsilon, run, improved = 1.0, 0, 0
    best: Solution | None = None
    beta: Floats | float = 0.0
    for iteration in range(1, stopping.max_iter + 1):
        metric, start = _best_D(penalty.norm, ahead, epsilon)
        ridge = LossProx(problem.on(metric.features(data.X, data.X)), start=(start, beta))
        U, beta = ridge.minimise(2 * penalty.gamma), ridge.intercepts
        along, across = metric.weights(U.reshape(-1, U.shape[2]).T)
        W, previous = (along + across).T.reshape(-1, problem.shape[1], d), W

        solution = problem.certify([penalty], [W], penalty.gamma * penalty.norm.value(W) ** 2, beta)
        if best is None or solution.gap < best.gap:
            best, improved = solution, iteration
        stopping.report(best.gap, iteration)
        if not best.gap > stopping.tol or iteration > 2 * improved + 500:
            break
        run = 0 if np.vdot(W - ahead, W - previous) < 0 else run + 1
        ahead = W + run / (run + 3) * (W - previous)
        epsilon = min(epsilon, max(0.9 * epsilon, 2 * best.gap, 1e-12))
    assert best is not None
    return replace(best, iterations=iteration)


def _best_D(norm: Norm, W: Floats, epsilon: float) -> tuple[Metric, Floats]:
    """The smoothed D for W, and W in that metric's coordinates: ΦᵀD⁻¹W."""
    d, flat = W.shape[2], W.reshape(-1, W.shape[2])
    if not W.any():
        return Metric(np.zeros((d, 0)), 1 / d), W
    if norm.rotatable:
        values, vectors = principal_directions(W)
    else:
        values = norm.magnitudes(W)
        vectors = sparse.eye_array(d, format="csr")
    least = epsilon * values.sum() / d
    excess = np.hypot(values, least) - least
    trace = excess.sum() + least * d
    excess, rest = excess / trace, least / trace
    inside = flat @ vectors / (excess + rest)  # D⁻¹W, along the vectors
    start = np.hstack([inside * excess**0.5, inside @ vectors.T * rest**0.5])
    return Metric(vectors * excess**0.5, rest), start.reshape(*W.shape[:2], -1)
