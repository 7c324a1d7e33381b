"""The report's findings in plain words."""

from jointfit.schemas import Comparison, Report, Scores
from jointfit.wording import listed

_RELATIONS = {"better": "beats", "worse": "loses to", "unclear": "cannot be told apart from"}


def summarise(
    report: Report, method: str, self_trains: bool, shares: bool, informative: bool
) -> str:
    """`shares`: the model's tasks learn from each other. `informative`: it beats a blind guess."""
    sentences = [_headline(report, method, self_trains, shares, informative)]
    if (score := report.model.overall[report.metric]) is not None:
        sentences.append(f"The held-out {report.metric} is {score:.4g}.")
    for name, scores, comparison in (
        ("one model per task", report.independent, report.versus_independent),
        ("one pooled model", report.pooled, report.versus_pooled),
    ):
        if informative and scores and comparison:
            sentences.append(_against(name, scores, comparison, report.metric))
    if informative and shares and report.versus_independent:
        sentences.append(_by_task(report.versus_independent))
    return " ".join(filter(None, sentences))


def _headline(
    report: Report, method: str, self_trains: bool, shares: bool, informative: bool
) -> str:
    if not informative:
        return (
            "No gain can be claimed, and sharing did not help: the model does not clearly beat a "
            "guess that ignores the features. They may say little about the labels, or the labels "
            "may be too few to show it."
        )
    if len(report.model.tasks) == 1:
        return "There is one task, so there was nothing to share."
    if report.sharing_helped:
        return "Sharing helped."
    verdict = report.versus_independent and report.versus_independent.verdict
    unlabelled = self_trains and verdict == "better"
    if not shares:
        source = " Its gain comes from the unlabelled rows." if unlabelled else ""
        return (
            f"Sharing did not help: this is a model of `{method}`, which fits each task "
            f"alone.{source}"
        )
    if unlabelled:
        return (
            "The unlabelled rows helped, but sharing did not measurably: one model per task does "
            "about as well once it self-trains too."
        )
    if verdict == "worse":
        return "Sharing did not help: the tasks do better alone."
    return "Sharing did not help measurably."


def _against(name: str, scores: Scores, comparison: Comparison, metric: str) -> str:
    score = scores.overall[metric]
    if score is None or comparison.gain is None:
        return ""
    error = "" if comparison.standard_error is None else f" ± {comparison.standard_error:.2g}"
    relation = _RELATIONS[comparison.verdict]
    return f"That {relation} {name} ({score:.4g}; a gain of {comparison.gain:.2g}{error})."


def _by_task(comparison: Comparison) -> str:
    scored = [task for task in comparison.tasks if task.gain is not None]
    gained = sum((task.gain or 0) > 0 for task in scored)
    clearly = sum(task.verdict == "better" for task in scored)
    lost = sorted((task for task in scored if task.verdict == "worse"), key=lambda t: t.gain or 0)
    text = f"{gained:,} of {len(scored):,} tasks did better than alone, {clearly:,} of them clearly"
    if not lost:
        return f"{text}, and none did clearly worse."
    return f"{text}. Sharing hurt {listed([task.name for task in lost], 'task')}."
