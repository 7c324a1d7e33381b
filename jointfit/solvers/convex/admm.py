"""The fast solver: ADMM between the loss and any number of penalised blocks that sum to W.

It runs in Douglas–Rachford form. Each block's state is V = Z + U·step, where Z is its weights and
U its multiplier; at the optimum every U equals minus the loss's gradient.

A penalty with a `smooth` term has two proxes and none for their sum. Each then gets a copy of W
as its block, and the roles turn round: the Z's end up equal, and the U's sum to that gradient.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from jointfit.penalties.base import Penalty
from jointfit.solvers.convex.anderson import Anderson
from jointfit.solvers.convex.loss_prox import LossProx
from jointfit.solvers.convex.problem import LinearProblem, Solution, total
from jointfit.solvers.convex.stopping import Stopping
from jointfit.types import Floats

_RELAXATION = 1.7
#: A new ρ costs a factorisation. So it must differ by this factor, and the steps must be shrinking
#: more slowly than this an iteration.
_RHO_BAND, _SLOW = 2.5, 0.75
#: An accelerated step is undone if the next one is this many times as long.
_SETBACK = 2.0
_MOST_UNCHECKED = 20


class _Mark(NamedTuple):
    """Where the iteration stood when ρ was last looked at."""

    Z: Floats
    U: Floats
    residual: float
    iteration: int


class ADMM:
    """Solves one problem under one set of penalties after another, each from the last solution."""

    def __init__(
        self, problem: LinearProblem, start: tuple[Sequence[Floats], Floats] | None = None
    ) -> None:
        """`start` is the blocks, and minus the loss's gradient there."""
        self._problem, self._first = problem, start
        self._loss = LossProx(problem, start=None if start is None else (total(start[0]), 0.0))
        self._blocks: list[Floats] = []
        self._V = np.zeros(0)
        self._penalty = 0.0
        self._copies = False
        self._stiffness: float | None = None

    @property
    def intercepts(self) -> Floats:
        return self._loss.intercepts

    @property
    def _step(self) -> float:
        return (2 if self._copies else 1 / len(self._blocks)) / self._loss.rho

    def solve(self, penalties: Sequence[Penalty], stopping: Stopping) -> Solution:
        best: Solution | None = None
        due, checked, improved = 0.0, 0, 0
        for iteration, residual in enumerate(self._iterate(penalties), 1):
            if iteration == 1:
                due = max(residual, 0.1 * float(np.linalg.norm(self._V))) * max(stopping.tol, 1e-5)
            last = iteration >= stopping.max_iter
            if not last and due < residual < np.inf and iteration < checked + _MOST_UNCHECKED:
                continue
            blocks = self._blocks[: len(penalties)]
            solution = self._problem.certify(penalties, blocks, self._penalty, self.intercepts)
            if best is None or solution.gap < best.gap:
                best, improved = solution, iteration
            stopping.report(best.gap, iteration)
            # Long plateaus are normal under ℓ₁, so only rounding counts as a reason to give up.
            stalled = iteration > improved + 200 and residual < 1e-11 * np.linalg.norm(self._V)
            if last or stalled or not (0 < residual < np.inf and best.gap > stopping.tol):
                break
            # The gap falls in step with the residual, which says when to look again.
            due, checked = residual * min(stopping.tol / solution.gap, 0.7), iteration
            if iteration > 3 * _MOST_UNCHECKED:
                self._loss.refresh()
        assert best is not None
        self._first = best.blocks, best.G
        return replace(best, iterations=iteration)

    def _iterate(self, penalties: Sequence[Penalty]) -> Iterator[float]:
        """Take steps for ever, yielding the size of each."""
        self._start(penalties)
        # Once the history outgrows the cache, reading more of it costs more than it saves.
        anderson = Anderson(self._V.size, depth=int(np.clip(500_000 // self._V.size, 5, 16)))
        mark, balance_at = None, 1
        fallback, previous = None, np.inf
        for iteration in count(1):
            move = self._move().ravel()
            residual = math.sqrt(move.dot(move))
            if fallback is not None and residual > _SETBACK * previous:
                V, fallback = fallback, None
                anderson.reset()
            else:
                image = self._V.ravel() + move
                V = image if iteration == 1 else anderson.next(image, move)
                fallback, previous = None if V is image else image, residual
            self._V = V.reshape(self._V.shape)
            self._shrink(penalties)
            yield residual
            if iteration == balance_at:
                Z = np.stack(self._blocks)
                now = _Mark(Z, (self._V - Z) / self._step, residual, iteration)
                if mark is not None and self._balance(mark, now):
                    anderson.reset()
                    fallback = None
                mark, balance_at = now, iteration + min(max(6, iteration // 2), 200)

    def _start(self, penalties: Sequence[Penalty]) -> None:
        stiffness = penalties[0].stiffness(self._problem.shape)
        smooth = penalties[0].smooth
        copies = smooth is not None
        if (len(self._blocks), self._copies) != (len(penalties) + copies, copies):
            self._V = np.zeros((len(penalties) + copies, *self._problem.shape))
            self._blocks, self._copies = list(self._V), copies
            self._loss.rho, self._stiffness = stiffness or self._problem.data.curvature(), stiffness
            if self._first is not None and len(self._first[0]) == len(penalties):
                Z, U = self._first
                if smooth is not None:
                    pull = smooth.gradient(Z[0])
                    U = np.stack([U - pull, pull])
                self._V = np.stack(Z) + self._step * U
        elif stiffness and self._stiffness:
            change = stiffness / self._stiffness
            if not 1 / _RHO_BAND < change < _RHO_BAND:
                self._set_rho(self._loss.rho * change**0.7)
                self._stiffness = stiffness
        if self._V.any():
            self._shrink(penalties)

    def _move(self) -> Floats:
        """What one over-relaxed step adds to V."""
        blocks = self._blocks
        if len(blocks) == 1:
            A = blocks[0] - self._V[0]
            A += blocks[0]
            move = self._loss.step(A)
            move -= blocks[0]
        elif self._copies:
            Z = np.stack(blocks)
            move = self._loss.step((2 * Z - self._V).mean(axis=0)) - Z
        else:
            move = np.stack(blocks)
            move -= self._V
            A = total(blocks) + move.sum(axis=0)
            move += (self._loss.step(A.copy()) - A) / len(blocks)
        move *= _RELAXATION
        return move

    def _shrink(self, penalties: Sequence[Penalty]) -> None:
        shrunk = [each.prox(self._V[k], self._step) for k, each in enumerate(penalties)]
        self._blocks, self._penalty = [Z for Z, _ in shrunk], sum(value for _, value in shrunk)
        if (smooth := penalties[0].smooth) is not None:
            self._blocks.append(smooth.prox(self._V[1], self._step)[0])

    def _balance(self, then: _Mark, now: _Mark) -> bool:
        """Choose ρ so that weights and multipliers move about as far; say whether it changed."""
        if now.residual <= then.residual * _SLOW ** (now.iteration - then.iteration):
            return False
        primal, dual = np.linalg.norm(now.Z - then.Z), np.linalg.norm(now.U - then.U) * self._step
        dual *= 1.5  # The gap is read from Z, which a larger ρ keeps closer to the loss's step.
        balanced = primal / _RHO_BAND < dual < primal * _RHO_BAND
        if balanced or not dual > 1e-13 * np.linalg.norm(self._V):
            return False
        self._set_rho(self._loss.rho * float(max(dual / max(primal, dual / 10), 0.1)))
        return True

    def _set_rho(self, rho: float) -> None:
        Z = np.stack(self._blocks)
        self._V = Z + (self._V - Z) * (self._loss.rho / rho)
        self._loss.rho = rho
