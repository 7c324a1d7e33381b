"""A linear model's weights as the user would write them down."""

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
    linear = [m for m in blend.heaviest_first if not m.feature_map and m.fit.head.task_weights(0)]
    return min(linear, key=lambda member: member.fit.loss.link == "log", default=None)


def coefficients_of(info: ModelInfo, schema: Schema, blend: Blend, task: int) -> Coefficients:
    """Weights that add up to a member's prediction, or to its calibrated log-odds."""
    if (member := linear_member(blend)) is None:
        message = f"A model of `{info.method}` is not linear, so it has no coefficients."
        if blend.members[0].feature_map:
            message = (
                "This model has `nonlinear_features`, so no weights by column describe it. "
                "Submit its method and params again without them for a linear model."
            )
        raise ConflictError(message, code="not_linear")
    head, calibration = member.fit.head, member.calibration
    encoder, space, own = member.encoder, schema.space(task), head.task_weights(task)
    assert own is not None
    W, intercepts, outputs = own
    scale, bias = (calibration.scale, calibration.bias) if calibration else (1.0, 0.0)
    labels: list[Label | None] = [None]
    meaning = "the log of the prediction" if member.fit.loss.link == "log" else "the prediction"
    if info.classes and info.positive_class is not None:
        labels, meaning = [info.positive_class], "the log-odds of `label`"
        if info.positive_class == info.classes[0]:
            scale, bias = -scale, -bias
    elif info.classes:
        labels, meaning = [info.classes[k] for k in outputs], "each class's score under a softmax"

    names = encoder.names(space, schema.inputs(task))
    W, intercepts, units = encoder.to_user_units(space, scale * W, scale * intercepts + bias)
    start = np.zeros((len(W), 1))
    if encoder.time and encoder.time.starts:
        start[-2:] = 1
    W = W + start

    def weights(matrix: Floats, constants: Floats, k: int) -> Weights:
        named = dict(zip(names, matrix[:, k].tolist(), strict=True))
        return Weights(intercept=float(constants[k]), weights=named)

    listed = [
        Output(label=label, **dict(weights(W, intercepts, k))) for k, label in enumerate(labels)
    ]
    common = head.common_weights()
    if common is not None:
        W0, b0, _ = encoder.to_user_units(
            space, scale * common[0][:, outputs], scale * common[1][outputs] + bias
        )
        W0 = W0 + start
        if not METHODS[member.method].shares:
            W0, b0 = np.zeros_like(W0), np.zeros_like(b0)
        for k, output in enumerate(listed):
            output.common, output.deviation = (
                weights(W0, b0, k),
                weights(W - W0, intercepts - b0, k),
            )
    if errors := METHODS[member.method].standard_errors(member.fit, task):
        of_task, of_common = (
            (encoder.to_user_units(space, each[1:], each[0])[0], each[0])
            for each in abs(scale) * np.array(errors)
        )
        for k, output in enumerate(listed):
            output.standard_errors = weights(*of_task, k)
            output.common_standard_errors = weights(*of_common, k)
    return Coefficients(
        task=info.tasks[task],
        units=f"{units} With the intercept they sum to {meaning}.",
        outputs=listed,
        member=member.info,
    )
