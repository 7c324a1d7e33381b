"""What the tasks have in common, in the user's column names."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from jointfit.api_types import Loading, Report, SharedFeature
from jointfit.heads.linear import LinearHead
from jointfit.methods.base import Fit
from jointfit.types import Floats, Matrix

_FEATURES_SHOWN = 10
_COLUMNS_SHOWN = 10
#: Where each task has its own columns, so many tasks are shown, with a few columns each.
_TASKS_SHOWN = 8
_TASK_COLUMNS_SHOWN = 4
_NAMES_LISTED = 200

#: The names of a task's encoded columns.
Columns: TypeAlias = Callable[[int], Sequence[str]]


def add_insight(report: Report, fit: Fit, columns: Columns, names: tuple[str, ...]) -> None:
    """Fill in the report's spectrum, shared features and findings."""
    report.findings = {
        key: _by_name(value, columns, names) if key.endswith("_features") else value
        for key, value in fit.findings.items()
    }
    if fit.space is not None:
        importance, profiles = fit.space.importance(), fit.space.class_profiles()
        shown = range(min(len(names), _TASKS_SHOWN) if fit.space.per_task else 1)
        loadings = [fit.space.loadings(t) for t in shown]
    elif (directions := _directions(fit)) is not None:
        importance, profiles, loadings = directions[0], None, [directions[1]]
    else:
        return
    order = np.argsort(-importance, kind="stable")
    report.spectrum = importance[order].tolist()
    count = _COLUMNS_SHOWN if len(loadings) == 1 else _TASK_COLUMNS_SHOWN
    report.shared_features = [
        SharedFeature(
            importance=importance[k],
            classes=None if profiles is None else profiles[k].tolist(),
            columns=[
                Loading(
                    column=columns(t)[j],
                    weight=weight,
                    task=names[t] if len(loadings) > 1 else None,
                )
                for t, matrix in enumerate(loadings)
                for j, weight in _largest(matrix, k, count)
            ],
        )
        for k in order[:_FEATURES_SHOWN]
    ]


def _directions(fit: Fit) -> tuple[Floats, Floats] | None:
    """For a linear model with no shared space: the singular values and vectors of its weights."""
    common = fit.head.common_weights()
    if common is None:
        return None
    W = fit.head.W if isinstance(fit.head, LinearHead) else common[0]
    # A spread of tasks gives the leading directions, at a cost that does not grow with them.
    W = W[:, np.unique(np.linspace(0, W.shape[1] - 1, 500).astype(int))]
    values, vectors = np.linalg.eigh(W.T @ W)
    kept = values > 1e-12 * values[-1]
    singular, vectors = np.sqrt(values[kept]), vectors[:, kept]
    vectors *= np.where(vectors.sum(axis=0) < 0, -1, 1)
    return singular / (singular.sum() or 1), W @ vectors / singular


def _largest(loadings: Matrix, feature: int, count: int) -> list[tuple[int, float]]:
    column = loadings[:, [feature]]
    weights = (column.toarray() if sparse.issparse(column) else column).ravel()
    top = np.argsort(-np.abs(weights), kind="stable")[:count]
    return [(int(j), float(weights[j])) for j in top if weights[j]]


def _by_name(found: Any, columns: Columns, tasks: tuple[str, ...], task: int = 0) -> Any:
    if isinstance(found, dict):
        number = {name: t for t, name in enumerate(tasks)}
        return {
            name: _by_name(value, columns, tasks, number[name]) for name, value in found.items()
        }
    return [columns(task)[j] for j in found[:_NAMES_LISTED]]
