"""Add tasks to a trained model, holding fixed all that the earlier tasks rely on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace as replaced

import numpy as np

from jointfit.api_types import ModelInfo, Report
from jointfit.data.dataset import Dataset
from jointfit.data.labels import find_label
from jointfit.data.summary import DatasetSummary
from jointfit.data.task_sizes import TaskMoments
from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.errors import ConflictError, InputError
from jointfit.features.encoder import Encoder
from jointfit.methods import METHODS, names_where
from jointfit.methods.base import FitContext
from jointfit.methods.composite import BLEND
from jointfit.model.member import Member
from jointfit.model.model import Model
from jointfit.schema.schema import Schema
from jointfit.training.corpus import embedded, lacking_text
from jointfit.training.members import extend_member
from jointfit.training.request import check_labels, require_labels, require_weights
from jointfit.training.uncertainty import with_added_ends
from jointfit.training.wild_values import without_wild_labels
from jointfit.transforms.base import Transform, TransformContext
from jointfit.types import Ints, Progress, no_progress, within
from jointfit.wording import listed


def check_addition(info: ModelInfo, summary: DatasetSummary, replace: bool) -> None:
    """Refuse, from summaries alone, tasks that this model cannot take."""
    members = info.params["members"] if info.method == BLEND else [{"method": info.method}]
    methods = [METHODS[member["method"]] for member in members]
    if fixed := [method.name for method in methods if not method.extendable]:
        raise ConflictError(
            f"A model of `{fixed[0]}` cannot take new tasks; train it again with them. Models "
            f"of these methods can: {names_where(lambda m: m.extendable)}.",
            code="cannot_add_tasks",
        )
    present = set(info.tasks)
    if not replace and (clash := [t.name for t in summary.tasks if t.name in present]):
        raise ConflictError(
            f"The model already has {listed(clash, 'task')}. To give it more rows of a task, use "
            "`update`, which keeps the earlier ones. `replace` refits it from these rows alone.",
            code="task_exists",
        )
    require_weights(methods, summary)
    require_labels(methods, summary.model_copy(update={"feature_space": info.feature_space}))
    if info.method != BLEND:
        check_labels(info.params.get("loss"), info.problem, summary)
    require_known_labels(info, summary)


def require_known_labels(
    info: ModelInfo, summary: DatasetSummary, more_classes: bool = False
) -> None:
    """Refuse labels of another kind than the model's, and unless `more_classes` other classes."""
    labels = summary.labels
    if info.classes is None:
        if labels.n_distinct and not labels.numeric:
            raise InputError("The model does regression, and these labels are not numbers.")
    elif labels.classes is None:
        raise InputError(f"The model has {len(info.classes)} classes, and these labels far more.")
    elif (
        new := [label for label in labels.classes if find_label(label, info.classes) is None]
    ) and (not more_classes or len(new) == len(labels.classes) > 1):
        raise InputError(
            f"The model does not know {listed(new, 'class')}; it has "
            f"{listed(info.classes, 'class')}. Rename labels with `label_map`, or train a new "
            "model on all tasks.",
            code="unknown_class",
        )


def encode_addition(
    model: Model, dataset: Dataset, replace: bool = False, *, embed: bool = True
) -> tuple[Schema, dict[Encoder, tuple[Encoder, Tasks]], list[str]]:
    """The schema and each encoder with the new tasks, their rows, and warnings; or why not.

    Without `embed` the encoders that embed are left out: they take long, and refuse nothing.
    """
    info, warnings = model.info, list[str]()
    dataset = model.schema.conform(dataset)
    check_addition(info, summary := dataset.summary(), replace)
    if info.floor is not None and (place := summary.labels.first_negative):
        warnings.append(
            f"{place}: the label is negative, and this model predicts nothing below 0. Train a "
            "new model on all tasks."
        )
    schema = model.schema.extended(dataset, len(info.tasks), warnings)
    y, classes = dataset.targets(info.problem, info.classes)
    if info.preprocess == "auto" and not classes:
        y = without_wild_labels(dataset, y, warnings)
    numbers = len(info.tasks) + np.arange(len(dataset.task_names))
    matched, encoded = schema.align(dataset, numbers, warnings), {}
    for old in model.blend.encoders:
        if embed or not old.encoding.embeds:
            new = old.extended(matched)
            encoded[old] = new, new.tasks_of(dataset, matched, y, len(classes), warnings)
    return schema, encoded, warnings


def add_tasks(
    model: Model, dataset: Dataset, replace: bool = False, progress: Progress = no_progress
) -> Model:
    """A new model with the data set's tasks. One that replaces a task takes its place."""
    info, blend = model.info, model.blend
    share = 0.8 * bool(blend.text_encoders)
    with embedded(blend, dataset, within(progress, 0, share)):
        schema, encoded, warnings = encode_addition(model, dataset, replace)
    progress = within(progress, share, 1 - share)
    warnings += lacking_text(blend, dataset)
    places = {name: t for t, name in enumerate([*info.tasks, *dataset.task_names])}
    order = np.array(list(places.values()))
    members = list(_extended_members(model, encoded, order, progress))
    warnings += [text for member in members for text in member.fit.warnings]
    new = encoded[blend.encoders[0]][1]
    labels = blend.task_labels
    if labels is not None:
        warnings += _discarding(info.tasks, labels, new)
        labels = np.append(labels, new.label_counts())[order]
    report = model.report and _before_these_tasks(model.report)
    info = info.model_copy(
        update={"tasks": list(places), "warnings": list(dict.fromkeys(warnings))}
    )
    if info.method == members[0].method:
        info.params = members[0].params
    weights = blend.weights_for(np.where(order < len(model.info.tasks), order, UNSEEN))
    blend = replaced(blend, members=tuple(members), task_labels=labels, task_weights=weights)
    place = np.argsort(order)[-len(new) :]  # Of each added task.
    moments = TaskMoments.of_labels(new.y, place[new.row_task], len(order))
    conformal = model.conformal and with_added_ends(model.conformal, model.schema.conform(dataset))
    conformal = conformal and conformal.for_tasks(order, moments)
    profile = model.profile
    if profile is not None:
        numbers = len(model.info.tasks) + np.arange(len(dataset.task_names))
        profile = profile.extended(schema.align(dataset, numbers, [])).take_tasks(order)
    return Model(info, schema.take_tasks(order), blend, report, profile, conformal)


def _extended_members(
    model: Model, encoded: dict[Encoder, tuple[Encoder, Tasks]], order: Ints, progress: Progress
) -> Iterator[Member]:
    """Each member with the new tasks, and then with only the tasks `order`."""
    info, members = model.info, model.blend.members
    context = TransformContext(info.seed, info.classes or (), n_earlier_tasks=len(info.tasks))
    encoders = {old: new.take_tasks(order) for old, (new, _) in encoded.items()}
    extended: dict[Transform, tuple[Transform, Tasks]] = {}
    for k, member in enumerate(members):
        new = encoded[member.encoder][1]
        for old in member.transforms:
            if old not in extended:
                transform, transformed = old.extend(new, context)
                extended[old] = transform.take_tasks(order), transformed
            new = extended[old][1]
        fitting = FitContext(
            info.seed, within(progress, k, 1, len(members)), names=tuple(info.tasks)
        )
        yield replaced(
            extend_member(member, new, fitting).take_tasks(order),
            encoder=encoders[member.encoder],
            transforms=tuple(extended[old][0] for old in member.transforms),
        )


def _before_these_tasks(report: Report) -> Report:
    if report.has_later_tasks:
        return report
    note = " This describes the first training, not the tasks that were added or replaced since."
    return report.model_copy(update={"summary": report.summary + note, "has_later_tasks": True})


def _discarding(names: Sequence[str], labels: Ints, new: Tasks) -> Iterator[str]:
    """A warning of the replaced tasks that keep less than half as many `labels` as they had."""
    had, has = dict(zip(names, labels.tolist(), strict=True)), new.label_counts().tolist()
    if fewer := {
        name: n for name, n in zip(new.names, has, strict=True) if 2 * n < had.get(name, 0)
    }:
        yield (
            f"`replace` discarded most of the rows of {listed(list(fewer), 'task')}: "
            f"{sum(had[name] for name in fewer):,} labelled rows gave way to "
            f"{sum(fewer.values()):,}. To keep the earlier rows, `update` the version before "
            "instead."
        )
