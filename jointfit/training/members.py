"""Fitting one member of a model to all rows, and extending it to new tasks."""

import io
from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.api_types import Diagnostics
from jointfit.archive import grouped, prefixed, read_archive, write_archive
from jointfit.data.tasks import Tasks
from jointfit.features.alignment import lie_apart
from jointfit.heads.embedding_space import EmbeddingSpace
from jointfit.methods import METHODS
from jointfit.methods.base import Fit, FitContext, Method, Params, clear_errors, overflow
from jointfit.methods.recipe import Recipe
from jointfit.model.member import Member
from jointfit.selection.training_data import TrainingData
from jointfit.stage import Stage
from jointfit.targets.calibration import Calibration
from jointfit.targets.losses import loss_named

_FIT = "jointfit fit"


def fit_member(
    method: Method[Any],
    params: Params,
    data: TrainingData,
    context: FitContext,
    calibration: Calibration | None = None,
    packed: bytes = b"",
) -> Member:
    """`calibration` is what held-out rows gave, and `packed` the fit if another step made it."""
    recipe = Recipe.of(method, params)
    encoder = data.encode(recipe.encoding)[0]
    with clear_errors(method.name):
        transforms, tasks = data.whole(recipe)
        fit = _unpacked(packed, params, tasks) if packed else method.fit(tasks, params, context)
    sample = np.arange(len(tasks.y)) % (1 + len(tasks.y) // 100) == 0
    if np.isnan(fit.head.score_tasks(tasks.keep(sample))).any():
        raise overflow()
    if fit.space is None and encoder.spaces[0].embeddings and not lie_apart(tasks):
        fit = replace(fit, space=EmbeddingSpace(*encoder.spaces[0].embedded_span))
    calibration = calibration or fit.loss.default_calibration()
    return Member(method.name, params.model_dump(), encoder, transforms, fit, calibration)


def packed_fit(fit: Fit) -> bytes:
    """For `fit_member` in another process."""
    manifest: dict[str, Any] = {"fit": fit.diagnostics.model_dump(), "loss": fit.loss.name}
    manifest |= {"findings": fit.findings, "warnings": fit.warnings}
    arrays = prefixed("state", fit.state)
    for role, stage in (("head", fit.head), ("space", fit.space)):
        if stage is not None:
            settings, named = stage.dump()
            manifest[role] = stage.kind, settings
            arrays |= prefixed(role, named)
    write_archive(file := io.BytesIO(), _FIT, 3, manifest, arrays)
    return file.getvalue()


def _unpacked(packed: bytes, params: Params, tasks: Tasks) -> Fit:
    manifest, arrays = read_archive(io.BytesIO(packed), _FIT, 3)
    groups = grouped(arrays)
    stages: dict[str, Any] = {
        role: Stage.named(manifest[role][0]).restore(manifest[role][1], groups[role])
        for role in manifest.keys() & {"head", "space"}
    }
    return Fit(
        **stages,
        diagnostics=Diagnostics(**manifest["fit"]),
        state=groups["state"],
        findings=manifest["findings"],
        warnings=tuple(manifest["warnings"]),
        loss=loss_named(manifest["loss"], tasks.n_classes, dict(params)),
    )


def extend_member(member: Member, new: Tasks, context: FitContext) -> Member:
    """`member` with the tasks `new`, which have been through its encoder and transforms."""
    method = METHODS[member.method]
    params = method.params(**member.params)
    if not (admitted := member.fit.loss.admits(new.y)).all():
        # `auto` chose a log link for the earlier labels. These come as near to zero as it allows.
        new = replace(new, y=np.where(admitted, new.y, 1e-3 * np.nanmean(np.abs(new.y)) or 1e-9))
    with clear_errors(method.name):
        fit = method.extend(
            replace(member.fit, warnings=()), params, replace(new, time=None), context
        )
    values = method.covering(params, new.names).model_dump(include=set(member.params))
    return replace(member, params=values, fit=fit)
