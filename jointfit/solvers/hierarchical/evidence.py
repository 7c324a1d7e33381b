"""Learn a hierarchical model's variances by maximising the marginal likelihood.

Task t scores its rows as Uw + Zₜvₜ. The common weights w have one variance for each group of
columns, and vₜ ~ N(0, S), where Zₜ's first column is the intercept. Each round is EM's E-step
followed by MacKay's fixed-point form of the M-step. It has EM's fixed points, and gets there in
tens of rounds where EM needs thousands if tasks are tiny. Classes are taken one against the
rest, by expectation propagation (Minka 2001): Laplace's approximation would shrink S to nothing
for tasks of a few rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from jointfit.losses import Loss
from jointfit.types import Array, Floats, Ints

#: A richer S is pulled towards the simpler one before it, as if by so many known tasks: these
#: for the variances, and one more for each feature for the covariances.
PRIOR_TASKS = 4.0
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_DAMPING = 0.7
#: How far a variance may move from its start, either way.
_RANGE = 1e6


@dataclass(frozen=True)
class PaddedTasks:
    """Tasks of similar size, padded with rows of zeros.

    U is (tasks, rows, p), Z (tasks, rows, q) and targets (tasks, rows, outputs).
    """

    U: Floats
    Z: Floats
    targets: Floats

    @property
    def is_row(self) -> Floats:
        return self.Z[:, :, 0]


@dataclass
class Variances:
    """`common` has one value a group of U's columns; the first, the intercept's, stays fixed."""

    common: Floats
    S: Floats
    noise: float


class Evidence:
    """Holds the variances, and improves them one family of S at a time."""

    #: A family is done when a round moves the scores by this many standard deviations of noise.
    #: Going further hurts: where tasks have fewer rows than features, the likelihood can hardly
    #: tell noise from variation between tasks, and the noise drifts towards zero.
    tol = 1e-2
    max_rounds = 15

    def __init__(
        self,
        batches: Sequence[PaddedTasks],
        group: Ints,
        loss: Loss,
        start: Variances,
        least_noise: float,
    ) -> None:
        self.batches, self.group, self.loss, self.start = batches, group, loss, start
        self.variances = Variances(start.common.copy(), start.S.copy(), start.noise)
        self.scores = [np.zeros_like(batch.targets) for batch in batches]
        self.n_values = sum(b.is_row.sum() * b.targets.shape[2] for b in batches)
        self.rounds, self.least_noise = 0, least_noise
        self._fixed_moments: dict[int, _Moments] = {}
        # Each label's Gaussian stand-in: its precision, and precision times mean.
        rows = [np.broadcast_to(b.is_row[:, :, None], b.targets.shape) for b in batches]
        self._sites = [
            (0.2 * row, (b.targets - 0.5) * row) for b, row in zip(batches, rows, strict=True)
        ]

    def fit_isotropic(self) -> None:
        """One variance for the tasks' intercepts and one for all their slopes."""
        start = np.diag(self.start.S)

        def update(S: Floats, G: Floats, B: Floats) -> Floats:
            ratio = np.full(len(S), _ratio(np.trace(G[1:, 1:]), np.trace(B[1:, 1:])))
            ratio[0] = _ratio(G[0, 0], B[0, 0])
            return np.diag(np.clip(np.diag(S) * ratio, start / _RANGE, start * _RANGE))

        self._iterate(update)

    def fit_diagonal(self) -> None:
        """A variance for each slope, pulled towards their harmonic mean."""
        start = np.diag(self.start.S)
        # A variance that has collapsed could not grow back in time.
        self.variances.S = np.diag(np.maximum(np.diag(self.variances.S), start / 100))
        pull = np.append(1e-9, np.full(len(start) - 1, PRIOR_TASKS))

        def update(S: Floats, G: Floats, B: Floats) -> Floats:
            s = np.diag(S)
            centre = 1 / np.mean(1 / s[1:])
            new = (s * s * np.diag(G) + pull * centre) / (s * np.maximum(np.diag(B), 0) + pull)
            return np.diag(np.clip(new, start / _RANGE, start * _RANGE))

        self._iterate(update)

    def fit_full(self) -> None:
        """Any covariance, under an inverse-Wishart prior centred on the present S."""
        centre = self.variances.S
        pull = PRIOR_TASKS + len(centre)

        def update(S: Floats, G: Floats, B: Floats) -> Floats:
            # In coordinates where S is I, R solves R·expected·R = seen, and R² is MacKay's step.
            L = np.linalg.cholesky(S)
            seen = L.T @ G @ L + pull * np.linalg.solve(L, np.linalg.solve(L, centre).T)
            expected = L.T @ B @ L + pull * np.eye(len(S))
            root, inverse_root = _power(expected, 0.5), _power(expected, -0.5)
            factor = L @ inverse_root @ _power(root @ seen @ root, 0.5) @ inverse_root
            return factor @ factor.T

        self._iterate(update)

    def _iterate(self, update: Callable[[Floats, Floats, Floats], Floats]) -> None:
        now, start = self.variances, self.start
        for count in range(self.max_rounds):
            before = [scores.copy() for scores in self.scores]
            parts = [self._posterior(k) for k in range(self.scores[0].shape[2])]
            G, B, energy, freedom = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
            if self.loss.quadratic:
                residual = _squared_distance(self.scores, [b.targets for b in self.batches])
                left = self.n_values - freedom.sum() - np.vdot(now.S, B)
                now.noise = max(residual / max(left, 1e-3), self.least_noise)
            wanted = np.clip(
                energy / np.maximum(freedom, 1e-12), start.common / _RANGE, start.common * _RANGE
            )
            now.common[1:] = wanted[1:]
            now.S = update(now.S, G, B)
            self.rounds += 1
            moved = _squared_distance(self.scores, before) / self.n_values
            if count > 2 and moved < self.tol**2 * now.noise:
                return

    def _moments(self, k: int) -> "_Moments":
        """Weighted moments of output k's working response, for unit noise."""
        if self.loss.quadratic:
            if k not in self._fixed_moments:
                pairs = [(b.is_row, b.targets[:, :, k]) for b in self.batches]
                self._fixed_moments[k] = _Moments(self.batches, pairs)
            return self._fixed_moments[k]
        return _Moments(self.batches, [(h[:, :, k], hz[:, :, k]) for h, hz in self._sites])

    def _posterior(self, k: int) -> tuple[Array, Array, Array, Array]:
        """Refresh output k's scores, and return the sums that the M-step needs.

        They are G = Σ S⁻¹vₜvₜᵀS⁻¹ and its expectation B under the model, and for each group of
        common weights their squared norm and degrees of freedom.
        """
        now, moments = self.variances, self._moments(k)
        prior, q = now.common[self.group], len(now.S)
        L = np.linalg.cholesky(now.S / now.noise)
        precision = moments.UU + np.diag(now.noise / prior)
        pull = moments.Uz.copy()
        eliminated = []
        for ZZ, ZU, Zz in moments.tasks:
            P = L @ np.linalg.solve(np.eye(q) + L.T @ ZZ @ L, np.broadcast_to(L.T, ZZ.shape))
            PZU = P @ ZU
            precision -= ZU.reshape(-1, len(prior)).T @ PZU.reshape(-1, len(prior))
            pull -= Zz.ravel() @ PZU.reshape(-1, len(prior))
            eliminated.append((P, PZU))
        covariance = _inverse(precision)
        w = covariance @ pull

        G, B = np.zeros((q, q)), np.zeros((q, q))
        for batch, scores, sites, (ZZ, ZU, Zz), (P, PZU) in zip(
            self.batches, self.scores, self._sites, moments.tasks, eliminated, strict=True
        ):
            rest = (Zz - ZU @ w)[:, :, None]
            v = P @ rest
            g = (rest - ZZ @ v)[:, :, 0] / now.noise
            M = ZU - ZZ @ PZU
            spread = (M.reshape(-1, len(w)) @ covariance).reshape(M.shape)
            G += g.T @ g
            B += (ZZ - ZZ @ P @ ZZ - spread @ M.mT).sum(axis=0) / now.noise
            scores[:, :, k] = batch.U @ w + (batch.Z @ v)[:, :, 0]
            if not self.loss.quadratic:
                free = (batch.U - batch.Z @ PZU).reshape(-1, len(w))
                variance = ((batch.Z @ P) * batch.Z).sum(axis=2)
                variance += ((free @ covariance) * free).sum(axis=1).reshape(variance.shape)
                h, hz = (site[:, :, k] for site in sites)
                _match_moments(self.loss, h, hz, scores[:, :, k], variance, batch.targets[:, :, k])
        freedom = 1 - now.noise * np.diag(covariance) / prior
        n_groups = len(now.common)
        return (
            G,
            (B + B.T) / 2,
            np.bincount(self.group, w * w, n_groups),
            np.bincount(self.group, freedom, n_groups),
        )


class _Moments:
    """UᵀHU and UᵀHz over all rows, and ZᵀHZ, ZᵀHU and ZᵀHz for each task, from (h, hz) pairs."""

    def __init__(
        self, batches: Sequence[PaddedTasks], pairs: Sequence[tuple[Floats, Floats]]
    ) -> None:
        p = batches[0].U.shape[2]
        self.UU, self.Uz = np.zeros((p, p)), np.zeros(p)
        self.tasks = []
        for batch, (h, hz) in zip(batches, pairs, strict=True):
            rooted = (batch.U * np.sqrt(h)[:, :, None]).reshape(-1, p)
            self.UU += rooted.T @ rooted
            self.Uz += hz.ravel() @ batch.U.reshape(-1, p)
            ZH = (batch.Z * h[:, :, None]).mT
            self.tasks.append((ZH @ batch.Z, ZH @ batch.U, (hz[:, None, :] @ batch.Z)[:, 0]))


def _match_moments(
    loss: Loss, h: Floats, hz: Floats, mean: Floats, variance: Floats, targets: Floats
) -> None:
    """Move each row's stand-in (h, hz) towards one that moves its score as the true label does."""
    real = variance > 0
    precision = np.maximum(1 / variance[real] - h[real], 1e-3)
    centre = (mean[real] / variance[real] - hz[real]) / precision
    f = centre[:, None] + _NODES / np.sqrt(precision)[:, None]
    labels = np.repeat(targets[real], len(_NODES))[:, None]
    log_weights = -loss.values(labels, f.reshape(-1, 1)).reshape(f.shape)
    weights = _NODE_WEIGHTS * np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    new_mean = (weights * f).sum(axis=1)
    new_variance = (weights * (f - new_mean[:, None]) ** 2).sum(axis=1)
    new_h = np.clip(1 / np.maximum(new_variance, 1e-300) - precision, 1e-8, 0.25)
    h[real] += _DAMPING * (new_h - h[real])
    hz[real] += _DAMPING * (new_mean * (precision + new_h) - centre * precision - hz[real])


def _ratio(seen: float, expected: float) -> float:
    return float(np.clip(seen / expected, 0.1, 10)) if expected > 0 else 1.0


def _squared_distance(a: Sequence[Floats], b: Sequence[Floats]) -> float:
    return float(sum(((x - y) ** 2).sum() for x, y in zip(a, b, strict=True)))


def _power(A: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(A)
    return (vectors * np.maximum(values, 1e-12) ** exponent) @ vectors.T


def _inverse(A: Floats) -> Floats:
    """Of a symmetric matrix that is positive definite but for rounding."""
    factor, failed = linalg.lapack.dpotrf(A, lower=True)
    if failed:
        return linalg.pinvh(A)
    lower = linalg.lapack.dpotri(factor, lower=True)[0]
    return lower + np.tril(lower, -1).T
