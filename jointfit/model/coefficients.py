"""A linear model's weights as the user would write them down."""

import numpy as np

from jointfit.errors import ConflictError
from jointfit.features.encoder import Encoder
from jointfit.losses.calibration import Calibration
from jointfit.methods import METHODS
from jointfit.parts.base import Head
from jointfit.schemas import Coefficients, ModelInfo, Output, Weights
from jointfit.types import Floats, Label


def coefficients_of(
    info: ModelInfo, encoder: Encoder, head: Head, calibration: Calibration | None, task: int
) -> Coefficients:
    """Weights that add up to the prediction, or to the calibrated log-odds."""
    own = head.task_weights(task)
    if own is None:
        raise ConflictError(
            f"A model of `{info.method}` is not linear, so it has no coefficients.",
            code="not_linear",
        )
    W, intercepts, outputs = own
    scale, bias = (calibration.scale, calibration.bias) if calibration else (1.0, 0.0)
    labels: list[Label | None] = [None]
    meaning = "the prediction"
    if info.classes and info.positive_class is not None:
        labels, meaning = [info.positive_class], "the log-odds of `label`"
        if info.positive_class == info.classes[0]:
            scale, bias = -scale, -bias
    elif info.classes:
        labels, meaning = [info.classes[k] for k in outputs], "each class's score under a softmax"

    names = list(encoder.feature_names(task))
    W, intercepts, units = encoder.to_user_units(scale * W, scale * intercepts + bias, task)

    def weights(matrix: Floats, constants: Floats, k: int) -> Weights:
        named = dict(zip(names, matrix[:, k].tolist(), strict=True))
        return Weights(intercept=float(constants[k]), weights=named)

    listed = [
        Output(label=label, **dict(weights(W, intercepts, k))) for k, label in enumerate(labels)
    ]
    common = head.common_weights()
    if common is not None:
        W0, b0, _ = encoder.to_user_units(
            scale * common[0][:, outputs], scale * common[1][outputs] + bias, task
        )
        if not METHODS[info.method].shares:
            W0, b0 = np.zeros_like(W0), np.zeros_like(b0)
        for k, output in enumerate(listed):
            output.common, output.deviation = (
                weights(W0, b0, k),
                weights(W - W0, intercepts - b0, k),
            )
    return Coefficients(
        task=info.tasks[task],
        units=f"{units} With the intercept they sum to {meaning}.",
        outputs=listed,
    )
