"""Add tasks to a trained model, holding fixed all that the earlier tasks rely on."""

from dataclasses import replace as replaced

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.labels import find_label
from jointfit.data.summary import DatasetSummary
from jointfit.data.tasks import Tasks
from jointfit.errors import ConflictError, InputError
from jointfit.features.encoder import Encoder
from jointfit.methods import METHODS, names_where
from jointfit.methods.base import Fit, FitContext
from jointfit.model.model import Model
from jointfit.schemas import ModelInfo
from jointfit.training.recipe import Ingredients, mapped
from jointfit.training.request import require_labels
from jointfit.types import Ints, Progress, no_progress
from jointfit.wording import listed


def check_addition(info: ModelInfo, summary: DatasetSummary, replace: bool) -> None:
    """Refuse, from summaries alone, tasks that this model cannot take."""
    method = METHODS[info.method]
    if not method.extendable:
        raise ConflictError(
            f"A model of `{info.method}` cannot take new tasks; train it again with them. Models "
            f"of these methods can: {names_where(lambda m: m.extendable)}.",
            code="cannot_add_tasks",
        )
    present = set(info.tasks)
    if not replace and (clash := [t.name for t in summary.tasks if t.name in present]):
        raise ConflictError(
            f"The model already has {listed(clash, 'task')}. Use another name, or set `replace`.",
            code="task_exists",
        )
    require_labels(method, summary.model_copy(update={"feature_space": info.feature_space}))
    labels = summary.labels
    if info.classes is None:
        if labels.n_distinct and not labels.numeric:
            raise InputError("The model does regression, and these labels are not numbers.")
    elif labels.classes is None:
        raise InputError(f"The model has {len(info.classes)} classes, and these labels far more.")
    elif new := [label for label in labels.classes if find_label(label, info.classes) is None]:
        raise InputError(
            f"The model does not know {listed(new, 'class')}; it has "
            f"{listed(info.classes, 'class')}. Rename labels with `label_map`, or train a new "
            "model on all tasks.",
            code="unknown_class",
        )


def encode_addition(
    model: Model, dataset: Dataset, replace: bool = False
) -> tuple[Encoder, Tasks, list[str]]:
    """The encoder with the new tasks, their encoded rows and warnings; or why they do not fit."""
    info, warnings = model.info, list[str]()
    check_addition(info, dataset.summary(), replace)
    encoder = model.encoder.extended(dataset, len(info.tasks), warnings)
    numbers = range(len(info.tasks), len(info.tasks) + len(dataset.task_names))
    y, classes = dataset.targets(info.problem, info.classes)
    blocks = encoder.encode_dataset(dataset, numbers, warnings)
    shared = info.feature_space == "shared"
    new = Tasks(dataset.task_names, dataset.offsets, blocks, shared, y, len(classes))
    return encoder, new, warnings


def add_tasks(
    model: Model, dataset: Dataset, replace: bool = False, progress: Progress = no_progress
) -> Model:
    """A new model with the data set's tasks. One that replaces a task takes its place."""
    encoder, new, warnings = encode_addition(model, dataset, replace)
    info = model.info
    method = METHODS[info.method]
    params = method.params(**info.params)
    new = mapped(Ingredients.of(params).label(new, info.seed), model.feature_map)
    fit = method.extend(
        replaced(model.fit, warnings=()), params, new, FitContext(info.seed, progress)
    )

    places = {name: t for t, name in enumerate([*info.tasks, *new.names])}
    if len(places) < len(info.tasks) + len(new):
        order = np.array(list(places.values()))
        encoder, fit = encoder.take_tasks(order), _take_tasks(fit, order)
    report = model.report
    if report is not None and not report.summary.endswith(_LATER):
        report = report.model_copy(update={"summary": report.summary + _LATER})
    warnings = list(dict.fromkeys([*warnings, *fit.warnings]))
    info = info.model_copy(update={"tasks": list(places), "warnings": warnings})
    return Model(info, encoder, model.feature_map, fit, model.calibration, report)


_LATER = " This describes the first training, not the tasks that were added or replaced since."


def _take_tasks(fit: Fit, order: Ints) -> Fit:
    return replaced(
        fit,
        head=fit.head.take_tasks(order),
        space=fit.space and fit.space.take_tasks(order),
        state={k: v[order] if k.startswith("task_") else v for k, v in fit.state.items()},
    )
