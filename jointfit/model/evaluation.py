"""A model's scores on labelled rows, and its gain over another model on the same rows."""

from collections.abc import Sequence

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.labels import find_label
from jointfit.errors import InputError
from jointfit.report.comparison import compare
from jointfit.report.metrics import Decision, Scorer, metrics_for
from jointfit.report.summary import against_model
from jointfit.schemas import Metric, ModelInfo, Versus
from jointfit.types import Bools, Floats
from jointfit.wording import listed

_BLOCKS, _FEWEST_BLOCKS = 20, 5


def scorer_for(info: ModelInfo, dataset: Dataset, rows: Bools) -> Scorer:
    """For these labelled rows. Those of one group, or of one period, share a jackknife block."""
    y, classes = dataset.targets(info.problem, info.classes)[0][rows], info.classes or []
    block = np.arange(len(y)) % _BLOCKS
    for ties in dataset.time, dataset.group:
        distinct, codes = np.unique(() if ties is None else ties[rows], return_inverse=True)
        if (n := len(distinct)) >= _FEWEST_BLOCKS:
            block = codes * min(n, _BLOCKS) // n
    decision = Decision.of(classes, info.positive_class, info.threshold)
    weights = None if dataset.weight is None else dataset.weight[rows]
    layout = len(dataset.task_names), len(classes), decision, block
    return Scorer(y, dataset.row_task[rows], *layout, weights=weights)


def check_comparable(ours: ModelInfo, theirs: ModelInfo) -> None:
    if ours.problem != theirs.problem:
        raise InputError(
            f"`versus` is a model of {theirs.problem} and this one of {ours.problem}, so they "
            "cannot be compared."
        )
    own, other = ours.classes or [], theirs.classes or []
    if own and all(find_label(label, other) is None for label in own):
        raise InputError(
            f"`versus` has {listed(other, 'class')}, and none of this model's, so they cannot be "
            "compared."
        )


def gain_over(
    infos: Sequence[ModelInfo], outputs: Sequence[Floats], dataset: Dataset, metric: Metric | None
) -> Versus:
    """The first model's over the second, from each one's outputs for all the data set's rows."""
    if not (rows := ~np.isnan(dataset.labels.y)).any():
        raise InputError("No labelled row is of a task that both models have.")
    ours, theirs = (scorer_for(info, dataset, rows) for info in infos)
    fitting = [m for m in metrics_for(ours.n_classes) if m in metrics_for(theirs.n_classes)]
    metric = metric if metric is not None and metric in fitting else fitting[0]
    gain = ours.merit(metric, outputs[0][rows]) - theirs.merit(metric, outputs[1][rows])
    comparison = compare(gain, ours, dataset.task_names)
    summary = against_model(comparison, metric, len(ours.y))
    return Versus(**dict(comparison), metric=metric, n=len(ours.y), summary=summary)
