"""Soft labels for unlabelled rows, from rounds of leave-one-out ridge regression.

A model that is refitted to its own guesses only confirms them. So each row's next label is the
score that it gets from all the *other* rows, which ridge regression gives in closed form.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from jointfit.data.tasks import Tasks
from jointfit.solvers.matrices import shifted_inverse
from jointfit.types import Floats, Matrix

ROUNDS = 8
#: A task labels at most so many of its rows, as the work grows with their cube.
MAX_ROWS = 1500
#: The ridge, as a multiple of the rows' mean squared length.
_RIDGE = 1.0
#: Standardised scores are multiplied by this before the softmax.
_SHARPNESS = 2.0
#: The weight that the first guesses keep, so that rounds cannot drift to an unrelated clustering.
_ANCHOR = 0.5


def self_train(tasks: Tasks, seed: int, hint: Floats | None = None) -> Tasks:
    """`tasks` with soft labels on unlabelled rows.

    `hint` is (n, classes) scores from a joint model. Without it, the first guesses come from
    each task's own labels.
    """
    rng = np.random.default_rng(seed)
    shares, y = tasks.class_shares().copy(), tasks.y.copy()
    counts, has_class = tasks.class_counts(), tasks.task_classes()
    overall = (counts.sum(axis=0) + 1) / (counts.sum() + tasks.n_classes)
    for t in np.unique(tasks.row_task[~tasks.is_labelled]):
        known = tasks.is_labelled[tasks.rows(t)]
        if hint is None and np.count_nonzero(counts[t]) < 2:
            continue
        labelled = rng.permutation(np.flatnonzero(known))[: MAX_ROWS // 2]
        unlabelled = rng.permutation(np.flatnonzero(~known))[: MAX_ROWS - len(labelled)]
        rows = np.concatenate([labelled, unlabelled])
        cells = np.ix_(tasks.offsets[t] + rows, has_class[t])
        # A few labels say little about the class shares, so the other tasks' count as well.
        expected = (counts[t] + 10 * overall)[has_class[t]]
        shares[cells] = _propagate(
            tasks.matrix(t)[rows],
            shares[cells],
            len(labelled),
            expected / expected.sum(),
            None if hint is None else hint[cells][len(labelled) :],
        )
        guessed = tasks.offsets[t] + unlabelled
        y[guessed] = shares[guessed].argmax(axis=1)
    return replace(tasks, y=y, soft=shares)


def _propagate(
    X: Matrix, shares: Floats, n_labelled: int, expected: Floats, first: Floats | None
) -> Floats:
    """Fill in `shares` below its `n_labelled` labelled rows, starting from the scores `first`."""
    K = X @ X.T
    K = K.toarray() if sparse.issparse(K) else K
    # Centring stands in for an intercept.
    K = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
    ridge = _RIDGE * (np.trace(K) / len(K) or 1.0)
    known, unknown = slice(n_labelled), slice(n_labelled, None)
    inverse = shifted_inverse(K, ridge)(np.eye(len(K))[:, unknown]).T
    own = np.diag(inverse[:, unknown])[:, None]

    if first is None:
        system = K[known, known] + ridge * np.eye(n_labelled)
        first = K[unknown, known] @ np.linalg.solve(system, shares[known] - expected)
    scores = first
    for _ in range(ROUNDS):
        shares[unknown] = _soften(scores, expected)
        centred = shares - expected
        scores = _standardise(centred[unknown] - inverse @ centred / own)
        scores += _ANCHOR * _standardise(first)
    shares[unknown] = _soften(scores, expected)
    return shares


def _standardise(scores: Floats) -> Floats:
    scores = scores - scores.mean(axis=0)
    scores -= scores.mean(axis=1, keepdims=True)
    return scores / (scores.std() or 1.0)


def _soften(scores: Floats, expected: Floats) -> Floats:
    """Class shares for each row, whose mean over the rows is `expected` (Sinkhorn's scaling)."""
    shares = softmax(_SHARPNESS * _standardise(scores), axis=1) + 1e-12
    for _ in range(20):
        shares *= expected / shares.mean(axis=0)
        shares /= shares.sum(axis=1, keepdims=True)
    return shares
