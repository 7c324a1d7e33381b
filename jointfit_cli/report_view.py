"""A model's report, laid out for a person."""

from __future__ import annotations

import json
import math
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from jointfit.wording import some
from jointfit_cli.terminal import heading, printable, say, table
from jointfit_cli.views import long_table, settings, show_members

if TYPE_CHECKING:
    from jointfit.api_types import (
        Drift,
        Gain,
        Importance,
        Report,
        Scores,
        SearchPoint,
        SharedFeature,
        TaskGain,
    )

_EXTREMES = 5


def show_comparison(report: Report) -> None:
    """The model beside its baselines, and the verdict."""
    for part in report.parts or [report]:
        _show_scores(part, f" of {_task_names(part)}" if report.parts else "")
    say()
    paragraph(report.summary)


def _task_names(report: Report) -> str:
    return some([task.name for task in report.model.tasks])


def _show_scores(report: Report, whose: str) -> None:
    direction = "higher" if report.higher_is_better else "lower"
    heading(f"Held-out scores{whose} ({direction} {report.metric} is better)")
    baselines = [
        (name, scores, versus)
        for name, scores, versus in [
            ("independent", report.independent, report.versus_independent),
            ("pooled", report.pooled, report.versus_pooled),
            ("boosted trees", report.boosted, report.versus_boosted),
            ("last period", report.last_period, report.versus_last_period),
        ]
        if scores and versus
    ]
    sides = {"this model": report.model} | {name: scores for name, scores, _ in baselines}
    metrics = sorted(report.model.overall, key=lambda name: name != report.metric)
    rows: list[Sequence[object]] = [
        (metric, *(scores.overall.get(metric) for scores in sides.values())) for metric in metrics
    ]
    if baselines:
        against = [versus for *_, versus in baselines]
        rows.append((f"gain in {report.metric}", "", *map(_gain, against)))
        rows.append(("this model is", "", *(versus.verdict for versus in against)))
    table(["", *sides], rows)


def show_tasks(report: Report, everything: bool) -> None:
    """The tasks that gained and lost most against being trained alone."""
    for part in report.parts:
        show_tasks(part, everything)
    if report.parts or report.versus_independent is None:
        return
    ranked = sorted(report.versus_independent.tasks, key=lambda task: -(task.gain or 0))
    if everything:
        _gains(report, "Each task against training alone", ranked)
        return
    gained = [task for task in ranked if (task.gain or 0) > 0]
    lost = [task for task in reversed(ranked) if (task.gain or 0) < 0]
    for verb, tasks in ("gained", gained), ("lost", lost):
        title = f"Tasks that {verb} most against training alone"
        _gains(report, f"{title} ({len(tasks):,} of {len(ranked):,} {verb})", tasks[:_EXTREMES])


def _gains(report: Report, title: str, tasks: Sequence[TaskGain]) -> None:
    if not tasks or report.independent is None:
        return
    joint = {task.name: task for task in report.model.tasks}
    alone = {task.name: task.metrics.get(report.metric) for task in report.independent.tasks}
    heading(title)
    rows = [
        (
            task.name,
            joint[task.name].n,
            joint[task.name].metrics.get(report.metric),
            alone.get(task.name),
            _gain(task),
            task.verdict,
        )
        for task in tasks
    ]
    table(["task", "rows", report.metric, "alone", "gain", "verdict"], rows)


def show_details(report: Report, everything: bool) -> None:
    """What the model is made of, what its tasks share, and how its settings were chosen."""
    for part in report.parts:
        heading(f"The part of the model for {_task_names(part)}")
        show_details(part, everything)
    if report.parts:
        return
    show_members([member.model_dump() for member in report.members])
    if report.importance:
        heading("Columns by importance")
        ranked = [
            (_column(item), item.importance, f"{item.share:.0%}") for item in report.importance
        ]
        long_table(["column", "mean effect", "share"], ranked, everything, most=10)
    if report.coverage:
        heading("Intervals on held-out rows")
        levels = [
            (f"{entry.level:.0%}", f"{entry.coverage:.1%}", entry.width)
            for entry in report.coverage
        ]
        table(["level", "covered", "mean classes" if report.reliability else "mean width"], levels)
    if report.shared_features:
        heading("Shared features")
        features = enumerate(report.shared_features[: None if everything else _EXTREMES], 1)
        rows = [row for n, feature in features for row in _feature(n, feature, everything)]
        table(["", "importance", "top columns"], rows)
    if report.findings:
        heading("Findings")
        table([], [(name, _finding(value, everything)) for name, value in report.findings.items()])
    if report.search:
        heading("Search, best first")
        sign = -1 if report.higher_is_better else 1
        points = sorted(report.search, key=lambda at: (at.score is None, sign * (at.score or 0)))
        varied = _varied(points)
        trials = [
            (
                "chosen" if at.chosen else "dropped" * at.dropped,
                at.score,
                at.method,
                settings({key: at.params.get(key) for key in varied[at.method]}),
            )
            for at in points
        ]
        long_table(["", report.metric, "method", "searched"], trials, everything, most=12)
    heading("Validation")
    paragraph(report.validation.description)


def show_drift(columns: Sequence[Drift], everything: bool) -> None:
    """The columns that have drifted."""
    if drifted := [column for column in columns if column.drifted or everything]:
        heading("Drift from the training rows")
        rows = [
            (_column(column), column.distance, column.drifted, column.outside, column.missing)
            for column in drifted
        ]
        long_table(["column", "distance", "drifted", "outside", "missing"], rows, everything)
    elif columns:
        heading("No column has drifted from the training rows.")


def show_evaluation(found: Scores, everything: bool) -> None:
    """The columns that have drifted, and the comparison with another model."""
    show_drift(found.drift or (), everything)
    if versus := found.versus:
        heading(f"Gain in {versus.metric} over the other model")
        ranked = sorted(versus.tasks, key=lambda task: task.gain or 0)
        gains = [(task.name, _gain(task), task.verdict) for task in ranked]
        long_table(["task", "gain", "verdict"], gains, everything)
        say()
        paragraph(versus.summary)


def _column(item: Importance | Drift) -> str:
    return f"{item.task}: {item.column}" if item.task else item.column


def _feature(number: int, feature: SharedFeature, everything: bool) -> Iterator[Sequence[object]]:
    """One row, or one for each task where the tasks have their own columns."""
    lead: Sequence[object] = number, feature.importance
    for task, items in groupby(feature.columns, lambda item: item.task):
        columns = [f"{item.column} {item.weight:+.2f}" for item in items]
        yield *lead, (f"{task}: " if task else "") + ", ".join(columns[: None if everything else 4])
        lead = "", ""


def _varied(points: Sequence[SearchPoint]) -> dict[str, dict[str, None]]:
    """For each method, the parameters that its trials differ in."""
    first: dict[str, SearchPoint] = {}
    varied: dict[str, dict[str, None]] = {at.method: {} for at in points}
    for at in points:
        usual = first.setdefault(at.method, at).params
        varied[at.method] |= {key: None for key in at.params if at.params[key] != usual.get(key)}
    return varied


def _finding(value: object, everything: bool) -> str:
    if isinstance(value, dict):
        value = [f"{key}: {json.dumps(item, ensure_ascii=False)}" for key, item in value.items()]
    if isinstance(value, list) and value and isinstance(value[0], list):
        return " ".join(f"({_finding(group, everything)})" for group in value)
    if isinstance(value, list):
        return some(value, len(value) if everything else 8) or "none"
    return str(value)


def _gain(versus: Gain) -> str:
    """To the second digit of its standard error: any more would be noise."""
    gain, error = versus.gain, versus.standard_error
    if gain is None:
        return "-"
    if not error or error < 1e-6:
        return f"{gain:+.3g}"
    places = max(0, 1 - math.floor(math.log10(error)))
    return f"{gain:+,.{places}f} ± {error:,.{places}f}"


def paragraph(text: str) -> None:
    for line in textwrap.wrap(printable(text), max(40, min(96, shutil.get_terminal_size()[0] - 4))):
        say(f"  {line}")
