import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

from jointfit.solvers.factorisation.nmf import TaskRows, factorise
from tests.support.heterogeneous import own_features, stored

ALPHAS = (1.0, 0.3, 4.0)
OVERLAPPING = [(0, 1, 2), (1, 3), (0, 2, 3)]


def rows_of(classes, as_sparse=False):
    tasks = own_features(0, classes)
    U = tasks.class_shares()
    return [
        TaskRows(stored(X, as_sparse), U[tasks.rows(t)], ALPHAS[t])
        for t, X in enumerate(tasks.blocks)
    ]


def literal_step(rows, W, V, H):
    """Equations 5, 6 and 7 as printed, with a task's absent classes left out."""
    W, V, above, below = list(W), list(V), np.zeros_like(H), np.zeros_like(H)
    for t, task in enumerate(rows):
        has = task.U.any(axis=0)
        G = (task.X.T @ task.U)[:, has]
        N = G @ H[:, has].T + task.alpha * task.X.T @ V[t]
        W[t] = W[t] * np.sqrt(N / ((W[t] @ W[t].T) @ N))
        above[:, has] += W[t].T @ G
        below[:, has] += W[t].T @ W[t] @ H[:, has]
        V[t] = V[t] * (task.X @ W[t]) / (V[t] @ W[t].T @ W[t])
    return W, V, H * above / below


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("classes", [2, OVERLAPPING])
def test_steps_are_the_papers_equations(classes, as_sparse):
    dense = rows_of(classes)
    start, end = (factorise(rows_of(classes, as_sparse), 5, tol=0, max_iter=n) for n in (1, 13))

    W, V, H = start.W, start.V, start.H
    for _ in range(12):
        W, V, H = literal_step(dense, W, V, H)

    for ours, literal in zip([*end.W, *end.V, end.H], [*W, *V, H], strict=True):
        np.testing.assert_allclose(ours, literal, rtol=1e-9)
    objective = sum(
        np.sum((task.X.T @ task.U - w @ H)[:, task.U.any(axis=0)] ** 2)
        + task.alpha * np.sum((task.X - v @ w.T) ** 2)
        for task, w, v in zip(dense, W, V, strict=True)
    )
    assert end.objective == pytest.approx(objective)
    assert end.orthogonality == pytest.approx(max(np.linalg.norm(w.T @ w - np.eye(5)) for w in W))
    assert (end.iterations, end.converged) == (13, False)


def test_without_classes_it_finds_planted_orthogonal_parts():
    rng = np.random.default_rng(0)
    basis = np.kron(np.eye(3), np.ones((4, 1))) * rng.uniform(0.5, 1, (12, 1))
    basis /= np.linalg.norm(basis, axis=0)
    X = rng.exponential(size=(60, 3)) ** 2 @ basis.T

    found = factorise([TaskRows(X, np.empty((60, 0)))], 3, tol=1e-5, max_iter=5000)

    assert found.converged
    assert found.orthogonality < 0.05
    assert (basis.T @ found.W[0]).max(axis=1) == pytest.approx(1, abs=0.02)


def test_a_held_h_is_kept():
    H = factorise(rows_of(2), 4, tol=0.01, max_iter=50).H
    assert np.array_equal(factorise(rows_of(2)[:1], 4, tol=0, max_iter=9, held_H=H.copy()).H, H)


@pytest.mark.parametrize("as_sparse", [False, True])
def test_empty_rows_columns_and_tasks_give_finite_factors(as_sparse):
    rows = rows_of(2)
    rows[0].X[[0, 20]], rows[0].X[:, 3], rows[1].X[:] = 0, 0, 0
    rows = [TaskRows(stored(task.X, as_sparse), task.U) for task in rows]

    with np.errstate(divide="raise", invalid="raise", over="raise"):
        found = factorise(rows, 4, tol=0, max_iter=200)

    assert all(np.isfinite(M).all() and M.min() >= 0 for M in [*found.W, *found.V, found.H])
    assert found.W[0][3] == pytest.approx(0)


def test_threads_change_no_bit():
    rng = np.random.default_rng(0)
    U = np.eye(2)[np.arange(200) % 2]
    rows = [TaskRows(sparse.random_array((200, 500), density=0.1, rng=rng), U) for _ in range(3)]
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(factorise(rows, 20, tol=0, max_iter=6))
    assert all(map(np.array_equal, [*found[0].W, found[0].H], [*found[1].W, found[1].H]))
