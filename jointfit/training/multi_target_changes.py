"""Updates and added tasks for any model: one of several label columns changes part by part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.keys import split_task
from jointfit.data.label_tasks import of_label_columns
from jointfit.data.labels import Labels
from jointfit.errors import InputError
from jointfit.model.model import Model
from jointfit.schema.joining import join
from jointfit.training import additions, updates
from jointfit.training.merging import with_added_tasks
from jointfit.training.multi_target import joined_model
from jointfit.training.target_requests import about_columns
from jointfit.training.updates import Updated
from jointfit.types import Progress, no_progress, within
from jointfit.wording import listed


def check_update(model: Model, newer: Dataset) -> None:
    for part, rows in _shares(model, newer):
        if rows is not None:
            with about_columns(_columns(model, part)):
                updates.check_update(part, rows)


def check_addition(model: Model, dataset: Dataset, replace: bool) -> None:
    for part, rows in _shares(model, dataset):
        if rows is not None:
            with about_columns(_columns(model, part)):
                additions.encode_addition(part, rows, replace, embed=False)


def update(
    model: Model, sources: Sequence[Dataset], newer: Dataset, progress: Progress = no_progress
) -> Updated:
    """As `updates.update`. A part that gets no rows stays as it is."""
    if not model.parts:
        return updates.update(model, sources, newer, progress)
    check_update(model, newer)
    earlier, done = [_shares(model, source) for source in sources], []
    for k, (part, rows) in enumerate(_shares(model, newer)):
        sources_of_part = [data for shares in earlier if (data := shares[k][1]) is not None]
        if rows is None:
            done.append(Updated(part, reduce(with_added_tasks, sources_of_part)))
        else:
            done.append(
                updates.update(
                    part, sources_of_part, rows, within(progress, k, 1, len(model.parts))
                )
            )
    parts, rows_of_parts = zip(*done, strict=True)
    # Labels of different kinds must not be matched as classes, so they are joined apart.
    blank = [
        replace(part_rows, labels=Labels(np.full(part_rows.n_rows, np.nan)))
        for part_rows in rows_of_parts
    ]
    labels = Labels.of(label for part_rows in rows_of_parts for label in part_rows.labels.as_sent())
    return Updated(_changed(model, parts), replace(reduce(join, blank), labels=labels, order=None))


def add_tasks(
    model: Model, dataset: Dataset, replace: bool = False, progress: Progress = no_progress
) -> Model:
    """As `additions.add_tasks`."""
    if not model.parts:
        return additions.add_tasks(model, dataset, replace, progress)
    parts, n = [], len(model.parts)
    for k, (part, rows) in enumerate(_shares(model, dataset)):
        part_progress = within(progress, k, 1, n)
        parts.append(
            part if rows is None else additions.add_tasks(part, rows, replace, part_progress)
        )
    return _changed(model, parts)


def _columns(model: Model, part: Model) -> list[str]:
    return [name for name in model.info.targets if model.part(name) is part]


def _shares(model: Model, dataset: Dataset) -> list[tuple[Model, Dataset | None]]:
    """Each part with its tasks' rows. New label columns go to the first part of their kind."""
    if not model.parts:
        return [(model, dataset)]
    columns, taker = model.info.targets, None
    if (new := of_label_columns(dataset, [None], columns)) is not None:
        problem, is_keyed = new.problem or new.labels.problem(), model.info.tasks[0] not in columns
        taker = next((p for p in model.parts if p.info.problem == problem), model.parts[0])
        if is_keyed:
            raise InputError(
                f"The model's tasks end in one of the {listed(list(columns), 'label column')}, "
                f"unlike the {listed(new.task_names, 'task')}. Upload the rows with the model's "
                "`label_columns`, or train a new model."
            )
    return [
        (p, of_label_columns(dataset, [*_columns(model, p), *[None] * (p is taker)], columns))
        for p in model.parts
    ]


def _changed(model: Model, parts: Sequence[Model]) -> Model:
    """What it knows of how the labels go together stays as it was first learned."""
    columns, report = model.info.targets, model.report
    names = (split_task(name, columns)[1] or name for part in parts for name in part.info.tasks)
    informed = report.model if report and model.known else None
    return joined_model(parts, list(dict.fromkeys([*columns, *names])), model.known, informed)
