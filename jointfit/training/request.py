"""Refuse, from a data set's summary alone, a request that cannot work."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointfit.api_types import TrainSpec
from jointfit.data.labels import find_label
from jointfit.data.summary import DatasetSummary
from jointfit.errors import InputError
from jointfit.methods import METHODS, names_where
from jointfit.methods.auto import EXPOSURE_LOSS
from jointfit.methods.base import Method, Params
from jointfit.methods.composite import AUTO, BLEND, COMPOSITES, AutoParams, BlendParams
from jointfit.methods.recipe import Recipe, SoftLabels
from jointfit.selection.candidates import expand
from jointfit.selection.search import MIN_HELD_OUT
from jointfit.selection.text_forms import TextForms
from jointfit.targets.kinds import make_target
from jointfit.targets.losses import loss_named
from jointfit.targets.losses.quantile import Quantile
from jointfit.transforms.nystroem import Nystroem
from jointfit.types import TEXT_FORMS, Problem
from jointfit.wording import listed, quoted

#: Tasks of one label each can still be searched across tasks, given this many.
_MIN_SINGLE_LABELS = 12


def check(
    spec: TrainSpec, summary: DatasetSummary, encoders: Mapping[str, str] | None = None
) -> TrainSpec:
    """`spec` with its problem and decision filled in, or an `InputError`.

    `encoders` has the modality of each encoder at hand, by its name.
    """
    named, text = _named(spec), TextForms.of(spec, summary, encoders or {})
    methods = [method for method, _ in named]
    if not named:
        text.check(None, {})
    for method, params in named:
        text.check(method, params)
        if not (method.per_task or text.shared or text.embeds_only(method, params)):
            raise InputError(
                f"`{method.name}` needs tasks that share their features, and this data set has "
                f"`feature_space: per_task`. Use `{AUTO}`, {names_where(lambda m: m.per_task)}.",
                code="unsupported_feature_space",
            )
    if spec.known_labels:
        raise InputError("`known_labels` needs a data set with several `label_columns`.")
    require_weights(methods, summary)
    require_labels(methods, summary)
    problem = _problem(spec, methods, summary)
    n_classes = summary.labels.n_distinct if problem == "classification" else 0
    metrics = make_target(range(n_classes), quantile=quantile_of(spec), costs=spec.costs).metrics
    if spec.metric == "cost" and spec.costs is None:
        raise InputError("The `metric` cost needs `costs`.", code="invalid_metric")
    if spec.metric is not None and spec.metric not in metrics:
        kind = f"{n_classes} classes" if n_classes else "regression"
        raise InputError(
            f"The `metric` {spec.metric} does not fit {kind}. Use one of {', '.join(metrics)}.",
            code="invalid_metric",
        )
    _check_preprocess(spec, methods, summary)
    _check_horizon(spec.horizon, summary)
    if spec.method == AUTO:
        _check_loss(spec.params.get("loss"), problem, summary)
    is_open = [_check_params(method, params, problem, summary) for method, params in named]
    if any(is_open) or spec.method == AUTO or spec.report is True:
        _require_held_out_rows(summary)
    return spec.model_copy(update={"problem": problem} | _decision(spec, summary, n_classes))


def quantile_of(spec: TrainSpec) -> float | None:
    """The quantile that the request's model is to predict, if it is not the mean."""
    if spec.method == AUTO:
        given: list[Any] = [AutoParams(**spec.params)]
    else:
        given = [p for m, values in _named(spec) for p in expand(m.name, m.params, values)]
    levels = {
        (p.quantile or Quantile.level) if getattr(p, "loss", None) == Quantile.name else None
        for p in given
    }
    if len(levels) > 1:
        raise InputError(
            "A model predicts one quantile, or the mean. Give all candidates the same `quantile` "
            "and `loss: quantile`, or train a model for each.",
            code="invalid_parameter",
        )
    return levels.pop()


def encoders_used(spec: TrainSpec, text: TextForms) -> list[str]:
    """The names of the encoders that a checked request will try."""
    forms = {form for method, params in _named(spec) for form in text.for_method(method, params)}
    forms.update(*(text.of_images(params) for _, params in _named(spec)))
    if spec.method == AUTO:
        forms.update(text.encoders, text.of_images({}))
    return sorted(forms.difference(TEXT_FORMS))


def require_weights(methods: Sequence[Method[Any]], summary: DatasetSummary) -> None:
    """Refuse row weights that one of the methods would have to ignore."""
    if summary.weighted and (unable := [m.name for m in methods if not m.takes_weights]):
        raise InputError(
            f"`{unable[0]}` cannot use row weights. Upload the data without `weight_column`, or "
            f"use `{AUTO}`, {names_where(lambda m: m.takes_weights)}.",
            code="unsupported_weights",
        )


def require_labels(methods: Sequence[Method[Any]], summary: DatasetSummary) -> None:
    """Refuse a task without labels, unless it can learn from what the others share."""
    if summary.feature_space == "per_task":
        reason = "its features correspond to no other task's"
    elif methods and not any(method.fits_unlabelled_tasks for method in methods):
        reason = f"`{methods[0].name}` trains each task on its own labels"
    else:
        return
    if bare := [task.name for task in summary.tasks if not task.n_labelled]:
        raise InputError(
            f"No row is labelled in {listed(bare, 'task')}. Such a task cannot be trained, as "
            f"{reason}. Label some rows, or leave it out.",
            code="too_few_labels",
        )


def _named(spec: TrainSpec) -> list[tuple[Method[Any], dict[str, Any]]]:
    """The methods that the request names, each with its parameters."""
    named, known = [(spec.method, spec.params)], f"`{AUTO}`, `{BLEND}`, "
    if spec.method == AUTO and (unknown := spec.params.keys() - AutoParams.model_fields.keys()):
        raise InputError(
            f"`{AUTO}` takes only `methods`, `loss` and `quantile`, and chooses parameters such as "
            f"{quoted(min(unknown))} itself. Name a `method` to set them.",
            code="unknown_parameter",
        )
    if spec.method in COMPOSITES:
        first, *others = expand(spec.method, COMPOSITES[spec.method], spec.params)
        if others or any(isinstance(spec.params.get(k), list) for k in ("loss", "quantile")):
            raise InputError(f"`{AUTO}` takes one `loss`, or none.", code="invalid_parameter")
        if isinstance(first, BlendParams):
            named, known = [(member.method, member.params) for member in first.members], ""
        else:
            loss = {"loss": spec.params["loss"]} if spec.params.get("loss") else {}
            named, known = [(name, loss) for name in spec.params.get("methods") or ()], ""
    for name, _ in named:
        if name not in METHODS:
            raise InputError(
                f"There is no method {quoted(name)}{'' if known else ' to combine'}. Use "
                f"{known}{names_where(lambda _: True)}.",
                code="unknown_method",
            )
    return [(METHODS[name], params) for name, params in named]


def _problem(spec: TrainSpec, methods: Sequence[Method[Any]], summary: DatasetSummary) -> Problem:
    labels = summary.labels
    if not labels.n_distinct:
        raise InputError("No row is labelled, so there is nothing to learn.", code="too_few_labels")
    only = next((method.problems[0] for method in methods if len(method.problems) == 1), None)
    problem = spec.problem or summary.problem or only
    if problem is None:
        raise InputError(
            f"The labels are {labels.n_distinct} whole numbers, which could be quantities or "
            "classes. State `problem: regression` or `problem: classification`.",
            code="ambiguous_problem",
        )
    if unable := [method.name for method in methods if problem not in method.problems]:
        raise InputError(
            f"`{unable[0]}` cannot do {problem}. These can: `{AUTO}`, "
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
        for name in ("positive_class", "threshold", "costs"):
            if getattr(spec, name) is not None:
                raise InputError(f"`{name}` is only for two classes. Leave it out.")
        return {}
    positive = 1 if spec.positive_class is None else find_label(spec.positive_class, classes)
    if positive is None:
        raise InputError(
            f"The `positive_class` {spec.positive_class!r} is not a label of this data set. "
            f"Its classes are {classes[0]!r} and {classes[1]!r}."
        )
    threshold = spec.threshold or (spec.costs.threshold if spec.costs else 0.5)
    return {"positive_class": classes[positive], "threshold": threshold}


def _check_preprocess(
    spec: TrainSpec, methods: Sequence[Method[Any]], summary: DatasetSummary
) -> None:
    if spec.preprocess != "none":
        return
    if summary.non_numeric_column is not None:
        raise InputError(
            f"`preprocess: none` takes only numbers with none missing, and column "
            f"{summary.non_numeric_column!r} is not that. Use `preprocess: auto`."
        )
    unable = [method.name for method in methods if method.nonnegative]
    if unable and summary.negative_column is not None:
        raise InputError(
            f"`{unable[0]}` takes no negative values, and column {summary.negative_column!r} has "
            "some. Use `preprocess: auto`, which rescales them."
        )


def _check_loss(
    name: str | None, problem: Problem, summary: DatasetSummary, method: Method[Any] | None = None
) -> None:
    """With an exposure, a method that can has the Poisson loss by default."""
    if summary.has_exposure and name is None and problem == "regression":
        name = EXPOSURE_LOSS if method is None or method.takes_loss(EXPOSURE_LOSS) else None
    loss = loss_named(name, 0 if problem == "regression" else 2)
    if summary.has_exposure and loss.link != "log":
        able = names_where(lambda m: m.takes_loss(EXPOSURE_LOSS))
        raise InputError(
            "An exposure multiplies an expected label, so it needs a `loss` with a log link, such "
            f"as `{EXPOSURE_LOSS}`, in `{AUTO}`, {able}. Or upload the data without "
            "`exposure_column`.",
            code="unsupported_exposure",
        )
    check_labels(name, problem, summary)


def check_labels(name: str | None, problem: Problem, summary: DatasetSummary) -> None:
    """Refuse, by its place, a label that the loss of this name cannot fit."""
    loss = loss_named(name, 0 if problem == "regression" else 2)
    for value, place in ((-1.0, summary.labels.first_negative), (0.0, summary.labels.first_zero)):
        if place is not None and not loss.admits(np.array([value]))[0]:
            raise InputError(
                f"{place}: the label is {'negative' if value else 'zero'}, and the `{loss.name}` "
                f"loss needs {loss.needs}. Correct it, or use another `loss`.",
                code="invalid_labels",
            )


def _check_params(
    method: Method[Any], values: dict[str, Any], problem: Problem, summary: DatasetSummary
) -> bool:
    """Returns whether anything is left to search."""
    names: Sequence[str] = [task.name for task in summary.tasks]
    narrowest = min(task.n_features for task in summary.tasks)
    if summary.non_numeric_column is not None:
        narrowest = 2**31  # Categories and text become many columns; the fit knows how many.
    given = expand(method.name, method.params, values)
    for params in given:
        method.check(params, problem, names, narrowest)
        _check_loss(getattr(params, "loss", None), problem, summary, method)
        recipe = Recipe.of(method, params)
        if params.log_labels:
            _check_log_labels(method, params, problem, summary)
        if params.half_life and not (summary.has_time or summary.split == "time"):
            raise InputError("`half_life` needs a data set with a `time_column`. Leave it out.")
        if params.half_life and not method.takes_weights:
            raise InputError(f"`{method.name}` cannot weigh rows. Leave out `half_life`.")
        if not (params.time_features or method.uses_features):
            raise InputError(f"`{method.name}` uses only the time. Leave out `time_features`.")
        if recipe.has(SoftLabels) and problem == "regression":
            raise InputError("`self_training` is for classification. Leave it out.")
        if (
            recipe.has(Nystroem)
            and summary.feature_space == "per_task"
            and not recipe.encoding.embeds
        ):
            raise InputError("`nonlinear_features` needs tasks that share their features.")
    return len(given) > 1 or bool(method.absent(given[0]))


def _check_log_labels(
    method: Method[Any], params: Params, problem: Problem, summary: DatasetSummary
) -> None:
    if problem != "regression" or not method.uses_features:
        raise InputError("`log_labels` is for regression on feature columns. Leave it out.")
    if summary.has_exposure or method.time_use(params).log:
        raise InputError("A log link takes logarithms itself. Leave out `log_labels`.")
    if place := summary.labels.first_negative:
        raise InputError(
            f"{place}: the label is negative, so it has no logarithm. Leave out `log_labels`.",
            code="invalid_labels",
        )


def longest_horizon(summary: DatasetSummary) -> int:
    """With so many steps held out, a third of the longest task's history is left to learn from."""
    longest = max(task.n_labelled for task in summary.tasks)
    n_times = summary.n_splits if summary.split == "time" else None
    return max(2 * min(longest, n_times or longest) // 3, 1)


def _check_horizon(horizon: int | None, summary: DatasetSummary) -> None:
    if horizon is not None and not summary.has_time:
        raise InputError(
            "`horizon` counts steps of time, and this data set has no `time_column`.",
            code="invalid_horizon",
        )
    longest = longest_horizon(summary)
    if horizon is not None and not 1 <= horizon <= longest:
        raise InputError(
            f"`horizon` is {horizon}, and must be a whole number of steps from 1 up. The longest "
            f"that these tasks' history can test is {longest}.",
            code="invalid_horizon",
        )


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
