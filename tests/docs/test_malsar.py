"""Each row of docs/malsar.md, against the other package's own objective as CVXPY solves it."""

import re
from dataclasses import replace
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

from jointfit.methods import METHODS
from jointfit.methods.base import FitContext
from tests.support.convex import cluster_term, feature_norms, random_tasks

PAGE = (Path(__file__).parents[2] / "docs" / "malsar.md").read_text()
#: Their weights, as multiples of a unit that leaves every term in play.
WEIGHTS = {"rho1": 1.0, "rho2": 0.7, "rho3": 0.5, "rho_L2": 0.2, "lambda1": 1.0, "lambda2": 0.7}
WEIGHTS |= {"Lam1": 1.0, "Lam2": 0.2}
STEPS = np.eye(4, 3) - np.eye(4, 3, -1)
GRAPHS = {"SRMTL": np.c_[STEPS * [1, 2, 0.5], [1, 0, -1, 0]], "Graph": np.eye(4) - 1 / 4}


def rows(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[1:]]


def code(cell):
    return re.findall("`(.*?)`", cell)


def cases():
    for first, _, method, params in rows("MALSAR"):
        prefix, name = code(first)[0].split("_")
        for loss in ("Least", "Logistic") if prefix == "*" else (prefix,):
            yield f"{loss}_{name}", code(method)[0], params
    for first, _, method, params in rows("RMTL"):
        for problem in ("regression", "classification"):
            yield f"RMTL, {problem}_{code(first)[0]}", code(method)[0], params


def their_loss(family, name, tasks, W, C):
    total = 0
    for t in range(len(tasks)):
        X, y = tasks.matrix(t), tasks.y[tasks.rows(t)]
        if family == "Least":
            half = 1 if name in ("Dirty", "rMTFL", "RMTL") else 0.5
            total += half * cp.sum_squares(y - X @ W[:, t])
        elif tasks.n_classes:
            total += cp.sum(cp.logistic(-cp.multiply(2 * y - 1, X @ W[:, t] + C[t]))) / len(y)
        else:
            total += 0.5 * cp.sum_squares(y - X @ W[:, t] - C[t]) / len(y)
    return total


def their_penalty(name, W, w, in_R):
    """The expression and its constraints. `w` holds the weights by their names there."""
    first, ridge = (w["Lam1"], w["Lam2"]) if in_R else (w["rho1"], w["rho_L2"])
    if name in ("CMTL", "CASO"):
        return cluster_term(W if name == "CMTL" else W.T, first, ridge if in_R else w["rho2"], 2)
    P, squares, lasso = cp.Variable(W.shape), cp.sum_squares, lambda A: cp.sum(cp.abs(A))
    l21, Q, R = feature_norms, W - P, GRAPHS.get(name, STEPS)
    return {
        "Lasso": first * lasso(W) + ridge * squares(W),
        "L21": first * l21(W) + ridge * squares(W),
        "Trace": first * cp.normNuc(W) + ridge * squares(W),
        "Graph": first * squares(W @ R) + ridge * squares(W),
        "SRMTL": first * squares(W @ R) + w["rho2"] * lasso(W) + ridge * squares(W),
        "TGL": first * squares(W) + w["rho2"] * squares(W @ R) + w["rho3"] * l21(W),
        "CFGLasso": first * lasso(W) + w["rho2"] * lasso(W @ R) + w["rho3"] * l21(W),
        "Dirty": w["lambda1"] * cp.sum(cp.max(cp.abs(P), axis=1)) + w["lambda2"] * lasso(Q),
        "rMTFL": w["lambda1"] * l21(P) + w["lambda2"] * l21(Q.T),
        "RMTL": first * cp.normNuc(P) + w["rho2"] * l21(Q.T),
    }[name], []


@pytest.mark.parametrize(("function", "method", "params"), list(cases()), ids=lambda s: s[:30])
def test_the_converted_fit_reaches_their_optimum(function, method, params):
    family, name = function.split("_")
    classes = family in ("Logistic", "RMTL, classification")
    tasks = random_tasks(2 * classes, sizes=(11, 9, 14, 20), d=5)
    weights = {key: value * (2 if family == "Least" else 0.05) for key, value in WEIGHTS.items()}

    def least(W, C):
        penalty, constraints = their_penalty(name, W, weights, family.startswith("RMTL"))
        objective = cp.Minimize(their_loss(family, name, tasks, W, C) + penalty)
        return cp.Problem(objective, constraints).solve(solver="CLARABEL", canon_backend="SCIPY")

    optimum = least(W := cp.Variable((5, 4)), cp.Variable(4))
    _, _, row_weights, settings, c = next(
        row
        for row in rows("The loss")
        if row[0] == family or {function, f"{family}_*"} & set(code(row[0]))
    )
    R = GRAPHS.get(name, STEPS)
    known = weights | {
        "c": int(c),
        "k": 2,
        "size": (feature_norms if name == "L21" else cp.normNuc)(W).value,
        "edges": [(f"t{s}", f"t{t}", -R[s] @ R[t]) for s in range(4) for t in range(s)],
    }
    given = eval(f"dict({', '.join(code(settings) + code(params))})", known)
    if row_weights != "none":
        tasks = replace(tasks, weights=1 / np.diff(tasks.offsets)[tasks.row_task])
    ours = METHODS[method]
    (complete,) = ours.candidates(tasks, ours.params(**given))
    head = ours.fit(tasks, complete, FitContext()).head
    assert least(cp.Constant(head.W), head.intercepts) == pytest.approx(optimum, rel=1e-6)
