"""Predictions as JSON and as CSV."""

import csv
import re
from collections.abc import Collection, Sequence
from typing import IO, Any

import numpy as np
import orjson

from jointfit.display.result_frames import by_target
from jointfit.model.explanation import Explanation
from jointfit.model.predictor import Answer
from jointfit.types import Floats

#: What a spreadsheet would run. A signed number, such as the label +1, is harmless.
_FORMULA = re.compile(r"(?![+-][\d.,]*\d([eE][+-]?\d+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r\n])")


def dumps(reply: dict[str, Any]) -> bytes:
    # orjson takes arrays in C order itself, and hands the others to `default`.
    return orjson.dumps(reply, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)


def prediction_reply(
    answer: Answer | Explanation,
    model_id: str | None,
    task: str | None = None,
) -> dict[str, Any]:
    """The reply for one `task`, or else for rows of any tasks. It holds arrays: use `dumps`."""
    reply: dict[str, Any] = {"model_id": model_id}
    if task is not None:
        reply["task"] = task
    if answer.targets:
        shared = {"tasks": answer.tasks, "kept": answer.kept, "warnings": answer.warnings}
        replies = {name: prediction_reply(target, None) for name, target in answer.targets.items()}
        reply["targets"] = {
            name: {k: v for k, v in fields.items() if k not in ("model_id", *shared)}
            for name, fields in replies.items()
        }
        return reply | {field: value for field, value in shared.items() if value is not None}
    for field, value in vars(answer).items():
        if value is not None and field not in ("keys", "scored"):
            reply[field] = value
    if "totals" in reply:
        reply["totals"] = reply["totals"].model_dump(exclude_none=True)
    return reply


def write_csv(answer: Answer | Explanation, file: IO[str]) -> None:
    """A header, and one line for each row at full precision. `file` is opened with newline=""."""
    columns, writer = answer_columns(answer), csv.writer(file)
    writer.writerow(map(as_text, columns))
    cells = (map(float if isinstance(c, np.ndarray) else as_text, c) for c in columns.values())
    writer.writerows(zip(*cells, strict=True))


def answer_columns(
    answer: Answer | Explanation, reserved: Collection[str] = ()
) -> dict[str, Sequence[Any] | Floats]:
    """The answers, or else their totals, as columns. A kept one is renamed if its name is taken."""
    columns: dict[str, Any] = {"task": answer.tasks or []}
    if isinstance(answer, Answer) and answer.totals is not None:
        return dict(answer.totals.columns())
    if isinstance(answer, Answer) and answer.times is not None:
        columns["time"] = answer.times
    columns["prediction"] = answer.predictions
    if answer.targets:
        tables = {name: answer_columns(target) for name, target in answer.targets.items()}
        columns = ({"task": answer.tasks} if answer.tasks else {}) | by_target(tables)
    elif isinstance(answer, Explanation):
        names = [f"contribution_{name}" for name in answer.columns]
        while names[-1] in names[:-1]:  # A feature is called `task` too.
            names[-1] += "_"
        columns |= {"base": answer.base, **dict(zip(names, answer.contributions.T, strict=True))}
    else:
        if answer.probabilities is not None:
            names = [f"probability_{label}" for label in answer.classes or ()]
            columns |= zip(names, answer.probabilities.T, strict=True)
        if answer.lower is not None:
            columns |= {"lower": answer.lower, "upper": answer.upper}
        if answer.sets is not None:
            columns["set"] = [orjson.dumps(labels).decode() for labels in answer.sets]
    for name, cells in (answer.kept or {}).items():
        while name in columns or name in reserved:
            name = f"kept_{name}"
        columns[name] = cells
    return columns


def as_text(value: Any) -> Any:
    """With a leading quote, if a spreadsheet would run it as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
