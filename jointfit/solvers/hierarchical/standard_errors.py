"""Posterior standard deviations of the hierarchical model's weights, for given variances.

They come from the curvature at the mode, which is exact under the squared loss. Intercepts are
taken at an `origin`: a user's intercept is the score there, so no other covariance need be kept.
"""

from dataclasses import dataclass

import numpy as np

from jointfit.solvers.hierarchical.gaussian import Elimination, Posterior, TaskBases
from jointfit.solvers.hierarchical.mode import Mode, class_curvatures
from jointfit.types import Floats

#: With crossed effects in A, the most rows × classes × columns that are worth solving for.
_MOST_CELLS = 1 << 23
#: Up to so many rows × levels the levels' share is exact, and past it estimated by these probes.
_EXACT_CELLS, _PROBES = 200_000, 8


@dataclass(frozen=True, eq=False)
class StandardErrors:
    """Of the common weights and of each task's.

    Attributes:
        common: (outputs, 1 + features), with the intercept first.
        tasks: (tasks, outputs, q) of each task's whole weights in the columns of Z.
        covariance: (outputs, p, p) of the common weights in the columns of U.
    """

    common: Floats
    tasks: Floats
    covariance: Floats


def standard_errors(
    mode: Mode, origin: Floats | None, covariance: Floats | None = None
) -> StandardErrors | None:
    """`None` where they would cost too much. For added tasks, `covariance` is the stored one."""
    rows, prior = mode.rows, mode.variances
    (n, p), q, K = rows.U.shape, len(prior.S), rows.data.target.shape[1]
    if (
        rows.roles.wide
        or rows.roles.n_groupings
        or (rows.A is not None and n * K * (p + _PROBES) > _MOST_CELLS)
    ):
        return None
    F = np.eye(p)
    if origin is not None:
        F[0, 1:] = origin[rows.roles.exact]
    slope, bases = rows.data.slope(mode.scores), TaskBases(rows, prior.S)
    # A softmax's weights sum to zero over the classes, which takes this much from each variance.
    share = 1 if slope.coupling is None else (K - 1) / K
    curvatures = class_curvatures(slope).T
    # A level that no row has keeps its prior.
    common = np.tile(np.append(0, prior.groups[rows.roles.group]), (len(curvatures), 1))
    tasks, covariances = np.empty((rows.n_tasks, len(curvatures), q)), []
    FL = F[:q, :q] @ bases.L
    for k, h in enumerate(curvatures):
        C, V, J, levels = _conditionals(mode, bases, h[:, None])
        covariances.append(C := C if covariance is None else covariance[k])
        common[k, np.append(0, 1 + rows.roles.exact)] = of_w = np.einsum("ij,ij->i", F @ C, F)
        common[k, 1 + rows.A_columns] = levels
        tasks[:, k] = of_w[:q] + np.einsum("ij,ij->i", FL, FL)
        for members, Q, given, falls in zip(rows.batches.members, bases.Q, V, J, strict=True):
            FB, moves = FL if Q is None else FL @ Q.mT, falls @ C
            unlearned = given + moves @ falls.mT - np.eye(given.shape[1])
            tasks[members, k] += ((FB @ unlearned - 2 * F[:q] @ moves.mT) * FB).sum(axis=2)
    # Under the squared loss all outputs have one curvature, and so one answer.
    alike = K // len(curvatures)
    return StandardErrors(
        np.sqrt(share * np.maximum(common, 0)).repeat(alike, axis=0),
        np.sqrt(share * np.maximum(tasks, 0)).repeat(alike, axis=1),
        np.repeat(covariances, alike, axis=0),
    )


def _conditionals(
    mode: Mode, bases: TaskBases, h: Floats
) -> tuple[Floats, list[Floats], list[Floats], Floats]:
    """`Elimination`'s C, V and J for one class, with β integrated out; and β's variances."""
    rows, variances = mode.rows, mode.variances.groups
    whole = Elimination(bases, h, mode.unit, variances[rows.U_group])
    if rows.A is None:
        return whole.C[0], [V[0] for V in whole.V], [J[0] for J in whole.J], np.zeros(0)
    count = len(rows.A_group)
    if count * max(len(h), count) <= _EXACT_CELLS:
        probes = np.sqrt(count) * np.eye(count)
    else:
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (count, _PROBES))
    # What u and β take over from each column of U, scaled so that one tolerance suits them all.
    own, scale = TaskBases(rows, mode.variances.S, common=False), np.sqrt(np.diag(whole.C[0]))
    inner, pull = Elimination(own, h, mode.unit, np.zeros(0)), whole.h * rows.U
    taken = Posterior(inner, pull * scale, variances[rows.A_group], probes[:, None], None, 1e-4)
    precision = pull.T @ (rows.U - taken.scores / scale)
    C = np.linalg.inv((precision + precision.T) / 2 + np.diag(1 / variances[rows.U_group]))
    falls = taken.beta / scale
    levels = taken.beta_variances()[:, 0] + np.einsum("ij,ij->i", falls @ C, falls)
    return C, [V[0] for V in taken.u_covariances()], own.own.split(taken.theta / scale), levels
