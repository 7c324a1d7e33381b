"""Predictions as JSON and as CSV."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import IO, Any

import numpy as np
import orjson

from jointfit.model.explanation import Explanation
from jointfit.model.predictor import Answer
from jointfit.types import Floats, Label

#: What a spreadsheet would run. A signed number, such as the label +1, is harmless.
_FORMULA = re.compile(r"(?![+-][\d.,]*\d([eE][+-]?\d+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r\n])")


def dumps(reply: dict[str, Any]) -> bytes:
    # orjson takes arrays in C order itself, and hands the others to `default`.
    return orjson.dumps(reply, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)


def prediction_reply(
    answer: Answer | Explanation,
    model_id: str | None,
    classes: Sequence[Label] | None,
    task: str | None = None,
) -> dict[str, Any]:
    """The reply for one `task`, or else for rows of any tasks. It holds arrays: use `dumps`."""
    reply: dict[str, Any] = {"model_id": model_id}
    if task is not None:
        reply["task"] = task
    for field, value in vars(answer).items():  # `keys` are for data frames alone.
        if value is not None and field != "keys":
            reply[field] = value
    if "probabilities" in reply:
        reply["classes"] = classes
    return reply


def write_csv(answer: Answer | Explanation, classes: Sequence[Label] | None, file: IO[str]) -> None:
    """A header, and one line for each row at full precision. `file` is opened with newline=""."""
    columns: dict[str, Iterable[Any]] = {"task": map(_as_text, answer.tasks or ())}
    columns["prediction"] = map(_as_text, answer.predictions)
    if isinstance(answer, Explanation):
        columns["base"] = answer.base.tolist()
        names = [f"contribution_{name}" for name in answer.columns]
        while names[-1] in names[:-1]:  # A feature is called `task` too.
            names[-1] += "_"
        numbers: Floats | None = answer.contributions
    else:
        names, numbers = [f"probability_{label}" for label in classes or ()], answer.probabilities
    later = _asked_for(answer, {*columns, *names})
    writer = csv.writer(file)
    writer.writerow([*columns, *names, *map(_as_text, later)])
    parts = (
        zip(*columns.values(), strict=True),
        repeat(()) if numbers is None else map(np.ndarray.tolist, numbers),
        zip(*later.values(), strict=True) if later else repeat(()),
    )
    writer.writerows([*first, *row, *last] for first, row, last in zip(*parts, strict=False))


def _asked_for(answer: Answer | Explanation, taken: set[str]) -> dict[str, Iterable[Any]]:
    """The columns of an interval, and the kept ones under names that are not yet `taken`."""
    columns: dict[str, Iterable[Any]] = {}
    if isinstance(answer, Answer) and answer.lower is not None and answer.upper is not None:
        columns = {"lower": answer.lower, "upper": answer.upper}
    elif isinstance(answer, Answer) and answer.sets is not None:
        columns = {"set": (orjson.dumps(own).decode() for own in answer.sets)}
    for name, cells in (answer.kept or {}).items():
        while name in taken or name in columns:
            name = f"kept_{name}"
        columns[name] = map(_as_text, cells)
    return columns


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
