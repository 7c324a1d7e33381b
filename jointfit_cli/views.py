"""Data sets, jobs, models and scores, laid out for a person."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jointfit.wording import some
from jointfit_cli.terminal import cell, count, heading, say, table

if TYPE_CHECKING:
    from jointfit.api_types import Scores
    from jointfit.client import Job, RemoteDataset, RemoteModel

_ITEMS_SHOWN = 4


def long_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], everything: bool, most: int = 30
) -> None:
    table(header, rows if everything else rows[:most])
    if not everything and len(rows) > most:
        say(f"  and {len(rows) - most:,} more; --all shows them")


def setting(value: object) -> str:
    """As it is typed after `--param NAME=`."""
    if type(value) is float:
        return f"{value:.4g}"
    if isinstance(value, list):
        items = [json.dumps(item, ensure_ascii=False) for item in value]
        return f"[{some(items, _ITEMS_SHOWN)}]"
    return str(value) if type(value) is int else cell(value)


def settings(params: Mapping[str, Any]) -> str:
    given = ((name, value) for name, value in params.items() if value is not None)
    return " ".join(f"{name}={setting(value)}" for name, value in given)


def method(model: RemoteModel) -> str:
    """For a blend, with each member's share."""
    if not (members := _heaviest_first(model.params.get("members", ()))):
        return model.method
    shares = (
        f"{member['weight']:.0%} {member['method']}" for member in members if member["weight"]
    )
    return f"blend ({' + '.join(shares)})"


def _heaviest_first(members: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return sorted(members, key=lambda member: -member["weight"])


def show_members(members: Sequence[Mapping[str, Any]]) -> None:
    if len(members) < 2:
        return
    heading("Members of the blend")
    rows = [
        (f"{member['weight']:6.1%}", member["method"], settings(member["params"]))
        for member in _heaviest_first(members)
    ]
    table(["weight", "method", "params"], rows)
    if not all(member["weight"] for member in members):
        say("  A member of no weight is kept for `jointfit coefficients`.")


def size(dataset: RemoteDataset) -> str:
    rows = sum(task.n_rows for task in dataset.tasks)
    labelled = sum(task.n_labelled for task in dataset.tasks)
    widths = sorted({task.n_features for task in dataset.tasks})
    narrowest = f"{widths[0]:,} to " if len(widths) > 1 else ""
    return (
        f"{count(len(dataset.tasks), 'task')}, {count(rows, 'row')} "
        f"({'all' if labelled == rows else f'{labelled:,}'} labelled), "
        f"{narrowest}{count(widths[-1], 'feature')}"
    )


def columns_by_kind(dataset: RemoteDataset) -> list[str]:
    kinds: dict[str, list[str]] = {}
    for column in dataset.columns:
        kinds.setdefault(column["kind"], []).append(column["name"])
    keys = [column for column in dataset.columns if column["kind"] == "task"]
    relations = [f"{key['name']}: {key.get('note')}" for key in keys] if len(keys) > 1 else []
    return [*(f"{kind}: {some(names)}" for kind, names in kinds.items()), *relations]


def show_dataset(dataset: RemoteDataset, everything: bool) -> None:
    say(f"Data set {dataset.id}", bold=True)
    facts = {
        "name": dataset.name,
        "size": size(dataset),
        "problem": dataset.problem or "either: say which with --problem when training",
        "feature space": dataset.feature_space,
        "created": dataset.created_at,
    }
    _facts(facts, dataset.warnings)
    if dataset.columns:
        heading("Columns")
        columns = [(item["name"], item["kind"], item.get("note", "")) for item in dataset.columns]
        long_table(["column", "read as", ""], columns, everything)
    heading("Tasks")
    tasks = [(task.name, task.n_rows, task.n_labelled, task.n_features) for task in dataset.tasks]
    long_table(["task", "rows", "labelled", "features"], tasks, everything)


def show_job(job: Job) -> None:
    from jointfit.client.progress import time_left

    say(f"Job {job.id}", bold=True)
    facts = {
        "status": job.status,
        "progress": ", ".join(filter(None, [f"{job.progress:.0%}", time_left(job)])),
        "model": job.model_id,
        "rows": job.n_rows,
        "error": job.error,
        "created": job.created_at,
    }
    _facts(facts, job.warnings)


def show_model(model: RemoteModel, everything: bool) -> None:
    say(f"Model {model.ref}", bold=True)
    facts = {
        "id": model.id,
        "aliases": ", ".join(model.aliases) or None,
        "built on": f"version {model.parent_version}" if model.parent_version else model.parent_id,
        "method": method(model),
        "params": None if "members" in model.params else json.dumps(model.params),
        "problem": model.problem,
        "classes": model.classes and some(model.classes, 20),
        "positive class": model.positive_class,
        "threshold": model.threshold and setting(model.threshold),
        "tasks": f"{len(model.tasks):,}: {some(model.tasks, model.n_tasks if everything else 8)}",
        "feature space": model.feature_space,
        "shared features": model.shared_dim,
        "solver": settings(model.fit.model_dump()) or None,
        "created": model.created_at,
    }
    _facts(facts, model.warnings)
    show_members(model.params.get("members", ()))


def _facts(facts: Mapping[str, object], warnings: Sequence[str]) -> None:
    known = [(name, value) for name, value in facts.items() if value is not None]
    table([], known + [("warning", warning) for warning in warnings])


def show_scores(scores: Scores, everything: bool) -> None:
    metrics = list(scores.overall)
    say(f"Over {count(sum(task.n for task in scores.tasks), 'labelled row')}", bold=True)
    table([], scores.overall.items())
    heading("Each task")
    rows = [(task.name, task.n, *map(task.metrics.get, metrics)) for task in scores.tasks]
    long_table(["task", "rows", *metrics], rows, everything)
