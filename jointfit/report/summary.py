"""The report's findings in plain words."""

from typing import NamedTuple

from scipy.special import ndtr

from jointfit.api_types import Comparison, NewIdsReport, Report, Scores
from jointfit.wording import figure, listed, quoted

_RELATIONS = {"better": "beats", "worse": "loses to", "unclear": "cannot be told apart from"}
#: A task with so many held-out rows is badly hurt if it loses this share of its score alone.
_FEWEST_ROWS, _BADLY = 10, 0.5
_OUTCOMES = {
    "better": "clearly better than",
    "worse": "clearly worse than",
    "unclear": "too close to call against",
}
_NAMES = {
    "rmse": "RMSE",
    "relative_rmse": "relative RMSE",
    "mae": "mean absolute error",
    "pinball": "pinball loss",
    "log_loss": "log loss",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
}


class Character(NamedTuple):
    """What the summary must know of the model.

    Attributes:
        method: that of its heaviest member.
        shares: its tasks learn from each other.
        informative: it beats a guess that ignores the features.
        automatic: `auto` chose it.
    """

    method: str
    shares: bool
    self_trains: bool
    informative: bool
    automatic: bool


def summarise(report: Report, model: Character) -> str:
    """What happened to the tasks, what that says of sharing, and then the overall scores."""
    sentences, metric = [_headline(report, model)], _NAMES.get(report.metric, report.metric)
    if model.informative and model.shares and report.versus_independent and report.independent:
        sentences.insert(0, _by_task(report, report.versus_independent, report.independent))
    if (score := report.model.overall[report.metric]) is not None:
        sentences.append(f"On held-out rows the model's {metric} is {figure(score)}.")
    for name, scores, comparison in (
        ("one model per task", report.independent, report.versus_independent),
        ("one pooled model", report.pooled, report.versus_pooled),
        ("plain boosted trees", report.boosted, report.versus_boosted),
        ("repeating the last period", report.last_period, report.versus_last_period),
    ):
        if model.informative and scores and comparison:
            sentences.append(_against(name, scores, comparison, report.metric))
    if report.metric != "cost" and (cost := report.model.overall.get("cost")) is not None:
        sentences.append(f"The model's mistakes cost {figure(cost)} a row on average.")
    return " ".join(filter(None, sentences))


def against_model(comparison: Comparison, metric: str, n: int) -> str:
    """How a model did beside another, on n rows."""
    change = f", with {_change(comparison)} in {metric}" if comparison.gain is not None else ""
    text = f"On {n:,} rows this model {_RELATIONS[comparison.verdict]} the other{change}."
    if comparison.verdict != "worse" and (lost := _clearly_worse(comparison)):
        text += f" It does clearly worse in {listed(lost, 'task')}."
    return text


def on_new_ids(new_ids: NewIdsReport, metric: str) -> str:
    score = new_ids.scores.overall[metric]
    return (
        f"Values of {quoted(new_ids.column)} repeat, like ids, and the held-out scores are for "
        f"values that the model has seen. For new ones the {metric} is "
        f"{'undefined' if score is None else figure(score)}."
    )


def _headline(report: Report, model: Character) -> str:
    if report.versus_boosted is None or report.versus_boosted.verdict != "worse":
        return _finding(report, model)
    advice = f"try `method: {'boost' if model.automatic else 'auto'}`"
    return f"{_finding(report, model)} Plain boosted trees do clearly better: {advice}."


def _finding(report: Report, model: Character) -> str:
    if not model.informative:
        return (
            "No gain can be claimed, and sharing did not help: the model does not clearly beat a "
            "guess that ignores the features. They may say little about the labels, or the labels "
            "may be too few to show it."
        )
    if len(report.model.tasks) == 1:
        return "There is one task, so there was nothing to share."
    if report.sharing_helped and _hurt(report):
        return "Sharing gained overall, but not in every task."
    if report.owed_to_trees:
        if report.sharing_helped:
            return "Sharing helped, but most of the gain is owed to the trees."
        return "The gain is owed to the trees, and not to sharing: plain trees do about as well."
    if report.sharing_helped:
        return "Sharing helped."
    verdict = report.versus_independent and report.versus_independent.verdict
    unlabelled = model.self_trains and verdict == "better"
    if not model.shares:
        source = " Its gain comes from the unlabelled rows." if unlabelled else ""
        return (
            f"Sharing did not help: this is a model of `{model.method}`, which fits each task "
            f"alone.{source}"
        )
    if unlabelled:
        return (
            "The unlabelled rows helped, but sharing did not measurably: one model per task does "
            "about as well once it self-trains too."
        )
    if verdict == "worse":
        return "Sharing hurt: the tasks clearly do better alone."
    return "Sharing did not help measurably."


def _against(name: str, scores: Scores, comparison: Comparison, metric: str) -> str:
    if (score := scores.overall[metric]) is None or comparison.gain is None:
        return ""
    return f"That is {_OUTCOMES[comparison.verdict]} {name}, at {figure(score)}."


def _change(comparison: Comparison) -> str:
    gain, error = comparison.gain or 0, comparison.standard_error
    change = f"{'a loss' if gain < 0 else 'a gain'} of {figure(abs(gain), 2)}"
    return change if error is None else f"{change} ± {figure(error, 2)}"


def _by_task(report: Report, comparison: Comparison, alone: Scores) -> str:
    gains = {t: task.gain for t, task in enumerate(comparison.tasks) if task.gain is not None}
    gained, lost = sum(g > 0 for g in gains.values()), sum(g < 0 for g in gains.values())
    text = (
        f"Of {len(gains):,} tasks, {gained:,} did better than with a model of their own, and "
        f"{lost:,} did worse."
    )
    if not lost:
        return text if gains else ""
    hurt = _hurt(report)
    worst = min(gains, key=lambda t: (comparison.tasks[t].name not in hurt, gains[t]))
    ours, theirs = (each.tasks[worst].metrics[report.metric] or 0 for each in (report.model, alone))
    text += (
        f" The worst loss is in task {quoted(comparison.tasks[worst].name)}, whose "
        f"{_NAMES.get(report.metric, report.metric)} is {figure(ours, 3)} against "
        f"{figure(theirs, 3)} alone"
    )
    if hurt:
        return f"{text}. Sharing clearly hurt {listed(hurt, 'task')}."
    return f"{text}, which chance can explain."


def _hurt(report: Report) -> list[str]:
    """The tasks that clearly do better alone. A large loss need only pass the task's own test."""
    if report.versus_independent is None or report.independent is None:
        return []
    pairs = zip(report.versus_independent.tasks, report.independent.tasks, strict=True)
    badly = [
        task.name
        for task, alone in pairs
        if task.verdict == "worse"
        and alone.n >= _FEWEST_ROWS
        and -(task.gain or 0) > _BADLY * (alone.metrics[report.metric] or 0)
    ]
    return list(dict.fromkeys(_clearly_worse(report.versus_independent) + badly))


def _clearly_worse(comparison: Comparison) -> list[str]:
    """The tasks that lose, the worst first, at a false discovery rate of 5%.

    Among many tasks some seem worse by chance, hence Benjamini and Hochberg's correction.
    """
    scored = [task for task in comparison.tasks if task.gain is not None]
    chances = {
        task.name: 2 * float(ndtr((task.gain or 0) / (task.standard_error or 1e-300)))
        for task in scored
        if task.verdict == "worse"
    }
    ranked = enumerate(sorted(chances.values()), 1)
    cut = max((p for rank, p in ranked if p <= 0.05 * rank / len(scored)), default=-1)
    lost = [task for task in scored if chances.get(task.name, 1) <= cut]
    return [task.name for task in sorted(lost, key=lambda task: task.gain or 0)]
