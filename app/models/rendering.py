"""Predictions as JSON and as CSV."""

import csv
import re
from collections.abc import Sequence
from itertools import repeat
from typing import IO, Any

import numpy as np
import orjson

from jointfit.model.model import Answer
from jointfit.types import Label

#: What a spreadsheet would run. A signed number, such as the label +1, is harmless.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r\n])")


def dumps(reply: dict[str, Any]) -> bytes:
    # orjson takes arrays in C order itself, and hands the others to `default`.
    return orjson.dumps(reply, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)


def prediction_reply(
    answer: Answer, model_id: str | None, classes: Sequence[Label] | None, task: str | None = None
) -> dict[str, Any]:
    """The reply for one `task`, or else for rows of any tasks. It holds arrays: use `dumps`."""
    reply: dict[str, Any] = {"model_id": model_id}
    if task is None:
        reply["tasks"] = answer.tasks
    else:
        reply["task"] = task
    reply["predictions"] = answer.predictions
    if answer.probabilities is not None:
        reply["classes"] = classes
        reply["probabilities"] = answer.probabilities
    reply["warnings"] = answer.warnings
    return reply


def write_csv(answer: Answer, classes: Sequence[Label] | None, file: IO[str]) -> None:
    """A header, and one line for each row at full precision. `file` is opened with newline=""."""
    writer = csv.writer(file)
    writer.writerow(["task", "prediction", *(f"probability_{label}" for label in classes or ())])
    shares = (
        repeat(()) if answer.probabilities is None else map(np.ndarray.tolist, answer.probabilities)
    )
    writer.writerows(
        [_as_text(task), _as_text(prediction), *row]
        for task, prediction, row in zip(
            answer.tasks or (), answer.predictions, shares, strict=False
        )
    )


def _as_text(value: Label) -> Label:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
