"""The next version of a model, from its own rows and newer ones, with its settings kept."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from jointfit.api_types import Scores, TrainSpec, UpdateReport
from jointfit.data.dataset import Dataset
from jointfit.data.labels import Labels
from jointfit.data.summary import DatasetSummary
from jointfit.errors import InputError
from jointfit.methods import METHODS
from jointfit.methods.composite import BLEND
from jointfit.model.blend import Blend
from jointfit.model.evaluation import scorer_for
from jointfit.model.member import Member
from jointfit.model.model import Model
from jointfit.report.update import after_update
from jointfit.schema.joining import matched_newer
from jointfit.schema.task_index import known_task
from jointfit.targets.calibration import Calibration
from jointfit.training.additions import require_known_labels
from jointfit.training.job import KEPT_SETTINGS, Training
from jointfit.training.merging import merge, with_added_tasks
from jointfit.training.request import check_labels, longest_horizon, require_labels, require_weights
from jointfit.training.uncertainty import Backtest, matched_rows, recalibrated
from jointfit.training.wild_values import without_wild_labels
from jointfit.types import Bools, Floats, Ints, Progress, no_progress, within
from jointfit.wording import listed

#: Fewer rows than this, or of one class, say nothing of how well probabilities are calibrated.
_FEWEST_TO_CALIBRATE = 20


class Updated(NamedTuple):
    """The next version, and all the rows that it was fitted to."""

    model: Model
    dataset: Dataset


def check_update(model: Model, newer: Dataset) -> None:
    """Refuse rows that this model cannot take, without looking at its own."""
    info, newer = model.info, model.schema.conform(model.schema.adopt(newer))
    matched_newer(model.schema, info.tasks, newer, [])
    summary, methods = newer.summary(), [METHODS[member.method] for member in model.blend.members]
    present = set(info.tasks)
    new = [task for task in summary.tasks if known_task(task.name, present) not in present]
    require_weights(methods, summary)
    require_labels(
        methods, summary.model_copy(update={"feature_space": info.feature_space, "tasks": new})
    )
    # A third class would take away the meaning of the positive class and the threshold.
    require_known_labels(info, summary, more_classes=len(info.classes or ()) > 2)
    if info.method != BLEND:
        check_labels(info.params.get("loss"), info.problem, summary)


def update(
    model: Model, sources: Sequence[Dataset], newer: Dataset, progress: Progress = no_progress
) -> Updated:
    """Refit each member once, to the model's rows and the `newer` ones.

    `sources` are the data set that the model was fitted to, and then each that gave it more tasks.
    """
    check_update(model, newer)
    merged = merge(reduce(with_added_tasks, sources), model.schema.adopt(newer))
    rows, info = merged.dataset, model.info
    warnings = list(rows.warnings)
    if info.preprocess == "auto" and not info.classes:  # A wild label must not change a loss.
        y = without_wild_labels(rows, rows.targets(info.problem)[0], warnings)
        rows = replace(rows, labels=Labels(y))
    tested = _tested(model, rows, merged.is_new)
    blend = _with_new_calibration(model.blend, tested, rows)
    summary = rows.summary()
    members = tuple(_for_rows(member, summary, warnings) for member in blend.members)
    floor = None if summary.labels.first_negative else info.floor
    order = np.array([model.schema.tasks.number(name) for name in rows.task_names])
    blend = replace(blend, members=members, task_weights=blend.weights_for(order))
    kept = info.model_dump(include=KEPT_SETTINGS)
    kept["horizon"] = info.horizon and min(info.horizon, longest_horizon(summary))
    settings = blend.described(info.method == BLEND)
    spec = TrainSpec(method=settings["method"], params=settings["params"], report=False, **kept)
    training = Training(rows, spec, encoders=model.text_encoders)
    refitted = training.refit(blend, floor, bool(info.calibrated), within(progress, 0.05, 0.9))
    new_rows = rows.take(tested.rows) if tested else None
    refitted = recalibrated(refitted, rows, model, new_rows)

    present = set(info.tasks)
    change = UpdateReport(
        n_new=int(merged.is_new.sum()),
        n_repeated=merged.n_repeated,
        n_replaced=merged.n_replaced,
        new_tasks=[name for name in rows.task_names if name not in present],
        previous=tested and _scores(tested),
    )
    report = after_update(model.report, change, blend.target)
    if report is not None:
        training.describe(report, refitted.blend)
    warnings += [*_news(model, refitted, change), *refitted.info.warnings]
    info = refitted.info.model_copy(update={"warnings": list(dict.fromkeys(warnings))})
    parts = refitted.schema, refitted.blend, report, refitted.profile, refitted.conformal
    progress(1.0)
    return Updated(Model(info, *parts), merged.dataset)


def _tested(model: Model, rows: Dataset, is_new: Bools) -> Backtest | None:
    """The model's predictions for the new labelled rows, where it has their task and class."""
    info = model.info
    y, classes = rows.targets(info.problem)
    if info.classes:
        places = [
            info.classes.index(label) if label in info.classes else np.nan for label in classes
        ]
        y = np.append(places, np.nan)[np.nan_to_num(y, nan=-1).astype(np.int64)]
    usable = is_new & ~np.isnan(y) & (rows.row_task < len(info.tasks))
    chosen: Ints = np.flatnonzero(usable if rows.weight is None else usable & (rows.weight > 0))
    if not len(chosen):
        return None
    with np.errstate(all="ignore"):
        output = model.blend.output(matched_rows(model, rows, chosen), [])
    if not np.isfinite(output).all():
        raise InputError("Some of the new rows have numbers too large to compute with.")
    return Backtest(model, rows, y, chosen, output)


def _scores(tested: Backtest) -> Scores:
    rows = tested.dataset.take(tested.rows)
    scorer = scorer_for(tested.model.info, rows, np.ones(rows.n_rows, bool))
    return scorer.summary(list(rows.task_names), tested.output)


def _with_new_calibration(blend: Blend, tested: Backtest | None, rows: Dataset) -> Blend:
    """Move the last calibration of the probabilities towards what the new rows call for.

    It moves by their share of all labels. The refit takes up that share of a change in the classes'
    frequencies too, so the bias moves by less.
    """
    if tested is None or tested.output.ndim == 1:
        return blend
    labels = tested.labels.astype(np.int64)
    if len(labels) < _FEWEST_TO_CALIBRATE or not np.ptp(labels):
        return blend
    logs: Floats = np.log(np.maximum(tested.output, 1e-12))
    wanted = Calibration.fit(np.diff(logs) if logs.shape[1] == 2 else logs, labels, tested.weights)
    share = len(labels) / np.count_nonzero(~np.isnan(rows.labels.y))
    scale = float(np.clip(wanted.scale, 0.25, 4) ** share)
    bias = wanted.bias * share * (1 - share)

    def moved(old: Calibration | None) -> Calibration | None:
        return old and replace(old, scale=old.scale * scale, bias=old.bias * scale + bias)

    if blend.calibration is not None:
        return replace(blend, calibration=moved(blend.calibration))
    members = (
        replace(m, calibration=moved(m.calibration)) if m.weight else m for m in blend.members
    )
    return replace(blend, members=tuple(members))


def _for_rows(member: Member, summary: DatasetSummary, warnings: list[str]) -> Member:
    """With parameters that list all the tasks, and a loss that admits all the labels."""
    method, labels, loss = METHODS[member.method], summary.labels, member.fit.loss
    params = method.covering(method.params(**member.params), [task.name for task in summary.tasks])
    values: dict[str, Any] = params.model_dump(include=set(member.params))
    for label, place, other in (
        (-1, labels.first_negative, "squared"),
        (0, labels.first_zero, "tweedie"),
    ):
        if place and loss.link == "log" and not loss.admits(np.array([float(label)]))[0]:
            warnings.append(
                f"{place}: the `{loss.name}` loss needs {loss.needs}, so `{method.name}` now has "
                f"the `{other}` loss. A new training would choose its settings afresh."
            )
            values["loss"] = other
            break
    if labels.first_negative and values.pop("log_labels", False):
        warnings.append(
            f"{labels.first_negative}: the label is negative, so `{method.name}` no longer fits "
            "the labels' logarithms. A new training would choose its settings afresh."
        )
    return replace(member, params=values)


def _news(previous: Model, model: Model, change: UpdateReport) -> Iterator[str]:
    if not change.n_new and not change.n_replaced:
        yield "The model already had all of these rows, so this version is like the last."
    known = previous.info.classes or []
    if classes := [label for label in model.info.classes or () if label not in known]:
        yield f"The new rows brought {listed(classes, 'class')}, which the model did not have."
