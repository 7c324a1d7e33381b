"""The timed problems, and their duality gap worked out with none of the library's code."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special
from scipy.io import loadmat
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize, scale

from benchmarks import data
from jointfit import MTFLClassifier, MTFLRegressor
from jointfit.data.tasks import Tasks
from jointfit.types import Floats, Ints, Matrix

TOL = 1e-6


@dataclass(frozen=True)
class Problem:
    """Loss + γ‖W‖², with no intercept. Rows are in order of task, and W is (columns, features)."""

    X: Matrix
    y: Floats
    task: Ints
    gamma: float | None
    loss: str = "squared"
    penalty: str = "trace"

    @cached_property
    def rows(self) -> list[slice]:
        ends = np.cumsum(np.bincount(self.task)).tolist()
        return list(map(slice, [0, *ends], ends))

    @property
    def one_X(self) -> bool:
        """Whether X is just the rows that every task has."""
        return self.X.shape[0] < len(self.y)

    @cached_property
    def blocks(self) -> list[Matrix]:
        return [self.X if self.one_X else self.X[rows] for rows in self.rows]

    @cached_property
    def target(self) -> Floats:
        """(rows, a task's columns): amounts, or one for the row's class."""
        if self.loss == "squared":
            return self.y[:, None]
        one_hot = (self.y[:, None] == np.unique(self.y)).astype(float)
        return one_hot if self.loss == "softmax" else one_hot[:, 1:]

    def fit(self, tol: float = TOL) -> MTFLRegressor | MTFLClassifier:
        kind = MTFLRegressor if self.loss == "squared" else MTFLClassifier
        estimator = kind(self.gamma, penalty=self.penalty, fit_intercept=False, tol=tol)
        if self.one_X:
            return estimator.fit(self.X, self.y.reshape(len(self.rows), -1).T)
        return estimator.fit(self.X, self.y, task=self.task)

    def tasks(self) -> Tasks:
        """As a method takes them; for regression."""
        offsets = np.array([0, *(rows.stop for rows in self.rows)])
        return Tasks(tuple(map(str, range(len(self.rows)))), offsets, (self.X,), True, self.y)

    def magnitudes(self, W: Floats) -> Floats:
        if self.penalty == "l21":
            return np.linalg.norm(W, axis=0)
        return np.linalg.svd(W.T if len(W) < W.shape[1] else W, compute_uv=False)

    def certify(self, W: Floats) -> tuple[float, float]:
        """W's objective, and its relative gap to the bound that its residuals give."""
        own = W.reshape(len(self.rows), -1, W.shape[1])
        z, y = np.vstack([X @ w.T for X, w in zip(self.blocks, own, strict=True)]), self.target
        if self.loss == "squared":
            p, loss = z, np.square(y - z).sum()
        elif self.loss == "logistic":
            p, loss = special.expit(z), (np.logaddexp(0, z) - y * z).sum()
        else:
            p, loss = special.softmax(z, axis=1), -(y * special.log_softmax(z, axis=1)).sum()
        r = y - p
        G = np.vstack([r[rows].T @ X for X, rows in zip(self.blocks, self.rows, strict=True)])
        price = self.magnitudes(G).max() ** 2 / self.gamma
        if self.loss == "squared":
            bound = np.vdot(r, y) ** 2 / (np.vdot(r, r) + price)
        else:
            bound = special.entr(p if self.loss == "softmax" else [p, 1 - p]).sum() - price / 4
        objective = loss + self.gamma * self.magnitudes(W).sum() ** 2
        return objective, (objective - bound) / objective


def _joined(collection: data.Collection) -> tuple[Matrix, Floats, Ints]:
    Xs, ys = zip(*collection.values(), strict=True)
    X = sparse.vstack(Xs, format="csr") if sparse.issparse(Xs[0]) else np.vstack(Xs)
    return X, np.concatenate(ys), np.repeat(np.arange(len(ys)), list(map(len, ys)))


def _tf_idf(X: Matrix) -> Matrix:
    return sparse.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(X))


def school() -> Problem:
    return Problem(*_joined(data.table("school")), gamma=1.0)


def school_standardised() -> Problem:
    """As a default job has it."""
    X, y, task = _joined(data.table("school"))
    return Problem(np.ascontiguousarray(scale(X)), y - y.mean(), task, gamma=1.0)


def sentiment() -> Problem:
    X, y, task = _joined(data.counts("sentiment"))
    return Problem(normalize(X), y, task, gamma=0.1)


def landmine() -> Problem:
    X, y, task = _joined(data.table("landmine"))
    return Problem(np.column_stack([scale(X), np.ones(len(y))]), y, task, None, "logistic")


def spam() -> Problem:
    X, y, task = _joined(data.counts("spam"))
    return Problem(_tf_idf(X), y, task, None, "logistic")


def surf() -> Problem:
    X, y, task = _joined(data.counts("images", "surf_*"))
    return Problem(_tf_idf(X), y, task, None, "softmax")


def many_tasks(tasks: int = 10_000, rows: int = 20) -> Problem:
    """50 Gaussian features on scales from 1 to 0.1, and weights of rank 5."""
    rng, task = np.random.default_rng(0), np.repeat(np.arange(tasks), rows)
    X = rng.normal(size=(tasks, rows, 50))
    X *= np.geomspace(1, 0.1, 50)
    W = rng.normal(size=(tasks, 5)) @ rng.normal(size=(5, 50)) / 50**0.5
    y = (X @ W[:, :, None]).ravel() + 0.3 * rng.normal(size=len(task))
    return Problem(X.reshape(-1, 50), y, task, gamma=0.01)


def large_sparse(nonzeros: int, tasks: int = 10, rows: int = 10_000, d: int = 20_000) -> Problem:
    """Tasks too large both ways to factorise, with so many `nonzeros` in a row of unit length."""
    rng, task = np.random.default_rng(0), np.repeat(np.arange(tasks), rows)
    X = sparse.random_array(
        (len(task), d),
        density=nonzeros / d,
        format="csr",
        rng=rng,
        data_sampler=rng.standard_normal,
    )
    X /= nonzeros**0.5
    scores = X @ rng.normal(size=(d, 2)) * rng.normal(size=(tasks, 2))[task]
    return Problem(X, scores.sum(axis=1) + 0.3 * rng.normal(size=len(task)), task, gamma=0.1)


def sarcos() -> tuple[Floats, Floats]:
    """Standardised features, and the seven centred torques."""
    arrays = loadmat(data.DATA / "formats" / "sarcos_matrix.mat")
    (table,) = (value for name, value in arrays.items() if not name.startswith("__"))
    return scale(table[:, :21]), scale(table[:, 21:], with_std=False)


def wide_one_X(rows: int = 300, d: int = 5000, tasks: int = 20) -> tuple[Floats, Floats]:
    """Each feature has correlation 0.6 with the one before, and 30 of them matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(d, rows))
    for j in range(1, d):
        X[j] = 0.6 * X[j - 1] + 0.8 * X[j]
    Y = X[rng.choice(d, 30, replace=False)].T @ rng.normal(size=(30, tasks))
    return X.T, Y + 2 * rng.normal(size=Y.shape)
