"""The scores and the report of a model of several label columns, from those of its parts."""

from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from jointfit.api_types import Comparison, Report, Scores, TaskScores, UpdateReport
from jointfit.data.keys import split_task
from jointfit.targets.metrics import BY_TASK
from jointfit.wording import distinct, figure, listed

C = TypeVar("C", bound=Comparison)


def joined_scores(parts: Sequence[Scores], columns: Collection[str]) -> Scores:
    """A metric's overall value is over the tasks that have it."""
    targets = {}
    for part in parts:
        by_column: dict[str, list[TaskScores]] = {}
        for task in part.tasks:
            by_column.setdefault(split_task(task.name, columns)[1] or task.name, []).append(task)
        for column, tasks in by_column.items():
            targets[column] = part.overall if len(by_column) == 1 else _pooled(tasks)
    fields: dict[str, Any] = {"targets": {c: targets[c] for c in columns if c in targets}}
    if len(parts) > 1:
        tasks = [task for part in parts for task in part.tasks]
        having = [metric for part in parts for metric in part.overall]
        unique = {m: v for part in parts for m, v in part.overall.items() if having.count(m) == 1}
        errors = {m: v for part in parts for m, v in part.standard_errors.items() if m in unique}
        fields |= {"tasks": tasks, "overall": _pooled(tasks) | unique, "standard_errors": errors}
        fields["by_key"] = _joined_by_key(parts)
        fields["warnings"] = distinct([text for part in parts for text in part.warnings])
        if versus := [part.versus for part in parts if part.versus]:
            summary = " ".join(
                _about(comparison.tasks, columns, comparison.summary) for comparison in versus
            )
            totals = {"summary": summary, "n": sum(comparison.n for comparison in versus)}
            fields["versus"] = _joined_comparison(versus).model_copy(update=totals)
    return parts[0].model_copy(update=fields)


def joined_report(parts: Sequence[Report], columns: Collection[str]) -> Report:
    """Its tasks are those of all the parts. What cannot be joined is the first part's."""
    fields: dict[str, Any] = {}
    for name in Report.model_fields:
        values = [getattr(part, name) for part in parts]
        if isinstance(values[0], Scores | Comparison) and None in values:
            fields[name] = None
        elif isinstance(values[0], Scores):
            fields[name] = joined_scores(values, columns)
        elif isinstance(values[0], Comparison) and len(parts) > 1:
            fields[name] = _joined_comparison(values)
    if len(parts) > 1:
        fields["parts"], fields["sharing_helped"] = parts, any(p.sharing_helped for p in parts)
        fields["summary"] = " ".join(_about(p.model.tasks, columns, p.summary) for p in parts)
        if updates := [part.update for part in parts if part.update]:
            previous = [update.previous for update in updates if update.previous]
            counts = ("n_new", "n_repeated", "n_replaced")
            fields["update"] = UpdateReport(
                **{name: sum(getattr(update, name) for update in updates) for name in counts},
                new_tasks=[name for update in updates for name in update.new_tasks],
                previous=joined_scores(previous, columns) if previous else None,
                summary=updates[0].summary,
            )
    return parts[0].model_copy(update=fields)


def with_known_labels(scores: Scores, informed: Scores) -> Scores:
    """`informed` are for the same rows as `scores`, given each row's other labels."""
    changed = informed.model_dump(include={"overall", "standard_errors", "targets"})
    alone = scores.model_copy(update={"versus": None, "drift": None, "warnings": []})
    return scores.model_copy(
        update=changed | {"tasks": informed.tasks, "without_known_labels": alone}
    )


def on_known_labels(scores: Scores, metric: str) -> str:
    assert scores.without_known_labels is not None
    given, alone = (each.overall[metric] or 0 for each in (scores, scores.without_known_labels))
    return (
        f"Given each row's other labels, the held-out {metric} goes from {figure(alone)} to "
        f"{figure(given)}. The figures before this are without them."
    )


def _about(tasks: Sequence[Any], columns: Collection[str], text: str) -> str:
    names = dict.fromkeys(split_task(task.name, columns)[1] or task.name for task in tasks)
    return f"For {listed(list(names), 'label column')}: {text}"


def _joined_comparison(parts: Sequence[C]) -> C:
    """Gains in different units do not add up. One part that is worse makes the whole so."""
    verdict = min((part.verdict for part in parts), key=["worse", "better", "unclear"].index)
    tasks = [task for part in parts for task in part.tasks]
    fields = {"gain": None, "standard_error": None, "verdict": verdict, "tasks": tasks}
    return parts[0].model_copy(update=fields | {"by_key": _joined_by_key(parts)})


def _joined_by_key(parts: Sequence[Scores | Comparison]) -> dict[str, list[Any]]:
    return {c: [entry for part in parts for entry in part.by_key[c]] for c in parts[0].by_key}


def _pooled(tasks: Sequence[TaskScores]) -> dict[str, float | None]:
    """Means over the tasks' rows, or over the tasks for a metric that is defined so."""
    pooled: dict[str, float | None] = {}
    for metric in dict.fromkeys(metric for task in tasks for metric in task.metrics):
        pairs = [(v, task.n) for task in tasks if (v := task.metrics.get(metric)) is not None]
        values, n = np.reshape(pairs, (-1, 2)).T
        power, by_task = 1 + (metric == "rmse"), metric in BY_TASK
        mean = np.average(values**power, weights=None if by_task else n) if pairs else None
        pooled[metric] = None if mean is None else float(mean ** (1 / power))
    return pooled
