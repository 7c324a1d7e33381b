"""What Jupyter shows of a model, a report, scores and coefficients."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from jointfit.display import markup, result_frames
from jointfit.display.result_frames import Json
from jointfit.wording import figure, some

_LONGEST_VALUE, _TOP_COLUMNS = 60, 8


def of_model(model: BaseModel, report: BaseModel | None = None) -> str:
    info = model.model_dump()
    members = info["params"].get("members") or [
        {"method": info["method"], "params": info["params"]}
    ]
    facts = {
        "method": info["method"],
        "problem": info["problem"],
        "tasks": some(info["tasks"]),
        "classes": info["classes"] and some(info["classes"]),
        "shared features": info["shared_dim"] and str(info["shared_dim"]),
        "text encoders": ", ".join(info["text_encoders"]),
        "image encoders": ", ".join(info["image_encoders"]),
    }
    made_of = [(m["method"], float(m.get("weight", 1)), _settings(m["params"])) for m in members]
    return "".join(
        [
            markup.table("Model", [], [item for item in facts.items() if item[1]]),
            markup.table("Made of", ["method", "weight", "parameters"], made_of),
            "" if report is None else _comparison(report.model_dump()),
            *(markup.paragraph(f"Warning: {warning}") for warning in info["warnings"]),
        ]
    )


def of_report(whole: BaseModel) -> str:
    report = whole.model_dump()
    metric, tasks = report["metric"], result_frames.task_rows(report)
    shown = {"task": "task", "n": "rows", metric: metric}
    if report["versus_independent"] is not None:
        shown |= {f"{metric}_independent": "alone", "gain_independent": "gain"}
        shown |= {"standard_error_independent": "standard error", "verdict_independent": "verdict"}
    importance = [
        (column["column"], column["share"]) for column in report["importance"][:_TOP_COLUMNS]
    ]
    return "".join(
        [
            markup.paragraph(report["summary"]),
            _comparison(report),
            markup.table("Columns that matter most", ["column", "share"], importance),
            markup.table("Tasks", list(shown.values()), ([t.get(k) for k in shown] for t in tasks)),
            markup.paragraph(report["validation"]["description"]),
        ]
    )


def of_scores(scores: BaseModel) -> str:
    overall = scores.model_dump(include={"overall"})["overall"]
    table = markup.table("Overall", list(overall), [list(overall.values())])
    return table + markup.of_frame("Tasks", result_frames.of_scores(scores))


def of_coefficients(coefficients: BaseModel) -> str:
    task, units = coefficients.model_dump(include={"task", "units"}).values()
    frame = result_frames.of_coefficients(coefficients)
    return markup.of_frame(f"Task {task}", frame) + markup.paragraph(units)


def _comparison(report: Json) -> str:
    rows = result_frames.overall_rows(report)
    words = {"model": "", "gain": f"gain in {report['metric']}", "verdict": "this model is"}
    header = [words.get(key, key.replace("standard_", "standard ")) for key in rows[0]]
    direction = "higher" if report["higher_is_better"] else "lower"
    caption = f"Held-out scores ({direction} {report['metric']} is better)"
    return markup.table(caption, header, (list(row.values()) for row in rows))


def _settings(params: Mapping[str, Any]) -> str:
    """Those that are switched on."""
    on = {name: value for name, value in params.items() if value}
    texts = {k: figure(v) if isinstance(v, float) else str(v) for k, v in on.items()}
    return ", ".join(
        f"{name}={text[:_LONGEST_VALUE]}{'…' * (len(text) > _LONGEST_VALUE)}"
        for name, text in texts.items()
    )
