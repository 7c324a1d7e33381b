"""A linear model's weights as the user would write them down."""

from typing import Any

import numpy as np

from jointfit.api_types import Coefficients, ModelInfo, Output, Weights
from jointfit.errors import ConflictError
from jointfit.methods import METHODS
from jointfit.model.blend import Blend
from jointfit.model.member import Member
from jointfit.schema.schema import Schema
from jointfit.types import Floats, Label


def linear_member(blend: Blend) -> Member | None:
    """The heaviest member with a weight for each column; in the label's own units if one is."""
    linear = [m for m in blend.heaviest_first if m.fit.head.task_weights(0)]
    linear = [m for m in linear if all(transform.has_coefficients for transform in m.transforms)]
    return min(linear, key=lambda member: member.fit.loss.link == "log", default=None)


def coefficients_of(info: ModelInfo, schema: Schema, blend: Blend, task: int) -> Coefficients:
    """Weights that add up to a member's prediction, or to its calibrated log-odds."""
    if (member := linear_member(blend)) is None:
        message = f"A model of `{info.method}` is not linear, so it has no coefficients."
        for name in filter(blend.members[0].params.get, ("nonlinear_features", "log_labels")):
            message = (
                f"This model has `{name}`, so no weights by column describe it. "
                "Submit its method and params again without them for a linear model."
            )
        raise ConflictError(message, code="not_linear")
    head, calibration = member.fit.head, member.calibration
    features, found = member.encoder.spaces[schema.space(task)], head.task_weights(task)
    assert found is not None
    W, intercepts, outputs = found
    scale, bias = (calibration.scale, calibration.bias) if calibration else (1.0, 0.0)
    labels: list[Label | None] = [None]
    meaning = "the log of the prediction" if member.fit.loss.link == "log" else "the prediction"
    if info.classes and info.positive_class is not None:
        labels, meaning = [info.positive_class], "the log-odds of `label`"
        if info.positive_class == info.classes[0]:
            scale, bias = -scale, -bias
    elif info.classes:
        labels, meaning = [info.classes[k] for k in outputs], "each class's score under a softmax"

    names = member.feature_names(schema.space(task), schema.inputs(task))
    n_encoded = len(names) - len(member.pipeline.feature_names())

    def in_user_units(W: Floats, intercepts: Floats, task: int) -> Floats:
        """(1 + features, outputs), with the intercepts first."""
        W, intercepts = member.pipeline.to_user_units(scale * W, scale * intercepts + bias, task)
        W[:n_encoded], intercepts = features.to_user_units(W[:n_encoded], intercepts)
        return np.vstack([intercepts, W])

    def errors_in_user_units(errors: Floats, task: int) -> Floats:
        """The change of units is affine, and the intercept's error is already taken at zero."""
        W, intercepts = errors[1:], errors[0]
        origin = in_user_units(0 * W, 0 * intercepts, task)
        moved = in_user_units(W, 0 * intercepts, task)
        moved[0] = in_user_units(0 * W, intercepts, task)[0]
        return np.abs(moved - origin)

    columns = {"": in_user_units(W, intercepts, task)}
    if (common := head.common_weights()) is not None:
        shared = in_user_units(common[0][:, outputs], common[1][outputs], task)
        columns["common"] = shared if METHODS[member.method].shares else np.zeros_like(shared)
        columns["deviation"] = columns[""] - columns["common"]
    if errors := METHODS[member.method].standard_errors(member.fit, task):
        columns["standard_errors"] = errors_in_user_units(errors[0], task)
        columns["common_standard_errors"] = errors_in_user_units(errors[1], task)

    listed = []
    for k, label in enumerate(labels):
        parts: dict[str, Any] = {
            part: Weights(intercept=values[0], weights=dict(zip(names, values[1:], strict=True)))
            for part, matrix in columns.items()
            for values in [matrix[:, k].tolist()]
        }
        listed.append(Output(label=label, **dict(parts.pop("")), **parts))
    units = " ".join(filter(None, [features.units, *(t.units for t in member.transforms)]))
    return Coefficients(
        task=info.tasks[task],
        units=f"{units} With the intercept they sum to {meaning}.",
        outputs=listed,
        member=member.info,
    )
