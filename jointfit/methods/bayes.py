"""A hierarchical linear model: wₜ ~ N(w₀, S), with w₀, S and the noise learned from the tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from pydantic import Field

from jointfit.api_types import Diagnostics
from jointfit.data.keys import NEW_LEVEL
from jointfit.data.tasks import Tasks
from jointfit.heads.linear import ColumnHead, LinearHead, append_columns
from jointfit.heads.sparse_linear import SparseLinearHead, is_worth_sparse
from jointfit.methods.auto import DataTraits, Entry, Role
from jointfit.methods.base import (
    Fit,
    FitContext,
    Method,
    QuantileParams,
    SelfTraining,
)
from jointfit.methods.support.one_view import ViewParams, single_views
from jointfit.methods.support.ridge import convergence_warnings, tolerance
from jointfit.solvers.hierarchical.effects import (
    LINEAR,
    MAX_FULL_FEATURES,
    SLOPES,
    ArrangedRows,
    Roles,
    is_wide,
    linear_columns,
)
from jointfit.solvers.hierarchical.evidence import Covariance, Evidence, Variances
from jointfit.solvers.hierarchical.mode import Mode
from jointfit.solvers.hierarchical.sample import on_fewer_columns, sample_for_evidence
from jointfit.solvers.hierarchical.standard_errors import standard_errors
from jointfit.targets.losses import LossName, loss_name, loss_named
from jointfit.targets.losses.data_fit import DataFit
from jointfit.types import Array, Floats

#: Beside a table's columns, a text is also tried with this weight.
_HEAVY_TEXT = 4.0


class BayesParams(SelfTraining, ViewParams, QuantileParams):
    loss: LossName | None = Field(
        None,
        description=f"By default `logistic` for classes on up to {MAX_FULL_FEATURES} features, and "
        "otherwise `squared`, which on wide data is as accurate and far quicker.",
    )
    covariance: Covariance = Field(
        "full",
        description="The form of S: `diagonal` has no covariances, and `isotropic` one variance "
        "for all slopes. "
        f"Past {MAX_FULL_FEATURES} features S is always isotropic.",
    )


class Bayes(Method[BayesParams]):
    name = "bayes"
    summary = "A hierarchical model that learns how much the tasks differ, with nothing to search."
    params = BayesParams
    takes_weights = True
    auto_text = ("words", "characters", "embeddings", "none")

    def auto_entries(self, data: DataTraits) -> Iterator[Entry]:
        if not data.tasks.shared or data.is_bare_series:
            return
        for entry in self._entries(data):
            yield entry
            if data.text not in (None, "none") and data.has_other_columns:
                yield Entry(entry.rank, entry.params | {"text_weight": _HEAVY_TEXT})
        is_forecast = data.is_dated and not (data.has_only_time or data.tasks.n_classes)
        if is_forecast and data.can_share and data.text in (None, "words", "embeddings"):
            # The others start from the recent level, which ages. This one follows the columns.
            timeless = {"covariance": "diagonal", "time_features": False}
            yield Entry(3, data.log_link | timeless)
            if data.log_labels:
                yield Entry(3, data.log_labels | timeless)

    def _entries(self, data: DataTraits) -> Iterator[Entry]:
        diagonal: dict[str, Any] = {"covariance": "diagonal"}
        if data.can_share:
            every_form = {"covariance": ["isotropic", "diagonal", "full"]}
            yield Entry(2, diagonal if data.is_dated else every_form)
            yield from (Entry(3, diagonal | view) for view in single_views(data))
        if data.log_labels:
            yield Entry(2, data.log_labels | diagonal)
        if data.log_link:
            yield Entry(3, data.log_link | diagonal)
        if data.can_self_train and data.text != "none":
            # Guessed labels help with words far more often than with a table's few columns.
            yield Entry(1 if data.is_wide else 3, {"self_training": True})

    def baselines(self, data: DataTraits) -> dict[Role, dict[str, Any]]:
        return {"linear": {}} if data.tasks.shared else {}

    def candidates(self, tasks: Tasks, params: BayesParams) -> list[BayesParams]:
        wide = is_wide(tasks)
        loss = loss_name(params.loss or ("squared" if wide else None), tasks.problem)
        covariance = "isotropic" if wide else params.covariance
        return [params.model_copy(update={"loss": loss, "covariance": covariance})]

    def path(
        self, tasks: Tasks, candidates: Sequence[BayesParams], context: FitContext
    ) -> Iterator[Fit]:
        tasks = tasks.informative()
        roles = Roles.of(tasks)
        n_weights = tasks.n_outputs * len(tasks)
        sparse = is_worth_sparse(n_weights * tasks.X.shape[1], n_weights * len(roles.own))
        for name, alike in groupby(candidates, lambda params: params.loss):
            loss = loss_named(name, tasks.n_classes, dict(candidates[0]))
            data = DataFit.of(loss, tasks)
            centre = data.constant()
            rows = sampled = ArrangedRows(tasks, roles, data.shifted(centre))
            n_factorisations = 1 if loss.quadratic else tasks.n_outputs
            sample, kept = sample_for_evidence(tasks, roles, n_factorisations, context.seed)
            if sample is not tasks:
                sampled = ArrangedRows(sample, kept, DataFit.of(loss, sample).shifted(centre))
            # Wide rows can fit any labels exactly, and soft labels are a smooth function of the
            # rows. The likelihood would then leave no noise, and with it no penalty.
            least_noise = 0.03 if roles.wide or tasks.n_classes else 1e-6
            evidence, start = Evidence(on_fewer_columns(sampled), least_noise, context.seed), None
            for params in alike:
                variances = evidence.learn(params.covariance)
                context.progress(0.5)
                same = len(sample.y) == len(tasks.y) and len(evidence.beta) == len(rows.A_group)
                if start is None and same:
                    start = evidence.scores, evidence.beta
                mode = Mode(rows, variances, tolerance(context), start)
                start, common = (mode.scores, mode.beta), mode.common()
                common[0] += centre
                state = _state(roles, variances)
                described = not (context.screening or tasks.n_nonlinear)
                if errors := described and standard_errors(mode, tasks.origin):
                    state["common_errors"], state["task_errors"] = errors.common, errors.tasks
                    state["common_covariance"] = errors.covariance
                yield Fit(
                    _head(tasks, mode, common, sparse),
                    diagnostics=Diagnostics(converged=mode.converged, iterations=evidence.rounds),
                    state=state,
                    warnings=convergence_warnings(mode.converged),
                    loss=loss,
                )

    def extend(self, fit: Fit, params: BayesParams, new: Tasks, context: FitContext) -> Fit:
        head, new = fit.head, new.informative()
        assert isinstance(head, LinearHead | SparseLinearHead)
        roles, variances = _restored(fit.state, new)
        scores, unfitted = new.X @ head.W_common + head.intercepts_common, new
        if (known := head.of_levels) is not None and new.levels is not None:
            is_new = new.levels >= len(known.weights) - 1
            scores += known.scores(new.X, np.where(is_new, NEW_LEVEL, new.levels)[new.row_task])
            unfitted = replace(new, levels=np.where(is_new, new.levels, NEW_LEVEL))
        data = DataFit.of(fit.loss, new).shifted(scores)
        mode = Mode(ArrangedRows(unfitted, roles, data, fixed=True), variances, 1e-12)
        common = np.vstack([head.intercepts_common, head.W_common])
        added = _head(new, mode, common, isinstance(head, SparseLinearHead), head.level_weights)
        head = replace(head, level_weights=added.level_weights)
        state = dict(fit.state)
        if "task_errors" in state:
            errors = standard_errors(mode, new.origin, state["common_covariance"])
            assert errors is not None
            state["task_errors"] = np.concatenate([state["task_errors"], errors.tasks])
        warnings = convergence_warnings(mode.converged)
        return replace(fit, head=append_columns(head, added), state=state, warnings=warnings)

    def standard_errors(self, fit: Fit, task: int) -> tuple[Floats, Floats] | None:
        if "task_errors" not in fit.state:
            return None
        common = fit.state["common_errors"].T
        own = common.copy()
        own[np.append(0, 1 + fit.state["own_columns"])] = fit.state["task_errors"][task].T
        return own, common

    def memory(self, tasks: Tasks, params: BayesParams) -> int:
        return 8 * tasks.n_outputs * (tasks.X.shape[1] + len(tasks) * len(linear_columns(tasks)))


def _state(roles: Roles, variances: Variances) -> dict[str, Array]:
    """`S_factor` is L, or for wide rows the deviations of a task's intercept and of a slope."""
    factor = np.linalg.cholesky(variances.S)
    return {
        "common_variances": variances.groups[:SLOPES],
        "S_factor": np.append(factor, variances.groups[SLOPES] ** 0.5) if roles.wide else factor,
        "noise": np.array(variances.noise),
        "own_columns": roles.own,
        "common_columns": roles.common,
    }


def _restored(state: dict[str, Array], new: Tasks) -> tuple[Roles, Variances]:
    # A model that names no own columns deviates in all its linear ones.
    own = state.get("own_columns", np.arange(new.X.shape[1] - new.n_nonlinear))
    factor, wide = state["S_factor"], state["S_factor"].ndim == 1
    S = np.array([[factor[0] ** 2]]) if wide else factor @ factor.T
    groups = np.append(state["common_variances"], factor[1] ** 2 if wide else 1)
    roles = Roles(own, state.get("common_columns", own[:0]), np.full(new.X.shape[1], LINEAR), wide)
    return roles, Variances(groups, S, float(state["noise"]))


def _head(
    tasks: Tasks, mode: Mode, common: Floats, sparse: bool, earlier_levels: Floats | None = None
) -> ColumnHead:
    """Every task gets every class: a tiny task lacks most of them only by chance."""
    own, deviations, levels = mode.rows.roles.own, mode.deviations(), dict[str, Any]()
    if tasks.levels is not None:
        earlier = deviations[:0] if earlier_levels is None else earlier_levels[:-1]
        weights = mode.level_deviations(max(tasks.levels.max() + 1, len(earlier)))
        weights[: len(earlier)] = earlier
        deviations += sum(weights[level] for level in tasks.levels.T)
        levels = {"level_weights": weights, "level_columns": own}
    T, _, K = deviations.shape
    column_class = np.tile(np.arange(K), T) if K > 1 else tasks.columns()[1]
    columns = (common[0] + deviations[:, 0]).ravel(), np.repeat(np.arange(T), K), column_class, K
    slopes = deviations[:, 1:].mT.reshape(T * K, len(own))
    if sparse:
        listed = np.full(T * K, len(own)), np.tile(own, T * K), slopes.ravel()
        return SparseLinearHead(*columns, common[1:], common[0], *listed, **levels)
    W = np.tile(common[1:], T)
    W[own] += slopes.T
    return LinearHead(*columns, W, common[1:], common[0], **levels)
