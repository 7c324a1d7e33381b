"""Predictions, explanations, scores and coefficients as pandas frames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np

from jointfit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from jointfit.api_types import Coefficients, Comparison, Report, Scores

ReportPart: TypeAlias = Literal["tasks", "overall", "search", "importance", "coverage"]

INTERCEPT = "(intercept)"
_BASELINES = ("independent", "pooled", "boosted", "last_period")


@dataclass(frozen=True)
class RowKeys:
    """What ties answers to the rows that were given. Answers are equal whatever these are.

    Attributes:
        index: that of a pandas frame.
        tasks: one task or one a row, in the caller's own type.
    """

    index: Any = field(default=None, compare=False)
    tasks: Any = field(default=None, compare=False)

    def frame(self, columns: dict[str, Any], kept: Mapping[str, Any] | None) -> pd.DataFrame:
        import pandas as pd

        for name, cells in (kept or {}).items():
            columns[_unused(name, columns, "kept_{}")] = cells
        return pd.DataFrame(columns, index=self.index)


def of_predictions(answer: Any, keys: RowKeys) -> pd.DataFrame:
    """A model's answer or a service's reply, in the columns of `jointfit predict`."""
    columns = {"task": answer.tasks if keys.tasks is None else keys.tasks}
    columns["prediction"] = answer.predictions
    if answer.classes:
        names = [f"probability_{label}" for label in answer.classes]
        columns |= zip(names, np.transpose(answer.probabilities), strict=True)
    for name, own in (("lower", "lower"), ("upper", "upper"), ("set", "sets")):
        if (values := getattr(answer, own)) is not None:
            columns[name] = values
    return keys.frame(columns, answer.kept)


def of_explanation(explanation: Any, keys: RowKeys) -> pd.DataFrame:
    """`base` and each column's contribution. A row's sum, through the link, is its prediction."""
    columns = {_unused("base", explanation.columns): explanation.base}
    for name, own in zip(explanation.columns, np.transpose(explanation.contributions), strict=True):
        columns[_unused(name, columns)] = own
    return keys.frame(columns, explanation.kept)


def of_scores(scores: Scores) -> pd.DataFrame:
    return _frame([{"task": own.name, "n": own.n, **own.metrics} for own in scores.tasks])


def of_coefficients(coefficients: Coefficients) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for output in coefficients.outputs:
        parts = {"weight": output, "standard_error": output.standard_errors}
        parts |= {"common": output.common, "deviation": output.deviation}
        given = {name: own for name, own in parts.items() if own is not None}
        lead = {} if output.label is None else {"label": output.label}
        rows.append(lead | {"column": INTERCEPT} | {k: own.intercept for k, own in given.items()})
        rows += (
            lead | {"column": name} | {k: own.weights.get(name) for k, own in given.items()}
            for name in output.weights
        )
    return _frame(rows)


def baselines(report: Report) -> Iterator[tuple[str, Scores, Comparison]]:
    """Each that the report has: its name, its scores, and the model's gain over it."""
    for name in _BASELINES:
        scores, versus = getattr(report, name, None), getattr(report, f"versus_{name}", None)
        if scores is not None and versus is not None:
            yield name, scores, versus


def overall_rows(report: Report) -> list[dict[str, Any]]:
    """The model and then each baseline, with the report's own metric first."""
    metrics = sorted(report.model.overall, key=lambda name: name != report.metric)
    return [
        {"model": name}
        | {metric: scores.overall.get(metric) for metric in metrics}
        | {key: getattr(versus, key, None) for key in ("gain", "standard_error", "verdict")}
        for name, scores, versus in [("this model", report.model, None), *baselines(report)]
    ]


def task_rows(report: Report) -> list[dict[str, Any]]:
    """In the report's own metric."""
    metric = report.metric
    rows: dict[str, dict[str, Any]] = {
        own.name: {"task": own.name, "n": own.n, metric: own.metrics.get(metric)}
        for own in report.model.tasks
    }
    for name, scores, versus in baselines(report):
        for own in scores.tasks:
            rows[own.name][f"{metric}_{name}"] = own.metrics.get(metric)
        for gain in versus.tasks:
            fields = gain.model_dump(exclude={"name"})
            rows[gain.name] |= {f"{key}_{name}": value for key, value in fields.items()}
    return list(rows.values())


def of_report(report: Report, part: ReportPart) -> pd.DataFrame:
    if part not in get_args(ReportPart):
        raise InputError(f"A report has no part {part!r}. Use {', '.join(get_args(ReportPart))}.")
    if part in ("tasks", "overall"):
        return _frame(task_rows(report) if part == "tasks" else overall_rows(report))
    return _frame([item.model_dump() for item in getattr(report, part)])


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """A figure that is undefined is NaN, so that its column is numbers even if all are."""
    import pandas as pd

    return pd.DataFrame([{k: np.nan if v is None else v for k, v in row.items()} for row in rows])


def _unused(name: str, taken: Any, form: str = "{}_") -> str:
    while name in taken:
        name = form.format(name)
    return name
