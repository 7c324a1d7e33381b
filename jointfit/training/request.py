"""Refuse, from a data set's summary alone, a request that cannot work."""

from collections.abc import Sequence
from typing import Any

from jointfit.data.labels import find_label
from jointfit.data.summary import DatasetSummary
from jointfit.errors import InputError
from jointfit.methods import AUTO, METHODS, names_where
from jointfit.methods.base import Method
from jointfit.report.metrics import metrics_for
from jointfit.schemas import TrainSpec
from jointfit.training.plan import expand
from jointfit.training.recipe import Recipe
from jointfit.training.search import MIN_HELD_OUT
from jointfit.types import Problem
from jointfit.wording import listed

#: Tasks of one label each can still be searched across tasks, given this many.
_MIN_SINGLE_LABELS = 12


def check(spec: TrainSpec, summary: DatasetSummary) -> TrainSpec:
    """`spec` with its problem, metric and decision filled in, or an `InputError`."""
    if spec.method != AUTO and spec.method not in METHODS:
        raise InputError(
            f"There is no method {spec.method!r}. Use `{AUTO}`, {names_where(lambda _: True)}.",
            code="unknown_method",
        )
    method = METHODS.get(spec.method)
    if method and not method.per_task and summary.feature_space == "per_task":
        raise InputError(
            f"`{method.name}` needs tasks that share their features, and this data set has "
            f"`feature_space: per_task`. Use `{AUTO}`, {names_where(lambda m: m.per_task)}.",
            code="unsupported_feature_space",
        )
    require_labels(method, summary)
    problem = _problem(spec, method, summary)
    n_classes = summary.labels.n_distinct if problem == "classification" else 0
    metrics = metrics_for(n_classes)
    if spec.metric is not None and spec.metric not in metrics:
        kind = f"{n_classes} classes" if n_classes else "regression"
        raise InputError(
            f"The `metric` {spec.metric} does not fit {kind}. Use one of {', '.join(metrics)}.",
            code="invalid_metric",
        )
    _check_preprocess(spec, method, summary)
    if _check_params(spec, method, problem, summary) or spec.report is True:
        _require_held_out_rows(summary)
    filled = {"problem": problem, "metric": spec.metric or metrics[0]}
    return spec.model_copy(update=filled | _decision(spec, summary, n_classes))


def require_labels(method: Method[Any] | None, summary: DatasetSummary) -> None:
    """Refuse a task without labels, unless it can learn from what the others share."""
    if summary.feature_space == "per_task":
        reason = "its features correspond to no other task's"
    elif method and not method.fits_unlabelled_tasks:
        reason = f"`{method.name}` trains each task on its own labels"
    else:
        return
    if bare := [task.name for task in summary.tasks if not task.n_labelled]:
        raise InputError(
            f"No row is labelled in {listed(bare, 'task')}. Such a task cannot be trained, as "
            f"{reason}. Label some rows, or leave it out.",
            code="too_few_labels",
        )


def _problem(spec: TrainSpec, method: Method[Any] | None, summary: DatasetSummary) -> Problem:
    labels = summary.labels
    if not labels.n_distinct:
        raise InputError("No row is labelled, so there is nothing to learn.", code="too_few_labels")
    only = method.problems[0] if method and len(method.problems) == 1 else None
    problem = spec.problem or summary.problem or only
    if problem is None:
        raise InputError(
            f"The labels are {labels.n_distinct} whole numbers, which could be amounts or classes. "
            "State `problem: regression` or `problem: classification`.",
            code="ambiguous_problem",
        )
    if method and problem not in method.problems:
        raise InputError(
            f"`{method.name}` cannot do {problem}. These can: `{AUTO}`, "
            f"{names_where(lambda m: problem in m.problems)}.",
            code="unsupported_problem",
        )
    if problem == "regression" and not labels.numeric:
        raise InputError(
            "Regression needs numeric labels, and these are not. Use `problem: classification`.",
            code="invalid_labels",
        )
    if problem == "classification" and (labels.classes is None or labels.n_distinct < 2):
        raise InputError(
            f"Classification needs from 2 to 1,000 classes, and the labels have "
            f"{labels.n_distinct:,}. Check `label_columns`, or use `problem: regression`.",
            code="invalid_labels",
        )
    return problem


def _decision(spec: TrainSpec, summary: DatasetSummary, n_classes: int) -> dict[str, Any]:
    classes = summary.labels.classes
    if n_classes != 2 or classes is None:
        for name in ("positive_class", "threshold"):
            if getattr(spec, name) is not None:
                raise InputError(f"`{name}` is only for two classes. Leave it out.")
        return {}
    positive = 1 if spec.positive_class is None else find_label(spec.positive_class, classes)
    if positive is None:
        raise InputError(
            f"The `positive_class` {spec.positive_class!r} is not a label of this data set. "
            f"Its classes are {classes[0]!r} and {classes[1]!r}."
        )
    return {"positive_class": classes[positive], "threshold": spec.threshold or 0.5}


def _check_preprocess(spec: TrainSpec, method: Method[Any] | None, summary: DatasetSummary) -> None:
    if spec.preprocess != "none":
        return
    if summary.non_numeric_column is not None:
        raise InputError(
            f"`preprocess: none` takes only numbers with none missing, and column "
            f"{summary.non_numeric_column!r} is not that. Use `preprocess: auto`."
        )
    if method and method.nonnegative and summary.negative_column is not None:
        raise InputError(
            f"`{method.name}` takes no negative values, and column {summary.negative_column!r} has "
            "some. Use `preprocess: auto`, which rescales them."
        )


def _check_params(
    spec: TrainSpec, method: Method[Any] | None, problem: Problem, summary: DatasetSummary
) -> bool:
    """Returns whether anything is left to search."""
    if method is None:
        if spec.params:
            raise InputError(
                f"`{AUTO}` chooses all parameters itself, so it takes none, such as "
                f"{next(iter(spec.params))!r}. Name a `method` to set them.",
                code="unknown_parameter",
            )
        return True
    names: Sequence[str] = [task.name for task in summary.tasks]
    narrowest = min(task.n_features for task in summary.tasks)
    if summary.non_numeric_column is not None:
        narrowest = 2**31  # Categories and text become many columns; the fit knows how many.
    given = expand(method, spec.params)
    for params in given:
        method.check(params, problem, names, narrowest)
        recipe = Recipe.of(method, params)
        if recipe.self_training and problem == "regression":
            raise InputError("`self_training` is for classification. Leave it out.")
        if recipe.nonlinear_features and summary.feature_space == "per_task":
            raise InputError("`nonlinear_features` needs tasks that share their features.")
    return len(given) > 1 or bool(method.absent(given[0]))


def _require_held_out_rows(summary: DatasetSummary) -> None:
    counts = [task.n_labelled for task in summary.tasks]
    remedy = (
        "or name a `method`, give its searched parameters one value each, and ask for no report"
    )
    across_tasks = summary.feature_space == "shared" and sum(counts) >= _MIN_SINGLE_LABELS
    if sum(n for n in counts if n > 1) < MIN_HELD_OUT and not across_tasks:
        raise InputError(
            f"There are too few labels to cross-validate: {sum(counts)} in {len(counts)} task(s). "
            f"It takes {MIN_HELD_OUT}, in tasks that have two or more. Add labels, {remedy}.",
            code="too_few_labels",
        )
    if summary.split and (summary.n_splits or 0) < 2:
        raise InputError(
            f"All labelled rows have the same {summary.split}, so none can be held out. Leave out "
            f"`{summary.split}_column`, {remedy}.",
            code="too_few_labels",
        )
