"""Predictions, explanations, scores and coefficients as pandas frames."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
from pydantic import BaseModel

from jointfit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Json: TypeAlias = Mapping[str, Any]
ReportPart: TypeAlias = Literal["tasks", "overall", "search", "importance", "coverage"]

INTERCEPT = "(intercept)"
_GAIN_FIELDS = ("gain", "standard_error", "verdict")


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
    if answer.targets:
        return _of_targets(answer, keys, lambda target: of_predictions(target, RowKeys(tasks="")))
    columns = {"task": answer.tasks if keys.tasks is None else keys.tasks}
    columns |= {} if answer.times is None else {"time": answer.times}
    columns["prediction"] = answer.predictions
    if answer.classes:
        names = [f"probability_{label}" for label in answer.classes]
        columns |= zip(names, np.transpose(answer.probabilities), strict=True)
    for name, attribute in (("lower", "lower"), ("upper", "upper"), ("set", "sets")):
        if (values := getattr(answer, attribute)) is not None:
            columns[name] = values
    return keys.frame(columns, answer.kept)


def of_explanation(explanation: Any, keys: RowKeys) -> pd.DataFrame:
    """`base` and each column's contribution. A row's sum, through the link, is its prediction."""
    if explanation.targets:
        return _of_targets(explanation, keys, _of_contributions)
    columns = {_unused("base", explanation.columns): explanation.base}
    for name, values in zip(
        explanation.columns, np.transpose(explanation.contributions), strict=True
    ):
        columns[_unused(name, columns)] = values
    return keys.frame(columns, explanation.kept)


def by_target(tables: Mapping[str, Any]) -> dict[str, Any]:
    """The columns of each label column's table, with its name after their first word."""
    columns: dict[str, Any] = {}
    for target, table in tables.items():
        for name in (name for name in table if name != "task"):
            kind, *rest = name.split("_", 1)
            columns[_unused("_".join([kind, target, *rest]), columns)] = table[name]
    return columns


def _of_targets(result: Any, keys: RowKeys, table_of: Callable[[Any], Any]) -> pd.DataFrame:
    columns = by_target({name: table_of(target) for name, target in result.targets.items()})
    tasks = {"task": result.tasks if keys.tasks is None else keys.tasks} if result.tasks else {}
    return keys.frame(tasks | {k: np.asarray(values) for k, values in columns.items()}, result.kept)


def _of_contributions(explanation: Any) -> dict[str, Any]:
    table = of_explanation(explanation, RowKeys())
    return {f"contribution_{name}" if j else "base": table[name] for j, name in enumerate(table)}


def of_scores(scores: BaseModel) -> pd.DataFrame:
    tasks = scores.model_dump()["tasks"]
    return _frame([{"task": task["name"], "n": task["n"], **task["metrics"]} for task in tasks])


def of_coefficients(coefficients: BaseModel) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for output in coefficients.model_dump()["outputs"]:
        parts = {"weight": output, "standard_error": output["standard_errors"]}
        parts |= {"common": output["common"], "deviation": output["deviation"]}
        given = [(key, part) for key, part in parts.items() if part is not None]
        lead = {} if output["label"] is None else {"label": output["label"]}
        rows.append(lead | {"column": INTERCEPT} | {key: part["intercept"] for key, part in given})
        rows += (
            lead | {"column": name} | {key: part["weights"].get(name) for key, part in given}
            for name in output["weights"]
        )
    return _frame(rows)


def baselines(report: Json) -> Iterator[tuple[str, Json, Json]]:
    """Each baseline that the report has: its name, its scores, and the model's gain over it."""
    for key, versus in report.items():
        if (name := key.removeprefix("versus_")) != key and versus and report[name]:
            yield name, report[name], versus


def overall_rows(report: Json) -> list[dict[str, Any]]:
    """The model and then each baseline, with the report's own metric first."""
    metrics = sorted(report["model"]["overall"], key=lambda name: name != report["metric"])
    return [
        {"model": name}
        | {metric: scores["overall"].get(metric) for metric in metrics}
        | {key: versus.get(key) for key in _GAIN_FIELDS}
        for name, scores, versus in [("this model", report["model"], {}), *baselines(report)]
    ]


def task_rows(report: Json) -> list[dict[str, Any]]:
    """In the report's own metric."""
    metric = report["metric"]
    rows = {
        task["name"]: {"task": task["name"], "n": task["n"], metric: task["metrics"].get(metric)}
        for task in report["model"]["tasks"]
    }
    for name, scores, versus in baselines(report):
        for task in scores["tasks"]:
            rows[task["name"]][f"{metric}_{name}"] = task["metrics"].get(metric)
        for task in versus["tasks"]:
            rows[task["name"]] |= {f"{key}_{name}": task[key] for key in _GAIN_FIELDS}
    return list(rows.values())


def of_report(report: BaseModel, part: ReportPart) -> pd.DataFrame:
    if part not in get_args(ReportPart):
        raise InputError(f"A report has no part {part!r}. Use {', '.join(get_args(ReportPart))}.")
    fields = report.model_dump()
    if part in ("tasks", "overall"):
        return _frame(task_rows(fields) if part == "tasks" else overall_rows(fields))
    return _frame(fields[part])


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """A figure that is undefined is NaN, so that its column is numbers even if all are."""
    import pandas as pd

    return pd.DataFrame([{k: np.nan if v is None else v for k, v in row.items()} for row in rows])


def _unused(name: str, taken: Any, form: str = "{}_") -> str:
    while name in taken:
        name = form.format(name)
    return name
