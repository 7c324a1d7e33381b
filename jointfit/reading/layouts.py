"""Tasks that share a feature space, but hold different named columns of it.

A task's layout lists the columns that it holds, in its own order.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame
from jointfit.errors import InputError
from jointfit.features.scaling import is_dense
from jointfit.reading.inputs import Inputs, with_indices
from jointfit.types import Array, Ints
from jointfit.wording import listed, quoted


def layouts_among(inputs: Inputs, dataset: Dataset, warnings: list[str]) -> Iterator[Ints]:
    """Each task's layout among a model's columns, with -1 for a column that the model lacks."""
    unknown: dict[str, None] = {}
    for t, name in enumerate(dataset.task_names):
        frame, layout = own_columns(dataset, t), np.arange(inputs.width)
        if frame.names is not None and not dataset.sparse_records:
            layout = inputs.places(names := list(frame.columns()))
            unknown |= {names[k]: None for k in np.flatnonzero(layout < 0)}
        if (layout < 0).all():
            raise InputError(f"Task {quoted(name)} has none of the model's columns.")
        yield layout
    if unknown:
        warnings.append(f"The model does not use the {listed(list(unknown), 'column')}.")


def absent_as_missing(dataset: Dataset) -> Frame:
    frame = dataset.frames[0]
    assert dataset.task_layout is not None
    if not is_dense(frame.numbers):
        return frame
    held = np.zeros((len(dataset.layouts), frame.width), dtype=bool)
    for k, layout in enumerate(dataset.layouts):
        held[k, layout] = True
    return masked(frame, held[dataset.task_layout[dataset.row_task]], True)


def masked(frame: Frame, held: Array, impute: bool) -> Frame:
    """Only what `held` (1 or n × columns) marks; the other numbers become missing, or zero."""
    X, d = frame.numbers, frame.numbers.shape[1]
    if sparse.issparse(X) and not impute:
        X = with_indices(X, np.where(held[0, X.indices], X.indices, -1), d)
    else:
        X = np.where(held[:, :d], X.toarray() if sparse.issparse(X) else X, np.nan if impute else 0)
    strings = tuple(
        replace(column, codes=np.where(held[:, d + k], column.codes, -1))
        for k, column in enumerate(frame.strings)
    )
    return replace(frame, numbers=X, strings=strings)


def own_columns(dataset: Dataset, t: int) -> Frame:
    return in_layout(dataset.frame(t), dataset.layout(t))


def in_layout(frame: Frame, layout: Ints | None) -> Frame:
    if layout is None or frame.names is None:
        return frame
    d = frame.numbers.shape[1]
    names = [frame.names[j] for j in layout[layout < d]]
    X = frame.numbers[:, layout[layout < d]]
    if sparse.issparse(X):
        X.sort_indices()
    kinds = {name: frame.kinds[name] for name in names if name in frame.kinds}
    return Frame(X, names, kinds, tuple(frame.strings[j - d] for j in layout[layout >= d]))
