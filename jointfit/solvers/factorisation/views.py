"""One task's part of regMVMT's linear system, in the three forms that suit its size.

The part is ½‖Y − b − (Lu + LWv)/2‖² + (λ/2)‖u‖² + (μ/2)‖Pu − PWv‖², with L the labelled rows and
P the unlabelled. The intercept b is not penalised, so it goes by centring L and Y: every Y here
is centred, (labelled rows, the task's outputs). Sparse rows are centred only implicitly.
Each row of L, P, Y and the scores here has been multiplied by the root of its weight.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse

from jointfit.solvers.matrices import row_products, scaled_rows, shifted_inverse
from jointfit.types import Bools, Floats, Ints, Matrix


class TaskViews:
    """A task's rows, with the products that every W and penalty can reuse.

    Args:
        X: (n, d) all its rows.
        labelled: (n,) which of them have targets.
        outputs: which of the model's outputs it has.
        weights: (n,) above zero.
    """

    def __init__(self, X: Matrix, labelled: Bools, outputs: Ints, weights: Floats) -> None:
        self.root = np.sqrt(weights)
        self.X, self.labelled, self.outputs = scaled_rows(X, self.root), labelled, outputs
        self.Xt, self.indicator = self.X.T, self.root * labelled
        self.weights, self.labelled_root = weights[labelled], self.root[labelled][:, None]
        self.averager = self.indicator / (self.weights.sum() or 1)
        self.mean_row: Floats = self.Xt @ self.averager

    def centred(self, rows: Floats) -> Floats:
        """(n, ·) with the labelled rows' mean taken from those rows."""
        return rows - np.outer(self.indicator, self.averager @ rows)

    def signed(self, Z: Floats) -> Floats:
        """F, such that a row's residual holds Xu + Fv: a sum if labelled, else a difference."""
        return self.centred(Z) * (2.0 * self.labelled - 1)[:, None]

    def padded(self, Y: Floats) -> Floats:
        """(n, ·) Y, with zeros in the unlabelled rows."""
        rows = np.zeros((len(self.labelled), Y.shape[1]))
        rows[self.labelled] = Y
        return rows

    def scores(self, Z: Floats, u: Floats, v: Floats) -> Floats:
        """The labelled rows' centred scores."""
        return self.centred(self.X @ u + Z @ v)[self.labelled] / 2

    def side(self, agreement: float) -> int:
        """The order of the system that eliminates u."""
        n, d = self.X.shape
        return int(min(n if agreement else self.labelled.sum(), d))

    def eliminate(self, W: Floats, Z: Floats, ridge: float, agreement: float) -> "Eliminated":
        """Solve for u on the smaller side of X. Z is XW."""
        if self.side(agreement) == self.X.shape[1]:
            return _ByFeatures(self, W, Z, ridge, agreement)
        return _ByRows(self, Z, ridge, agreement)

    @cached_property
    def kernel(self) -> Floats:
        return self.centred(self.centred(row_products(self.X)).T)

    @cached_property
    def labelled_kernel(self) -> Floats:
        K = row_products(self.X[self.labelled])
        averager = self.averager[self.labelled]
        K -= self.labelled_root * (averager @ K)
        return K - (self.labelled_root * (K @ averager)).T

    @cached_property
    def labelled_scatter(self) -> Floats:
        L = self.X[self.labelled]
        if sparse.issparse(L):
            return row_products(L.T) - self.weights.sum() * np.outer(self.mean_row, self.mean_row)
        return row_products((L - self.labelled_root * self.mean_row).T)

    @cached_property
    def unlabelled_scatter(self) -> Floats:
        return row_products(self.X[~self.labelled].T)


class Eliminated(ABC):
    """With u at its best, what is left of the part is ½vᵀSv − gᵀv for each output.

    That u is held as coefficients: those at v = 0, less `slope @ v`.
    """

    S: Floats
    slope: Floats

    @abstractmethod
    def at_zero(self, Y: Floats) -> tuple[Floats, Floats]:
        """g, and the coefficients at v = 0."""

    @abstractmethod
    def own_weights(self, coefficients: Floats) -> Floats:
        """u."""

    @abstractmethod
    def scores(self, coefficients: Floats, v: Floats, Y: Floats) -> Floats:
        """The labelled rows' centred scores."""


class _ByRows(Eliminated):
    """u is a weighted ridge regression on 2Y − Zv where labelled, and on Zv elsewhere."""

    def __init__(self, task: TaskViews, Z: Floats, ridge: float, agreement: float) -> None:
        self.task, self.ridge, self.all_rows = task, ridge, bool(agreement)
        self.F = task.signed(Z)
        if agreement:
            shift = np.where(task.labelled, 4 * ridge, ridge / agreement)
            self.inverse = shifted_inverse(task.kernel, shift)
        else:
            self.F = self.F[task.labelled]
            self.inverse = shifted_inverse(task.labelled_kernel, 4 * ridge)
        self.slope = self.inverse(self.F)
        self.S = ridge * (self.F.T @ self.slope)

    def at_zero(self, Y: Floats) -> tuple[Floats, Floats]:
        dual = self.inverse(2 * (self.task.padded(Y) if self.all_rows else Y))
        return self.ridge * (self.F.T @ dual), dual

    def own_weights(self, coefficients: Floats) -> Floats:
        dual = coefficients if self.all_rows else self.task.padded(coefficients)
        return self.task.Xt @ self.task.centred(dual)

    def scores(self, coefficients: Floats, v: Floats, Y: Floats) -> Floats:
        # A row's dual coefficient is its residual over 2λ, so X is not needed.
        dual = coefficients[self.task.labelled] if self.all_rows else coefficients
        return Y - 2 * self.ridge * dual


class _ByFeatures(Eliminated):
    def __init__(
        self, task: TaskViews, W: Floats, Z: Floats, ridge: float, agreement: float
    ) -> None:
        self.task, self.W, self.Z = task, W, Z
        fit = task.labelled_scatter / 4
        agree = agreement * task.unlabelled_scatter if agreement else 0
        self.cross = (fit - agree) @ W
        self.inverse = shifted_inverse(fit + agree, ridge)
        self.slope = self.inverse(self.cross)
        self.S = W.T @ (fit + agree) @ W - self.cross.T @ self.slope

    def at_zero(self, Y: Floats) -> tuple[Floats, Floats]:
        pull = self.task.Xt @ self.task.padded(Y / 2)
        u = self.inverse(pull)
        return self.W.T @ pull - self.cross.T @ u, u

    def own_weights(self, coefficients: Floats) -> Floats:
        return coefficients

    def scores(self, coefficients: Floats, v: Floats, Y: Floats) -> Floats:
        return self.task.scores(self.Z, coefficients, v)


class MatrixFree:
    """A large task's rows of the normal equations in (u, v), which are never formed."""

    def __init__(
        self, task: TaskViews, Z: Floats, ridge: float, agreement: float, coupling: float
    ) -> None:
        self.task, self.ridge, self.coupling = task, ridge, coupling
        self.d, k = task.X.shape[1], Z.shape[1]
        self.size = (self.d + k) * len(task.outputs)
        self.F = task.signed(Z)
        self.weight = np.where(task.labelled, 0.25, agreement)[:, None]
        squares = (task.Xt * task.Xt) @ self.weight[:, 0]
        squares -= task.weights.sum() / 4 * task.mean_row**2
        self.u_diagonal = np.maximum(squares, 0)[:, None] + ridge
        v_block = self.F.T @ (self.weight * self.F) + (ridge + coupling) * np.eye(k)
        self.v_inverse = np.linalg.inv(v_block)

    def unpack(self, x: Floats) -> tuple[Floats, Floats]:
        both = x.reshape(-1, len(self.task.outputs))
        return both[: self.d], both[self.d :]

    def right_side(self, Y: Floats, v_mean: Floats) -> Floats:
        half = self.task.padded(Y / 2)
        drawn = self.coupling * v_mean[:, self.task.outputs]
        return np.vstack([self.task.Xt @ half, self.F.T @ half + drawn]).ravel()

    def multiply(self, u: Floats, v: Floats, v_mean: Floats) -> Floats:
        residual = self.weight * (self.task.centred(self.task.X @ u) + self.F @ v)
        apart = self.coupling * (v - v_mean[:, self.task.outputs])
        for_u = self.task.Xt @ residual + self.ridge * u
        return np.vstack([for_u, self.F.T @ residual + self.ridge * v + apart]).ravel()

    def precondition(self, u: Floats, v: Floats) -> Floats:
        return np.vstack([u / self.u_diagonal, self.v_inverse @ v]).ravel()
