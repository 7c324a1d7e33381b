"""The baseline: FISTA with gradient restart and the step 1/L, the family of MALSAR and RMTL."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import svds

from benchmarks.speed.problems import TOL, Problem
from jointfit.types import Floats

#: The loss's largest second derivative in a score.
_CURVATURE = {"squared": 2.0, "logistic": 0.25, "softmax": 0.5}


@dataclass(frozen=True)
class Timing:
    seconds: float
    converged: bool


def fista(problem: Problem, most_seconds: float) -> Timing:
    """The CPU time to a gap of `TOL`. Neither the gap's checks nor finding L are timed."""
    steps = _iterates(problem, 1 / (_CURVATURE[problem.loss] * _largest_square(problem)))
    seconds, done, gap = 0.0, 0, 1.0
    while gap > TOL and seconds < most_seconds:
        # Checks come more often near the end, so that it overshoots by about 1% at the most.
        run = 1 + done // (100 if gap < 3 * TOL else 20 if gap < 100 * TOL else 5)
        start = time.process_time()
        for _ in range(run):
            W = next(steps)
        seconds, done = seconds + time.process_time() - start, done + run
        gap = problem.certify(W)[1]
    return Timing(seconds, gap <= TOL)


def _iterates(problem: Problem, step: float) -> Iterator[Floats]:
    gradient = _gradient(problem)
    W = ahead = np.zeros((len(problem.rows) * problem.target.shape[1], problem.X.shape[1]))
    t = 1.0
    while True:
        V = gradient(ahead)
        V *= -step
        V += ahead
        W, previous = _prox(V, problem.gamma * step), W
        moved = W - previous
        if np.vdot(ahead, moved) > np.vdot(W, moved):
            t = 1.0
        t, last = (1 + (1 + 4 * t * t) ** 0.5) / 2, t
        moved *= (last - 1) / t
        moved += W
        ahead = moved
        yield W


def _prox(V: Floats, weight: float) -> Floats:
    """Of weight · (trace norm)², by `eigh` on the smaller side."""
    wide = len(V) <= V.shape[1]
    squares, U = np.linalg.eigh(V @ V.T if wide else V.T @ V)
    values = np.sqrt(np.maximum(squares, 1e-300))
    cut = (np.cumsum(values[::-1]) / (np.arange(1, len(values) + 1) + 0.5 / weight)).max()
    shrink = U * np.maximum(1 - cut / values, 0) @ U.T
    return shrink @ V if wide else V @ shrink


def _gradient(problem: Problem) -> Callable[[Floats], Floats]:
    T, d, y = len(problem.rows), problem.X.shape[1], problem.target
    error = {
        "squared": lambda z, y: 2 * (z - y),
        "logistic": lambda z, y: special.expit(z) - y,
        "softmax": lambda z, y: special.softmax(z, axis=-1) - y,
    }[problem.loss]
    if sparse.issparse(problem.X):
        X = problem.X
        columns = X.indices + np.repeat(problem.task * d, np.diff(X.indptr)).astype(X.indices.dtype)
        X = sparse.csr_array((X.data, columns, X.indptr), (len(y), T * d))
        transposed = X.T

        def gradient(W: Floats) -> Floats:
            G = transposed @ error(X @ W.reshape(T, -1, d).mT.reshape(T * d, -1), y)
            return G.reshape(T, d, -1).mT.reshape(-1, d)

        return gradient

    if problem.loss == "squared":
        grams = 2 * np.array([X.T @ X for X in problem.blocks])
        pulls = 2 * np.array([problem.y[rows] @ problem.X[rows] for rows in problem.rows])
        return lambda W: (grams @ W[:, :, None])[:, :, 0] - pulls

    height = np.bincount(problem.task).max()
    X, Y = np.zeros((T, height, d)), np.zeros((T, height, y.shape[1]))
    for t, rows in enumerate(problem.rows):
        X[t, : rows.stop - rows.start], Y[t, : rows.stop - rows.start] = problem.X[rows], y[rows]
    return lambda W: (error(X @ W.reshape(T, -1, d).mT, Y).mT @ X).reshape(-1, d)


def _largest_square(problem: Problem) -> float:
    """The largest squared singular value of any task's rows."""
    if sparse.issparse(problem.X):
        return max(svds(X, 1, return_singular_vectors=False, rng=0)[0] for X in problem.blocks) ** 2
    return max(np.linalg.norm(X, 2) for X in problem.blocks) ** 2
