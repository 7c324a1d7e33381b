"""The report's findings in plain words."""

from typing import NamedTuple

from scipy.special import ndtr

from jointfit.api_types import Comparison, NewIdsReport, Report, Scores
from jointfit.wording import figure, listed, quoted

_RELATIONS = {"better": "beats", "worse": "loses to", "unclear": "cannot be told apart from"}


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
    sentences = [_headline(report, model)]
    if (score := report.model.overall[report.metric]) is not None:
        sentences.append(f"The held-out {report.metric} is {figure(score)}.")
    for name, scores, comparison in (
        ("one model per task", report.independent, report.versus_independent),
        ("one pooled model", report.pooled, report.versus_pooled),
        ("plain boosted trees", report.boosted, report.versus_boosted),
        ("repeating the last period", report.last_period, report.versus_last_period),
    ):
        if model.informative and scores and comparison:
            sentences.append(_against(name, scores, comparison, report.metric))
    if model.informative and model.shares and report.versus_independent:
        sentences.append(_by_task(report.versus_independent))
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
    return f"That {_RELATIONS[comparison.verdict]} {name} ({figure(score)}; {_change(comparison)})."


def _change(comparison: Comparison) -> str:
    gain, error = comparison.gain or 0, comparison.standard_error
    change = f"{'a loss' if gain < 0 else 'a gain'} of {figure(abs(gain), 2)}"
    return change if error is None else f"{change} ± {figure(error, 2)}"


def _by_task(comparison: Comparison) -> str:
    scored = [task for task in comparison.tasks if task.gain is not None]
    gained = sum((task.gain or 0) > 0 for task in scored)
    clearly = sum(task.verdict == "better" for task in scored)
    text = f"{gained:,} of {len(scored):,} tasks did better than alone, {clearly:,} of them clearly"
    if lost := _clearly_worse(comparison):
        return f"{text}. Sharing hurt {listed(lost, 'task')}."
    if any(task.verdict == "worse" for task in scored):
        return f"{text}, and no more did clearly worse than chance explains."
    return f"{text}, and none did clearly worse."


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
