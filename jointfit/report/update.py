"""The report of a version that an update made."""

from collections.abc import Iterator

from jointfit.api_types import Metric, Report, UpdateReport, Validation
from jointfit.targets.metrics import LOSSES
from jointfit.targets.target import Target
from jointfit.wording import figure, listed

_EARLIER = " The rest of this report is from the last full training. "
_ON_NEW_ROWS = "The version before this one predicted the new rows, which it had not seen."
#: A loss that is so many times the held-out one, and clearly so, calls for a new search.
_MUCH_WORSE = 1.5


def after_update(earlier: Report | None, change: UpdateReport, target: Target) -> Report | None:
    """The previous version's report, led by the update's.

    Where no training made a report, its scores are those of the new rows, if there are any.
    """
    metric = earlier.metric if earlier else target.metrics[0]
    searched = earlier if earlier and earlier.validation.description != _ON_NEW_ROWS else None
    summary = " ".join(_sentences(change, metric, searched))
    change = change.model_copy(update={"summary": summary})
    if searched:
        before = searched.update.summary + _EARLIER if searched.update else ""
        summary += _EARLIER + searched.summary.removeprefix(before)
        return searched.model_copy(update={"summary": summary, "update": change})
    if (scores := change.previous) is None:
        return earlier and earlier.model_copy(update={"summary": summary, "update": change})
    n = sum(task.n for task in scores.tasks)
    return Report(
        metric=metric,
        higher_is_better=metric not in LOSSES,
        summary=summary,
        sharing_helped=False,
        validation=Validation(scheme="fold", folds=1, n=n, description=_ON_NEW_ROWS),
        model=scores,
        independent=None,
        pooled=None,
        versus_independent=None,
        versus_pooled=None,
        search=[],
        update=change,
    )


def _sentences(change: UpdateReport, metric: Metric, searched: Report | None) -> Iterator[str]:
    tasks = f", and {listed(change.new_tasks, 'task')}" if change.new_tasks else ""
    yield f"The update added {_rows(change.n_new)}{tasks}."
    if change.n_repeated:
        yield f"It left out {_rows(change.n_repeated)} that the model already had."
    if change.n_replaced:
        yield f"In {_rows(change.n_replaced)} it replaced the label of the same task and date."
    if (scores := change.previous) is None or (score := scores.overall.get(metric)) is None:
        return
    usual = searched.model.overall.get(metric) if searched else None
    beside = "" if usual is None else f", against {figure(usual)} held out in training"
    rows = _rows(sum(task.n for task in scores.tasks), "new ")
    yield f"On {rows} the previous version's {metric} was {figure(score)}{beside}."
    least = score - 2 * (scores.standard_errors.get(metric) or 0)
    if metric in LOSSES and usual is not None and score > _MUCH_WORSE * usual and least > usual:
        yield "That is much worse: look for drift with `evaluate`, and consider a new training."


def _rows(n: int, kind: str = "") -> str:
    return f"{n:,} {kind}row{'s' * (n != 1)}"
