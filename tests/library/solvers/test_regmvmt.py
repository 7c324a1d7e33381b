from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest

from jointfit.methods.support.taskwise import own_tasks
from jointfit.solvers.factorisation import coupled_views
from jointfit.solvers.factorisation.regmvmt import RegMVMT
from jointfit.solvers.factorisation.views import TaskViews
from jointfit.targets.losses import loss_named
from tests.support.heterogeneous import own_features, stored

K, RIDGE = 3, 0.4
OVERLAPPING = [(0, 1, 2), (1, 3), (0, 2, 3)]
#: Every task eliminated, by rows or by features; some; and all by conjugate gradients.
LARGEST_ELIMINATED = (700, 10, 5, 0)


def problem(classes):
    tasks = own_features(1, classes)
    rng = np.random.default_rng(2)
    return own_tasks(tasks), [rng.random((X.shape[1], K)) for X in tasks.blocks], tasks.n_outputs


def solutions(monkeypatch, own, W, n_outputs, agreement, coupling, loss, held=None):
    for largest in LARGEST_ELIMINATED:
        monkeypatch.setattr(coupled_views, "LARGEST_ELIMINATED", largest)
        for as_sparse in (False, True) if loss == "squared" else (False,):
            yield RegMVMT(
                [TaskViews(stored(t.X, as_sparse), t.labelled, t.outputs, t.weights) for t in own],
                [task.labels for task in own],
                W,
                [task.X @ w for task, w in zip(own, W, strict=True)],
                n_outputs=n_outputs,
                ridge=RIDGE,
                agreement=agreement,
                loss=loss_named(loss, max(n_outputs, 2)),
            ).solve(coupling, 1e-11 if loss == "squared" else 1e-6, held)


def literal_least_squares(own, W, output, agreement, coupling, held):
    """The objective for one output, written term by term as the rows of one dense system."""
    members = [t for t, task in enumerate(own) if output in task.outputs]
    sizes = [size for t in members for size in (len(W[t]), K, 1)]
    pick = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
    u, v, b = (dict(zip(members, pick[i::3], strict=True)) for i in range(3))
    terms = []
    for t in members:
        L, P = own[t].X[own[t].labelled], own[t].X[~own[t].labelled]
        y = own[t].signs[:, list(own[t].outputs).index(output)]
        terms += [((L @ u[t] + L @ W[t] @ v[t]) / 2 + b[t], y)]
        terms += [(RIDGE**0.5 * u[t], 0), (RIDGE**0.5 * v[t], 0)]
        terms += [(agreement**0.5 * (P @ u[t] - P @ W[t] @ v[t]), 0)]
    if held is None:
        gamma = coupling / len(members)
        terms += [(gamma**0.5 * (v[t] - v[s]), 0) for t, s in combinations(members, 2)]
    else:
        terms += [(coupling**0.5 * v[t], coupling**0.5 * held[:, output]) for t in members]
    right = np.concatenate([np.broadcast_to(y, len(A)) for A, y in terms])
    x = np.linalg.lstsq(np.vstack([A for A, _ in terms]), right)[0]
    fits = {t: np.append((u[t] + W[t] @ v[t]) @ x / 2, b[t] @ x) for t in members}
    return fits, np.mean([v[t] @ x for t in members], axis=0)


@pytest.mark.parametrize("hold", [False, True])
@pytest.mark.parametrize(("agreement", "coupling"), [(0, 0), (0, 3), (0.7, 3), (5, 1e4)])
@pytest.mark.parametrize("classes", [2, OVERLAPPING])
def test_squared_loss_is_the_literal_system(monkeypatch, classes, agreement, coupling, hold):
    own, W, n_outputs = problem(classes)
    held = np.random.default_rng(3).normal(size=(K, n_outputs)) if hold else None
    literal = [
        literal_least_squares(own, W, c, agreement, coupling, held) for c in range(n_outputs)
    ]

    for found in solutions(monkeypatch, own, W, n_outputs, agreement, coupling, "squared", held):
        assert found.converged
        for t, task in enumerate(own):
            expected = np.column_stack([literal[c][0][t] for c in task.outputs])
            ours = np.vstack([found.weights[t], found.intercepts[t]])
            np.testing.assert_allclose(ours, expected, atol=1e-5)
        means = held if hold else np.column_stack([mean for _, mean in literal])
        np.testing.assert_allclose(found.v_mean, means, atol=1e-5)


@pytest.mark.parametrize("agreement", [0, 0.2])
@pytest.mark.parametrize("classes", [2, OVERLAPPING])
def test_logistic_loss_matches_cvxpy(monkeypatch, classes, agreement):
    own, W, n_outputs = problem(classes)
    coupling, total, weights, intercepts, v_of = 2.0, 0, [], [], {}
    for task, w in zip(own, W, strict=True):
        c = len(task.outputs)
        u, v, b = cp.Variable((len(w), c)), cp.Variable((K, c)), cp.Variable((1, c))
        L, P = task.X[task.labelled], task.X[~task.labelled]
        f = L @ (u + w @ v) / 2 + np.ones((len(L), 1)) @ b
        total += cp.sum(cp.logistic(f) if c == 1 else cp.log_sum_exp(f, axis=1))
        total -= cp.sum(cp.multiply(task.labels, f))
        total += RIDGE / 2 * (cp.sum_squares(u) + cp.sum_squares(v))
        total += agreement / 2 * cp.sum_squares(P @ (u - w @ v))
        weights.append((u + w @ v) / 2)
        intercepts.append(b)
        for j, output in enumerate(task.outputs):
            v_of.setdefault(output, []).append(v[:, j])
    for vs in v_of.values():
        total += coupling / len(vs) / 2 * sum(cp.sum_squares(a - b) for a, b in combinations(vs, 2))
    cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)

    for found in solutions(monkeypatch, own, W, n_outputs, agreement, coupling, "logistic"):
        assert found.converged
        for t in range(len(own)):
            np.testing.assert_allclose(found.weights[t], weights[t].value, atol=1e-3)
            apart = found.intercepts[t] - intercepts[t].value[0]
            # A softmax is the same for any shift of all its scores.
            assert apart == pytest.approx(apart.mean() if n_outputs > 1 else 0, abs=1e-2)
