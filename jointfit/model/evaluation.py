"""A model's scores on labelled rows, and its gain over another model on the same rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jointfit.api_types import Metric, ModelInfo, Scores, Versus
from jointfit.data.dataset import Dataset
from jointfit.data.findings import for_a_model
from jointfit.data.keys import TaskKeys
from jointfit.data.labels import find_label
from jointfit.errors import InputError
from jointfit.model.drift import DriftMeter, Scored
from jointfit.model.intake import UnknownTask
from jointfit.model.predictor import Predictor
from jointfit.report.comparison import compare
from jointfit.report.summary import against_model
from jointfit.schema.conform import as_only_task
from jointfit.targets.kinds import target_of
from jointfit.targets.metrics import LOSSES, Scorer, with_nulls
from jointfit.types import Bools, Floats
from jointfit.wording import distinct, listed

_BLOCKS, _FEWEST_BLOCKS = 20, 5


def evaluate(
    model: Predictor,
    dataset: Dataset,
    unknown_task: UnknownTask,
    versus: Predictor | None,
    metric: Metric | None,
) -> Scores:
    """`metric` is the one to compare by, if it suits both models."""
    warnings = for_a_model(dataset.warnings)
    data = model.intake.answerable(model.schema.adopt(dataset), unknown_task, warnings, "The model")
    conformed = model.schema.conform(data)
    if not (known := ~np.isnan(conformed.labels.y)).any():
        raise InputError("No row of this data set is labelled, so there is nothing to score.")
    groups = model.intake.dataset(conformed, unknown_task, warnings)
    output = model.output(groups, warnings)
    scores = scorer_for(model.info, conformed, known).summary(
        list(conformed.task_names), output[known]
    )
    if versus is not None:
        _check_comparable(model.info, versus.info)
        theirs = as_only_task(data, versus.schema.tasks)
        both = versus.intake.answerable(theirs, unknown_task, warnings, "`versus`")
        rows = np.isin(theirs.task_names, both.task_names)[theirs.row_task]
        outputs = output[rows], versus.output(versus.intake.dataset(both, unknown_task, []), [])
        scores.versus = _gain((model.info, versus.info), outputs, conformed.take(rows), metric)
    if model.profile is not None:
        meter = DriftMeter(model.profile, model.schema)
        scores.drift = meter.report(meter.count(Scored(groups, output))).drift
    scores.warnings = distinct(warnings)
    return scores


def scorer_for(info: ModelInfo, dataset: Dataset, rows: Bools) -> Scorer:
    """For these labelled rows. Those of one group, or of one period, share a jackknife block."""
    y = dataset.targets(info.problem, info.classes)[0][rows]
    block = np.arange(len(y)) % _BLOCKS
    for ties in dataset.time, dataset.group:
        distinct, codes = np.unique(() if ties is None else ties[rows], return_inverse=True)
        if (n := len(distinct)) >= _FEWEST_BLOCKS:
            block = codes * min(n, _BLOCKS) // n
    weights = None if dataset.weight is None else dataset.weight[rows]
    keys, T = TaskKeys.of(dataset.task_names, dataset.reading), len(dataset.task_names)
    scorer = Scorer(target_of(info), y, dataset.row_task[rows], T, block, None, weights)
    return replace(scorer, keys=keys.groups()) if keys else scorer


def _check_comparable(ours: ModelInfo, theirs: ModelInfo) -> None:
    if ours.problem != theirs.problem:
        raise InputError(
            f"`versus` is a model of {theirs.problem} and this one of {ours.problem}, so they "
            "cannot be compared."
        )
    classes, other = ours.classes or [], theirs.classes or []
    if classes and all(find_label(label, other) is None for label in classes):
        raise InputError(
            f"`versus` has {listed(other, 'class')}, and none of this model's, so they cannot be "
            "compared."
        )


def _gain(
    infos: Sequence[ModelInfo], outputs: Sequence[Floats], dataset: Dataset, metric: Metric | None
) -> Versus:
    """The first model's over the second, from each one's outputs for all the data set's rows."""
    if not (rows := ~np.isnan(dataset.labels.y)).any():
        raise InputError("No labelled row is of a task that both models have.")
    ours, theirs = (scorer_for(info, dataset, rows) for info in infos)
    if ours.target.loss.params:  # Both are judged by the quantile that this model is for.
        theirs = ours
    fitting = [m for m in ours.target.metrics if m in theirs.target.metrics]
    if len({(info.positive_class, repr(info.costs)) for info in infos}) > 1:
        fitting = [m for m in fitting if m != "cost"]  # Each model has its own prices.
    metric = metric if metric is not None and metric in fitting else fitting[0]
    one, other = ours.score(metric, outputs[0][rows]), theirs.score(metric, outputs[1][rows])
    comparison = compare(one - other, ours, dataset.task_names)
    scores = with_nulls(np.array([one.overall, other.overall]) * (-1 if metric in LOSSES else 1))
    return Versus(
        **dict(comparison),
        metric=metric,
        score=scores[0],
        other_score=scores[1],
        n=len(ours.y),
        summary=against_model(comparison, metric, len(ours.y)),
    )
