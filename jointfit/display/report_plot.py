"""A report as one matplotlib figure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from jointfit.display.result_frames import Json, baselines
from jointfit.wording import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Told apart with any colour vision.
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#8c8c8c"
_VERDICTS = {"better": _BLUE, "unclear": _GREY, "worse": _ORANGE}
_MOST_NAMED, _LONGEST_NAME, _TOP_COLUMNS = 30, 24, 12


def plot_report(shown: BaseModel) -> Figure:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        message = "Plots need matplotlib. In jointfit's checkout, run `pip install '.[plot]'`."
        raise ImportError(message) from error

    report = shown.model_dump()
    wanted = {
        _overall: True,
        _task_gains: report["versus_independent"],
        _importance: report["importance"],
        _held_out: report["held_out"],
        _reliability: report["reliability"],
    }
    panels = [draw for draw, content in wanted.items() if content]
    rows, columns = (len(panels) + 1) // 2, min(len(panels), 2)
    whole = pyplot.figure(figsize=(5.5 * columns, 4.4 * rows), layout="constrained")
    for k, draw in enumerate(panels, 1):
        axes = whole.add_subplot(rows, columns, k)
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, report)
    return whole


def _overall(axes: Axes, report: Json) -> None:
    sides = {"this model": report["model"]} | {
        name: scores for name, scores, _ in baselines(report)
    }
    scores = np.array(
        [item["overall"].get(report["metric"]) for item in sides.values()], dtype=float
    )
    bars = axes.barh(range(len(sides)), scores, 0.6, color=[_BLUE] + [_GREY] * (len(sides) - 1))
    axes.bar_label(bars, [figure(score) for score in scores.tolist()], padding=3)
    _name_rows(axes, [name.replace("_", " ") for name in sides])
    axes.margins(x=0.15)
    direction = "higher" if report["higher_is_better"] else "lower"
    axes.set(title="Held-out scores", xlabel=f"{report['metric']} ({direction} is better)")


def _task_gains(axes: Axes, report: Json) -> None:
    known = [task for task in report["versus_independent"]["tasks"] if task["gain"] is not None]
    tasks = sorted(known, key=lambda task: -(task["gain"] or 0))
    gains = np.array([(task["gain"], task["standard_error"]) for task in tasks], float).reshape(
        -1, 2
    )
    named = len(tasks) <= _MOST_NAMED
    for verdict, colour in _VERDICTS.items():
        if len(rows := np.flatnonzero([task["verdict"] == verdict for task in tasks])):
            errors, label = gains[rows, 1] if named else None, f"{verdict} ({len(rows):,})"
            axes.errorbar(gains[rows, 0], rows, xerr=errors, fmt=".", color=colour, label=label)
    axes.axvline(0, color="black", linewidth=0.8)
    if named:
        _name_rows(axes, [task["name"] for task in tasks])
    else:
        axes.set(ylabel="tasks, by gain", yticks=[], ylim=(1.02 * len(tasks), -0.02 * len(tasks)))
    if tasks:
        axes.legend(frameon=False, loc="lower right")
    spread = ", ± one standard error" * named
    axes.set(title="Each task against training alone", xlabel=f"gain in {report['metric']}{spread}")


def _importance(axes: Axes, report: Json) -> None:
    columns = report["importance"][:_TOP_COLUMNS]
    axes.barh(range(len(columns)), [100 * item["share"] for item in columns], 0.6, color=_BLUE)
    _name_rows(axes, [item["column"] for item in columns])
    axes.set(title="Columns that matter most", xlabel="share of all columns' effect (%)")


def _held_out(axes: Axes, report: Json) -> None:
    predicted, actual = report["held_out"]["predicted"], report["held_out"]["actual"]
    axes.scatter(predicted, actual, s=8, color=_BLUE, alpha=0.5, linewidths=0)
    axes.axline((predicted[0], predicted[0]), slope=1, color="black", linewidth=0.8)
    axes.set(title="Held-out predictions", xlabel="predicted", ylabel="actual")


def _reliability(axes: Axes, report: Json) -> None:
    predicted, observed = np.transpose(
        [(b["predicted"], b["observed"]) for b in report["reliability"]]
    )
    axes.plot([0, 1], [0, 1], color="black", linewidth=0.8)
    axes.plot(predicted, observed, "o-", color=_BLUE)
    axes.set(title="Calibration", xlabel="held-out probability", ylabel="share observed")


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    """From the top down. A name with dollar signs is text, and no formula."""
    short = [name[:_LONGEST_NAME] + "…" * (len(name) > _LONGEST_NAME) for name in names]
    size = "medium" if len(names) <= _MOST_NAMED / 2 else "x-small"
    axes.set_yticks(range(len(names)), short, parse_math=False, fontsize=size)
    axes.invert_yaxis()
