"""Refusing a reply that would be too large, before any of it is worked out.

A few kilobytes of rows can ask for gigabytes: a probability for each of many classes, a feature for
each of many dimensions. Every route whose reply is built in memory says here what one row adds.
"""

import json
from collections.abc import Iterable

from jointfit.api_types import ModelInfo, TargetInfo
from jointfit.errors import LimitError
from jointfit.model.model import Model

#: About the longest that a number is in JSON, with its comma.
NUMBER_BYTES = 24


def text_bytes(values: Iterable[object]) -> int:
    """What the longest of these names or labels adds to a reply each time it is repeated."""
    return max(len(json.dumps(value)) for value in values) + 1


def prediction_bytes(info: ModelInfo | TargetInfo) -> int:
    """Of one row's prediction, with its probabilities."""
    if isinstance(info, ModelInfo) and info.targets:
        return sum(map(prediction_bytes, info.targets.values()))
    if info.classes is None:
        return NUMBER_BYTES
    return text_bytes(info.classes) + NUMBER_BYTES * len(info.classes)


def interval_bytes(info: ModelInfo | TargetInfo) -> int:
    """Of one row's prediction, with its bounds or its set of classes."""
    if isinstance(info, ModelInfo) and info.targets:
        return sum(map(interval_bytes, info.targets.values()))
    more = 2 * NUMBER_BYTES if info.classes is None else len(json.dumps(info.classes))
    return prediction_bytes(info) + more


def explanation_bytes(model: Model, one_task: bool) -> int:
    """Of one row's contributions. Rows of several tasks have one for the columns of each.

    The classes' probabilities count too: they are held on the way, though not sent.
    """
    if targets := model.info.targets:
        return sum(explanation_bytes(model.part(name), one_task) for name in targets)
    width = max(inputs.width for inputs in model.schema.spaces)
    if not one_task and not model.schema.shared:
        width += len({name for inputs in model.schema.spaces for name in inputs.names or ()})
    return text_bytes(model.info.classes or [0]) + NUMBER_BYTES * (
        width + 4 + len(model.info.classes or ())
    )


def check_reply(rows: int, row_bytes: int, limit: int, remedy: str | None = None) -> None:
    if rows * row_bytes > limit:
        remedy = remedy or f"Send at most {limit // row_bytes:,} rows at a time."
        raise LimitError(
            f"The reply would take about {rows * row_bytes:,} bytes, and the limit is {limit:,} "
            f"(JOINTFIT_MAX_REPLY_BYTES). {remedy}",
            code="reply_too_large",
        )
