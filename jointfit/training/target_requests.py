"""Which label columns are fitted together as one part of a model, and with what request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from jointfit.api_types import TrainSpec
from jointfit.data.keys import split_task
from jointfit.data.labels import find_label
from jointfit.data.summary import DatasetSummary, LabelSummary
from jointfit.errors import InputError
from jointfit.methods import METHODS
from jointfit.methods.composite import AUTO
from jointfit.targets.kinds import make_target
from jointfit.targets.losses import loss_names
from jointfit.training.request import check
from jointfit.types import Problem
from jointfit.wording import listed

#: The fields of a request that are only for two classes.
_DECISION = ("positive_class", "threshold", "costs")


def check_targets(
    spec: TrainSpec, summary: DatasetSummary, encoders: Mapping[str, Any]
) -> TrainSpec:
    """As `check`, for any data set. What differs by label column is left for the job to fill in."""
    if not summary.targets:
        return check(spec, summary, encoders)
    for columns, request in part_requests(spec, summary):
        tasks = [
            task for task in summary.tasks if split_task(task.name, summary.targets)[1] in columns
        ]
        for name in columns:
            with about_columns([name]):
                fields = {"tasks": tasks, "labels": summary.targets[name].labels}
                check(request, summary.model_copy(update=fields), encoders)
    return spec


def part_requests(spec: TrainSpec, summary: DatasetSummary) -> list[tuple[list[str], TrainSpec]]:
    """Each part's label columns, and its request.

    Columns of one kind are tasks of one part, and so learn from each other. Beside a task column
    each is a part, whose tasks are those of a job on that column alone.
    """
    method, kinds = METHODS.get(spec.method), dict[Any, list[str]]()
    is_keyed = any(task.name not in summary.targets for task in summary.tasks)
    # Parameters that list tasks, as a graph's edges do, may relate those of different columns.
    is_keyed &= not (method and spec.params.keys() & set(method.params.listlike))
    for name, target in summary.targets.items():
        only = method.problems[0] if method and len(method.problems) == 1 else None
        with about_columns([name]):
            problem = _usable(spec.problem or target.problem or only, target.labels)
        # Numbers that are never negative get a floor at zero, and are tried with a log link.
        signed = spec.method == AUTO and target.labels.first_negative is not None
        kind = repr(target.labels.classes) if problem == "classification" else signed
        kinds.setdefault((problem, kind, name * is_keyed), []).append(name)
    unsuited = [
        _unsuited(spec, key[0], summary.targets[names[0]].labels) for key, names in kinds.items()
    ]
    # What suits no column stays, to be refused.
    for_none, requests = set.intersection(*unsuited), []
    for ((problem, *_), columns), dropped in zip(kinds.items(), unsuited, strict=True):
        fields: dict[str, Any] = dict.fromkeys(dropped - for_none) | {"problem": problem}
        if "params" in fields:
            fields["params"] = {
                k: v for k, v in spec.params.items() if k not in ("loss", "quantile")
            }
        in_own_units = len(columns) > 1 and summary.tasks[0].name in summary.targets
        if in_own_units and problem == "regression" and spec.label_scale == "auto":
            fields["label_scale"] = "per_task"
        if spec.known_labels and spec.report is False:
            fields["report"] = "auto"  # It learns from held-out rows.
        requests.append((columns, spec.model_copy(update=fields | {"known_labels": False})))
    return requests


@contextmanager
def about_columns(columns: Sequence[str]) -> Iterator[None]:
    """Name these label columns in any refusal."""
    try:
        yield
    except InputError as error:
        if columns:
            error.args = (f"In {listed(columns, 'label column')}: {error}",)
        raise


def _usable(problem: Problem | None, labels: LabelSummary) -> Problem:
    if labels.n_distinct < 2:
        fault = "Every label is the same" if labels.n_distinct else "No row is labelled"
        raise InputError(
            f"{fault}, so there is nothing to learn. Move the column from `label_columns` to "
            "`ignore_columns`.",
            code="too_few_labels",
        )
    if problem is None:
        raise InputError(
            f"The labels are {labels.n_distinct} whole numbers, which could be quantities or "
            "classes. State `problem`, for all label columns or at upload for each by its name.",
            code="ambiguous_problem",
        )
    return problem


def _unsuited(spec: TrainSpec, problem: Problem, labels: LabelSummary) -> set[str]:
    """The fields of the request that are for other kinds of label column."""
    classes = (labels.classes or []) if problem == "classification" else []
    fields = set() if len(classes) == 2 else set(_DECISION)
    if spec.positive_class is not None and find_label(spec.positive_class, classes) is None:
        fields.add("positive_class")
    own_metrics = ["cost"] if len(classes) == 2 else [] if classes else ["pinball"]
    if spec.metric not in (*make_target(classes).metrics, *own_metrics):
        fields.add("metric")
    if isinstance(loss := spec.params.get("loss"), str) and loss not in loss_names(problem):
        fields.add("params")
    return fields
