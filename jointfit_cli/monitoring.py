"""The commands that show drift without labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from jointfit.wording import some
from jointfit_cli.connection import connect, input_files
from jointfit_cli.errors import warn
from jointfit_cli.flags import AsJson, Everything, Files, ModelRef, RowFlags, with_flag_groups
from jointfit_cli.report_view import show_drift
from jointfit_cli.terminal import count, heading, say, show_json, table

if TYPE_CHECKING:
    from jointfit.api_types import Drift, DriftReport


@with_flag_groups
def drift(
    model: ModelRef,
    files: Files,
    *,
    rows: RowFlags,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Show how far rows, which need no labels, lie from the training rows."""
    with input_files(files) as paths, connect() as client:
        report = client.drift(model, paths, **rows.fields())
    warn(report.warnings)
    if as_json:
        show_json(report)
        return
    say(f"Over {count(report.n_rows, 'row')}", bold=True)
    show_drift(_with_predictions(report), everything)


def monitor(
    model: ModelRef,
    days: Annotated[int, typer.Option(metavar="N", help="How many, with today.")] = 30,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Show the drift of the rows that a model has served."""
    with connect() as client:
        report = client.monitor(model, days)
    if as_json:
        show_json(report)
        return
    say(f"{count(report.n_rows, 'row')} served in the last {count(days, 'day')}", bold=True)
    show_drift(_with_predictions(report), everything)
    if report.days:
        heading("Each day")
        each = [
            (
                str(day.day),
                day.n_rows,
                some([d.column for d in _with_predictions(day) if d.drifted]),
            )
            for day in report.days
        ]
        table(["day", "rows", "drifted"], each)


def _with_predictions(report: DriftReport) -> list[Drift]:
    return report.drift + ([report.predictions] if report.predictions else [])
