"""The covariance of two rows' scores, and how its parameters are learned.

k = (shared + task_curve·[same task])·m(x, x′) + task_level·[same task] + Σ slopesⱼ xⱼx′ⱼ
    + Σ factorsᵢ·[same level of factor i] + 1

Here m is a Matérn kernel with a length for each coordinate. The parameters maximise the marginal
likelihood (Rasmussen and Williams 2006, eq. 5.9), by Adam steps on small batches of rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from jointfit.solvers.gaussian_process.inputs import Points
from jointfit.types import Array, Floats, Ints

_LEAST_NOISE = 1e-5
#: A batch takes a task's rows in runs of up to this many, so that it shows what they share.
_RUN = 32
#: Adam's rate, which falls to zero over the second half of the steps.
_RATE = 0.25
#: Beyond this distance the kernel is flat. Its products would be subnormal, and ten times as slow.
_FURTHEST = 22.0
#: The deviation of the Gaussian prior on each parameter's logarithm.
_PRIOR_SPREAD = 2.0


def distances(A: Floats, B: Floats, kind: Any = np.float64) -> Array:
    """(..., n, m) between the rows of (..., n, p) and (..., m, p)."""
    # The factor outweighs rounding, so that equal rows are at a distance of exactly zero.
    squares = (-2 * A) @ B.mT
    squares += (1 - 1e-14) * np.vecdot(A, A)[..., None]
    squares += (1 - 1e-14) * np.vecdot(B, B)[..., None, :]
    squares = squares.astype(kind, copy=False)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def matern(A: Floats, B: Floats, smoothness: float, kind: Any = np.float64) -> Array:
    """(1 + smoothness·r)·exp(−r) at the distances r: of order ½ at 0, and of order 3/2 at 1."""
    r = distances(A, B, kind)
    np.minimum(r, _FURTHEST, out=r)
    values = smoothness * r
    values += 1
    values *= np.exp(np.negative(r, out=r), out=r)
    return values


@dataclass(frozen=True)
class Kernel:
    """All but `smoothness` and `scales` are variances, for labels whose own variance is 1.

    Attributes:
        noise: of a row of weight 1.
        scales: (p,) multiply the coordinates before `matern` takes them: the inverse lengths.
        slopes, factors: (p,), and one for each category of many levels.
    """

    smoothness: float
    noise: float
    shared: float
    task_curve: float
    task_level: float
    scales: Floats
    slopes: Floats
    factors: Floats

    @classmethod
    def of(cls, logs: Floats, p: int) -> Self:
        """From the log-odds of the smoothness and the other fields' logarithms, in order."""
        values = np.exp(logs)
        odds, noise, shared, task_curve, task_level = values[:5].tolist()
        vectors = np.split(values[5:], [p, 2 * p])
        return cls(
            odds / (1 + odds), noise + _LEAST_NOISE, shared, task_curve, task_level, *vectors
        )


def learn_kernel(
    points: Points, task: Ints, labels: Floats, weights: Floats, steps: int, batch: int, seed: int
) -> Kernel:
    """`labels` are (n, outputs), centred and of unit variance. `weights` have a mean of 1."""
    (n, p), n_factors = points.plain.shape, points.levels.shape[1]
    scales = [max(p, 1) ** -0.5] * p
    slopes = 0.1 / np.maximum(p * np.mean(points.plain**2, axis=0), p)
    # It starts rough: on real tables that does better, and smooth labels soon move it.
    start = np.log([0.03, 0.3, 0.5, 0.05, 0.1, *scales, *slopes, *[0.05] * n_factors])
    logs, mean, square = start.copy(), np.zeros(len(start)), np.zeros(len(start))
    batches = _batches(task, batch, np.random.default_rng(seed))
    for step, rows in zip(range(1, steps + 1), batches, strict=False):
        given = points.take(rows), task[rows], labels[rows], weights[rows]
        gradient = evidence_gradient(Kernel.of(logs, p), *given) / len(rows)
        gradient += (logs - start) / (n * _PRIOR_SPREAD**2)
        mean += 0.3 * (gradient - mean)
        square += 0.05 * (gradient**2 - square)
        direction = mean / (1 - 0.7**step) / (np.sqrt(square / (1 - 0.95**step)) + 1e-6)
        logs -= _RATE * min(2 * (1 - (step - 1) / steps), 1) * direction
    return Kernel.of(logs, p)


def evidence_gradient(
    kernel: Kernel, points: Points, task: Ints, labels: Floats, weights: Floats
) -> Floats:
    """Of minus the log marginal likelihood, by the numbers that `Kernel.of` takes.

    Only the factorisation needs double precision.
    """
    U, V = points.compressed * kernel.scales, points.plain * np.sqrt(kernel.slopes)
    s, r = kernel.smoothness, np.minimum(distances(U, U, np.float32), _FURTHEST)
    same_task = (task[:, None] == task).astype(np.float32)
    same_levels = [(level[:, None] == level) & (level >= 0) for level in points.levels.T]
    decay, amplitude = np.exp(-r), kernel.shared + kernel.task_curve * same_task
    m = (1 + s * r) * decay
    bounded = amplitude * m + (kernel.task_level * same_task + 1)
    for variance, same in zip(kernel.factors.astype(np.float32), same_levels, strict=True):
        bounded += variance * same
    K = V @ V.T.copy()  # On the same array NumPy would take a slower, symmetric routine.
    K += bounded
    # This keeps K positive definite, also beside a wild value in the linear part.
    rounding = 1e-6 * len(K) ** 0.5 * bounded.diagonal() + 1e-10 * K.diagonal()
    K.flat[:: len(K) + 1] += kernel.noise / weights + rounding

    factor = lapack.dpotrf(K.T, lower=True, overwrite_a=True)[0]
    whiten = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    alpha, whiten32 = (whiten.T @ (whiten @ labels)).astype(np.float32), whiten.astype(np.float32)
    # The derivative by any parameter is half the sum of G times the derivative of K.
    G = (labels.shape[1] * whiten32.T) @ whiten32 - np.dot(alpha, alpha.T.copy())
    m *= G
    decay *= amplitude * G
    by_scalars = [
        s * (1 - s) * np.vdot(decay, r),
        (kernel.noise - _LEAST_NOISE) * G.diagonal() @ (1 / weights),
        kernel.shared * m.sum(),
        kernel.task_curve * np.vdot(m, same_task),
        kernel.task_level * np.vdot(G, same_task),
    ]
    pull = (decay * (s + (1 - s) / np.maximum(r, 1e-6)) * (r > 0)).astype(np.float64)
    by_scales = 2 * ((pull @ U * U).sum(axis=0) - pull.sum(axis=0) @ U**2)
    by_slopes = labels.shape[1] * ((whiten @ V) ** 2).sum(axis=0) - ((alpha.T @ V) ** 2).sum(axis=0)
    by_factors = kernel.factors * [np.vdot(G, same) for same in same_levels]
    return np.concatenate([by_scalars, by_scales, by_slopes, by_factors]) / 2


def _batches(task: Ints, size: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Endless batches of rows, in which a small task stays whole. `task` is ascending."""
    n = len(task)
    run = np.cumsum((np.arange(n) - np.searchsorted(task, task)) % _RUN == 0)
    while True:
        within_tasks = np.lexsort((rng.random(n), task))
        order = within_tasks[np.argsort(rng.random(run[-1] + 1)[run], kind="stable")]
        for start in range(0, max(n - size, 0) + 1, size):
            yield order[start : start + size]
