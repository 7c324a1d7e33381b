"""Learn a hierarchical model's variances by maximising the marginal likelihood.

Each round is EM's E-step followed by MacKay's fixed-point form of the M-step. It has EM's fixed
points, and gets there in a few rounds where EM needs thousands if tasks are tiny. Under a loss that
is not quadratic a label stands in as a Gaussian, from the loss's derivatives averaged over the
score's posterior (Opper and Archambeau 2009): Laplace's approximation, which takes them at the
mode, would shrink S to nothing for tasks of a few rows. Classes go one against the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from jointfit.solvers.hierarchical.effects import CROSSED, INTERCEPT, SLOPES, ArrangedRows
from jointfit.solvers.hierarchical.gaussian import Elimination, Posterior, TaskBases
from jointfit.targets.losses.data_fit import DataFit
from jointfit.types import Array, Floats

Covariance: TypeAlias = Literal["full", "diagonal", "isotropic"]
#: From the simplest; each is learned from the one before.
FORMS: tuple[Covariance, ...] = get_args(Covariance)[::-1]

#: A richer S is pulled towards the simpler one before it, as if by so many known tasks: these
#: for the variances, and one more for each feature for the covariances.
PRIOR_TASKS = 4.0
#: How far a variance may move from its start, either way.
_RANGE = 1e6
#: How far a round may move the score at which a label's stand-in is taken.
_LONGEST_MOVE = 2.0
#: Under a log link, how far a first stand-in may be from the log of its label.
_FURTHEST_START = 4.0
#: The factor by which MacKay's step may change a variance, either way.
_LONGEST_STEP = 10.0
#: How much longer than MacKay's a step may be. From 2 it could overshoot without end.
_LONGEST_STRIDE = 1.7
#: A variance that grows by this factor in a round has far to go, however little it has gained.
_STILL_GROWING = 1.5


@dataclass(frozen=True, eq=False)
class Variances:
    """The prior.

    Attributes:
        groups: of each weight in a group of `effects`. The common intercept's stays fixed.
        S: of a task's deviation in the columns of Z.
        noise: of a row of weight 1, as a multiple of what the loss takes it to be.
    """

    groups: Floats
    S: Floats
    noise: float


class Evidence:
    """Holds the variances, and improves them one form of S at a time.

    Attributes:
        scores, beta: the latest posterior means, which a search for the mode can start from.
    """

    #: A form is done when a round raises the log-likelihood by less than about this much a row.
    #: Going further hurts: where tasks have fewer rows than features, the likelihood can hardly
    #: tell noise from variation between tasks, and the noise drifts towards zero.
    tol = 3e-4
    max_rounds = 6

    def __init__(self, rows: ArrangedRows, least_noise: float, seed: int) -> None:
        """`least_noise` is a share of the labels' variance."""
        self.rows, self.rounds = rows, 0
        self.data = data = replace(rows.data, loss=rows.data.loss.one_output())
        self.n_values = max(np.count_nonzero(rows.weights) * data.target.shape[1], 1)
        self.scores = np.zeros_like(data.target)
        self.beta = np.zeros((len(rows.A_group), data.target.shape[1]))
        residual, h = self._derivatives(self.scores)
        self.variances = self._start = self._first_guess(residual, h)
        self._least_noise = least_noise * 2 * self._start.noise
        if data.quadratic:
            self._h, self._pull = rows.weights, residual
        else:
            self._near = _near_labels(data)
            self._observe(self._near, 0.0)
        K = self._h.shape[1]
        # Many levels average out their probes' errors. Words do not: rows tie them together.
        n_probes = 4 if rows.roles.wide else min(1 + 2000 // (K * len(self.beta) + 1), 4)
        shape = len(self.beta), K, n_probes
        self._probes = np.random.default_rng(seed).choice(np.array([-1.0, 1.0]), shape)
        self._counts = np.full(
            rows.Z.shape[1], float(len(rows.batches.tasks) * data.target.shape[1])
        )
        self._solved: Floats | None = None
        self._found: list[Variances] = []

    def learn(self, form: Covariance) -> Variances:
        steps = self._isotropic, self._diagonal, self._full
        while len(self._found) <= FORMS.index(form):
            if not self._found or len(self.variances.S) > 1:
                steps[len(self._found)]()
            self._found.append(self.variances)
        return self._found[FORMS.index(form)]

    def _first_guess(self, residual: Floats, h: Floats) -> Variances:
        """Half of what the labels vary is noise, and most of the rest is common to all tasks."""
        rows, weights = self.rows, self.rows.weights
        if self.data.loss.dispersed:
            pearson = _pearson(residual, h) or float(h.mean()) * self.n_values or 1.0
            noise = pearson / self.n_values / 2
            scale = pearson / (np.broadcast_to(h, residual.shape).sum() or 1.0)
        else:
            # The unit in which the weights add up to as many rows as they are worth (Kish 1965).
            noise, scale = float(np.vdot(weights, weights) / (weights.sum() or 1)) or 1.0, np.inf
        scale = scale if self.data.quadratic else min(scale, 4 * self.data.loss.unit**2)
        count = rows.roles.n_groups
        squares = np.einsum("ij,ij,i->j", rows.U, rows.U, weights[:, 0])
        lengths = np.bincount(rows.U_group, squares, count)
        if rows.A is not None:
            lengths += np.bincount(rows.A_group % count, rows.A.gram_diagonal(weights)[:, 0], count)
        q = rows.Z.shape[1]
        lengths[SLOPES] += squares[1:q].sum()
        shares = np.array([1e3, 0.5, 0.2, *[0.05] * (count - CROSSED - 1), 0.1])
        groups = (
            scale * shares * np.divide(weights.sum(), lengths, np.ones(count), where=lengths > 0)
        )
        return Variances(groups, np.diag([0.1 * scale, *[groups[SLOPES]] * (q - 1)]), noise)

    def _isotropic(self) -> None:
        """One variance for the tasks' intercepts and one for all their slopes."""

        def update(L: Floats, G: Floats, B: Floats) -> tuple[Floats, float]:
            part = np.minimum(np.arange(len(L)), 1)
            sums = (np.bincount(part, each) for each in (np.diag(G), np.diag(B), self._counts))
            ratio, gain = _step(*sums)
            return self._bounded(np.diag(L) ** 2 * ratio[part]), gain

        self._iterate(update, fewest=2)

    def _diagonal(self) -> None:
        """A variance for each slope, pulled towards their harmonic mean."""
        # A variance that has collapsed could not grow back in time.
        self.variances = replace(
            self.variances, S=np.maximum(self.variances.S, self._start.S / 100)
        )
        pull = np.append(0, np.full(len(self._start.S) - 1, PRIOR_TASKS))

        def update(L: Floats, G: Floats, B: Floats) -> tuple[Floats, float]:
            s = np.diag(L) ** 2
            centre = 1 / np.mean(1 / s[1:])
            seen, expected = np.diag(G) + pull * centre / s, np.maximum(np.diag(B), 0) + pull
            ratio, gain = _step(seen, expected, self._counts + pull)
            return self._bounded(s * ratio), gain

        self._iterate(update)

    def _full(self) -> None:
        """Any covariance, under an inverse-Wishart prior centred on the present S."""
        centre = self.variances.S
        pull = PRIOR_TASKS + len(centre)

        def update(L: Floats, G: Floats, B: Floats) -> tuple[Floats, float]:
            # R solves R·expected·R = seen, and R² is MacKay's step.
            seen = G + pull * np.linalg.solve(L, np.linalg.solve(L, centre).T)
            expected = B + pull * np.eye(len(L))
            root, inverse_root = _power(expected, 0.5), _power(expected, -0.5)
            R = inverse_root @ _power(root @ seen @ root, 0.5) @ inverse_root
            stride = float(_stride(np.trace(expected), (self._counts + pull).sum()))
            factor = L @ _power(R, stride, _LONGEST_STEP**-0.5, _LONGEST_STEP**0.5)
            S = factor @ factor.T
            S += np.diag(np.diag(S) / _RANGE**2)  # or rounding could make it singular
            return S, float(np.vdot(seen - expected, R - np.eye(len(L))) / 2)

        self._iterate(update)

    def _bounded(self, variances: Floats) -> Floats:
        start = np.diag(self._start.S)
        return np.diag(np.clip(variances, start / _RANGE, start * _RANGE))

    def _iterate(
        self, update: Callable[[Floats, Floats, Floats], tuple[Floats, float]], fewest: int = 1
    ) -> None:
        """`update` gives the next S and its gain, from S's factor and `_task_sums`."""
        rows, start = self.rows, self._start.groups
        group = np.append(rows.U_group, rows.A_group) % len(start)
        for count in range(1, self.max_rounds + 1):
            now = self.variances
            bases = TaskBases(rows, now.S)
            posterior = Posterior(
                Elimination(bases, self._h, now.noise, now.groups[rows.U_group]),
                self._pull / now.noise,
                now.groups[rows.A_group],
                self._probes,
                self._solved,
                self.tol / 3 * self.n_values,
            )
            self.scores, self.beta, self._solved = (
                posterior.scores,
                posterior.beta,
                posterior.solved,
            )
            G, B = _task_sums(posterior)
            S, gain = update(bases.L, G, B)

            prior = now.groups[group, None]
            means = np.vstack([posterior.theta[: bases.p], posterior.beta])
            spreads = np.vstack([posterior.w_variances(), posterior.beta_variances()])
            seen = np.bincount(group, (means**2 / prior).sum(axis=1), len(start))
            freedom = np.bincount(group, (1 - spreads / prior).mean(axis=1), len(start))
            freedom *= means.shape[1]
            left = self.n_values - freedom.sum() - np.trace(B)
            seen[INTERCEPT] = freedom[INTERCEPT]
            ratio, more = _step(
                seen, freedom, np.bincount(group, None, len(start)) * means.shape[1]
            )
            groups = np.clip(now.groups * ratio, start / _RANGE, start * _RANGE)

            if self.data.quadratic:
                misfit = self.data.value(self.scores)
            else:
                longest = _LONGEST_MOVE * self.data.loss.unit
                moved = np.clip(self.scores - self._near, -longest, longest)
                more += float(np.vdot(self._h * moved, moved)) / now.noise / 2
                self._near = self._near + moved
                misfit = self._observe(self._near, posterior.score_variances())
            noise = now.noise
            if self.data.loss.dispersed:
                noise = max(misfit / max(left, 1e-3), self._least_noise)
                more += max(left, 0) * np.log(noise / now.noise) ** 2 / 4
            self.variances, self.rounds = Variances(groups, S, noise), self.rounds + 1
            settled = count >= fewest and (np.diag(S) < _STILL_GROWING * np.diag(now.S)).all()
            if settled and gain + more < self.tol * np.count_nonzero(rows.weights):
                return

    def _derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """Minus the gradient and the expected curvature of half the deviance."""
        data, slope = self.data, self.data.slope(scores)
        h = data.loss.information(data.whole(scores), slope, data.weights)
        return slope.residual / (2 * data.loss.per_deviance), h / (2 * data.loss.per_deviance)

    def _observe(self, means: Floats, variances: Floats | float) -> float:
        """Renew the labels' Gaussian stand-ins, and return Pearson's statistic."""
        spread = np.sqrt(variances + 1e-4 * self.data.loss.unit**2)
        if self.data.loss.link == "log":
            # Or a vague score would raise the noise exponentially, and so grow vaguer still.
            spread = np.minimum(spread, _LONGEST_MOVE)
        low, high = self._derivatives(means - spread), self._derivatives(means + spread)
        residual, h = (low[0] + high[0]) / 2, (low[1] + high[1]) / 2
        if not self.data.loss.dispersed:
            # The same on average, and it does not vanish where both ends are nearly certain.
            h = np.maximum(low[0] - high[0], 0) / (2 * spread)
        self._h, self._pull = h, h * means + residual
        return _pearson(residual, h)


def _near_labels(data: DataFit) -> Floats:
    """Scores between the constant and each row's label, where a first stand-in is not far off."""
    scores = np.zeros_like(data.target)
    if not data.loss.dispersed or data.loss.link == "identity":
        return scores
    stiffness = data.slope(scores).diagonal().mean() + 1e-300
    for _ in range(4):
        slope = data.slope(scores)
        scores += np.clip(
            (slope.residual - stiffness * scores) / (slope.diagonal() + stiffness), -1.5, 1.5
        )
    if data.loss.link == "log":
        # A round moves a score only so far, and labels may lie many powers of ten apart.
        positive = data.target > 0
        exact = np.log(np.where(positive, data.target, 1)) - data.whole(np.zeros_like(scores))
        near = np.clip(scores, exact - _FURTHEST_START, exact + _FURTHEST_START)
        scores = np.where(positive, near, scores)
    return scores


def _task_sums(posterior: Posterior) -> tuple[Floats, Floats]:
    """G = Σ vvᵀ over tasks and outputs, and its expectation B, in coordinates where S is I."""
    bases = posterior.elimination.bases
    q, n_outputs = len(bases.L), posterior.theta.shape[1]
    G, B = np.zeros((2, q, q))
    batches = bases.Q, bases.whitened(posterior.theta), posterior.u_covariances()
    for Q, v, covariance in zip(*batches, strict=True):
        v = v.mT.reshape(-1, q)
        G += v.T @ v
        learned = np.eye(covariance.shape[-1]) - covariance.mean(axis=0)
        B += learned.sum(axis=0) if Q is None else Q.reshape(-1, q).T @ (learned @ Q).reshape(-1, q)
    return G, (B + B.T) * (n_outputs / 2)


def _step(seen: Array, expected: Array, count: Array) -> tuple[Floats, float]:
    """Factors for the variances of `count` weights each, and about their gain in log-likelihood."""
    ratio = np.divide(seen, expected, np.ones(len(seen)), where=expected > 1e-9)
    ratio = np.clip(ratio, 1 / _LONGEST_STEP, _LONGEST_STEP)
    return ratio ** _stride(expected, count), float((seen - expected) @ np.log(ratio) / 4)


def _stride(expected: Floats, count: Floats) -> Floats:
    """MacKay's step falls short of Fisher scoring's by the share of the weights that is learned."""
    return np.clip(count / np.maximum(expected, 1e-9), 1, _LONGEST_STRIDE)


def _pearson(residual: Floats, h: Floats) -> float:
    return float(np.vdot(residual, residual / np.where(h > 0, h, 1)))


def _power(A: Floats, exponent: float, least: float = 1e-12, most: float = np.inf) -> Floats:
    values, vectors = np.linalg.eigh(A)
    return (vectors * np.clip(values, least, most) ** exponent) @ vectors.T
