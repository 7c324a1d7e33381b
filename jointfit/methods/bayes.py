"""A hierarchical linear model: wₜ ~ N(w₀, S), with w₀, S and the noise learned from the tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.losses import ClassLossName, loss_name, loss_named
from jointfit.methods.base import Fit, FitContext, Method, NonlinearFeatures, SelfTraining
from jointfit.methods.support.ridge import convergence_warnings, tolerance
from jointfit.parts.linear import LinearHead, append_columns
from jointfit.schemas import Diagnostics
from jointfit.solvers.hierarchical.posterior import (
    MAX_FULL_FEATURES,
    Covariance,
    Prior,
    fit_common_and_deviations,
    fit_deviations,
    learn_prior,
)
from jointfit.types import Floats, Problem


class BayesParams(SelfTraining, NonlinearFeatures):
    loss: ClassLossName | None = Field(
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

    def check(
        self, params: BayesParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        loss_name(params.loss, problem)

    def candidates(self, tasks: Tasks, params: BayesParams) -> list[BayesParams]:
        wide = tasks.X.shape[1] - tasks.n_nonlinear > MAX_FULL_FEATURES
        covariance = "isotropic" if wide else params.covariance
        loss = (params.loss or "squared") if wide else loss_name(params.loss, tasks.problem)
        return [params.model_copy(update={"loss": loss, "covariance": covariance})]

    def path(
        self, tasks: Tasks, candidates: Sequence[BayesParams], context: FitContext
    ) -> Iterator[Fit]:
        tasks = tasks.labelled()
        for params in candidates:
            loss = loss_named(params.loss, tasks.n_classes)
            prior, rounds = learn_prior(tasks, loss, params.covariance, context.seed)
            context.progress(0.7)
            common, deviations, converged = fit_common_and_deviations(
                tasks, prior, loss, tolerance(context)
            )
            yield Fit(
                _head(tasks, common, deviations),
                diagnostics=Diagnostics(converged=converged, iterations=rounds),
                state={
                    "common_variances": prior.common,
                    "S_factor": prior.factor,
                    "noise": np.array(prior.noise),
                },
                warnings=convergence_warnings(converged),
                loss=loss,
            )

    def extend(self, fit: Fit, params: BayesParams, new: Tasks, context: FitContext) -> Fit:
        assert isinstance(fit.head, LinearHead)
        state, new = fit.state, new.labelled()
        prior = Prior(state["common_variances"], state["S_factor"], float(state["noise"]))
        common = np.vstack([fit.head.intercepts_common, fit.head.W_common])
        deviations, converged = fit_deviations(new, prior, fit.loss, common, 1e-12)
        head = append_columns(fit.head, _head(new, common, deviations))
        return replace(fit, head=head, warnings=convergence_warnings(converged))


def _head(tasks: Tasks, common: Floats, deviations: Floats) -> LinearHead:
    """Every task gets every class: a tiny task lacks most of them only by chance."""
    T, width, K = deviations.shape
    weights = np.tile(common, T)
    weights[:width] += deviations.transpose(1, 0, 2).reshape(width, T * K)
    column_class = np.tile(np.arange(K), T) if K > 1 else tasks.columns()[1]
    column_task = np.repeat(np.arange(T), K)
    return LinearHead(weights[0], column_task, column_class, K, weights[1:], common[1:], common[0])
