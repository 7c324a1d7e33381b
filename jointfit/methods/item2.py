"""IteM² (He and Lawrence 2011), reconstructed: labels spread between rows and their features."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
from pydantic import Field

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.heads.propagation import PropagationHead
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.methods.support.grids import filled_in
from jointfit.methods.support.multiview import STOPPED_SHORT, coded_labels, view_design
from jointfit.solvers.multiview.item2 import propagate
from jointfit.targets.losses import loss_named
from jointfit.types import Floats


class IteM2Params(Params):
    label_weight: float | None = Field(
        None, gt=0, description="μ, how closely a row's score keeps to its label, or to 0."
    )
    task_coupling: float | None = Field(
        None, ge=0, description="c, how closely two tasks must agree on a feature's score."
    )


class IteM2(Method[IteM2Params]):
    name = "item2"
    summary = "Spreads labels between rows and features in each view, and through them to tasks."
    params = IteM2Params
    searched = ("label_weight", "task_coupling")
    problems = ("classification",)
    nonnegative = True
    linear = False

    def candidates(self, tasks: Tasks, params: IteM2Params) -> list[IteM2Params]:
        return filled_in(params, {"label_weight": (0.01, 1, 100), "task_coupling": (0.01, 1, 10)})

    def path(
        self, tasks: Tasks, candidates: Sequence[IteM2Params], context: FitContext
    ) -> Iterator[Fit]:
        design, labels = view_design(tasks), coded_labels(tasks)
        if design.matrix.data.min(initial=0) < 0:
            raise InputError(
                "Negative values in data: `item2` takes none. Rescale the features to start at 0, "
                "or use `preprocess: auto`."
            )
        for params in candidates:
            mu, c = cast(float, params.label_weight), cast(float, params.task_coupling)
            solved = propagate(design, labels, mu, c, 1e-3 if context.screening else 1e-10)
            thresholds, spreads = _thresholds(tasks, solved.scores, labels)
            yield Fit(
                PropagationHead(
                    solved.weights / spreads[:, None], -thresholds / spreads, design.view_of
                ),
                diagnostics=Diagnostics(converged=solved.converged),
                warnings=() if solved.converged else (STOPPED_SHORT,),
                loss=loss_named("squared", tasks.n_classes),
            )

    def memory(self, tasks: Tasks, params: IteM2Params) -> int:
        return 8 * super().memory(tasks, params) + 12 * tasks.n_values


def _thresholds(tasks: Tasks, scores: Floats, labels: Floats) -> tuple[Floats, Floats]:
    """Each task's thresholds and its scores' standard deviations, both (tasks, outputs).

    The share of a task's rows above a class's threshold is that class's share of its labels, or
    of all tasks' labels if it has none.
    """
    thresholds, spreads = np.zeros((2, len(tasks), scores.shape[1]))
    for t in np.unique(tasks.row_task):
        rows = tasks.rows(t)
        known = labels[rows][tasks.is_labelled[rows]]
        shares = ((known if len(known) else labels[tasks.is_labelled]) > 0).mean(axis=0)
        thresholds[t] = np.diag(np.quantile(scores[rows], 1 - shares, axis=0))
        spreads[t] = scores[rows].std(axis=0)
    return thresholds, np.where(spreads > 1e-9 * np.abs(thresholds), spreads, 1)
