"""The commands that predict, from a stored model or an exported one."""

from __future__ import annotations

import io
import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jointfit_cli.connection import connect, input_files, refuse_overwriting
from jointfit_cli.errors import warn
from jointfit_cli.flags import (
    AsJson,
    Files,
    Interval,
    Output,
    RowFlags,
    Threshold,
    TotalBy,
    with_flag_groups,
)
from jointfit_cli.terminal import count, note, say

if TYPE_CHECKING:
    from jointfit.model.explanation import Explanation
    from jointfit.model.model import Model
    from jointfit.model.predictor import Answer

    #: The answers, and the id of a model that is stored.
    Found = tuple[Answer | Explanation, str | None]


ModelOrFile = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="An id, a name, NAME@VERSION, NAME@ALIAS or an exported file."
    ),
]


@with_flag_groups
def predict(
    model: ModelOrFile,
    files: Files,
    output: Output = None,
    *,
    rows: RowFlags,
    interval: Interval = None,
    threshold: Threshold = None,
    total_by: TotalBy = None,
    as_json: AsJson = False,
) -> None:
    """Write a prediction for each row, in order, as CSV or to a .parquet file."""
    asked = {"interval": interval, "threshold": threshold, "total_by": _key_columns(total_by)}
    _write(_answered(model, files, output, False, rows.fields() | asked), output, as_json)


def forecast(
    model: ModelOrFile,
    output: Output = None,
    horizon: Annotated[
        int | None, typer.Option(metavar="N", help="By default the model's.")
    ] = None,
    tasks: Annotated[
        list[str] | None, typer.Option("--tasks", "--task", metavar="NAME", help="By default all.")
    ] = None,
    interval: Interval = None,
    total_by: TotalBy = None,
    as_json: AsJson = False,
) -> None:
    """Write the next steps of every task, as CSV or to a .parquet file."""
    asked: dict[str, Any] = {"interval": interval, "total_by": _key_columns(total_by)}
    if _is_export(model):
        refuse_overwriting(output, [model, Path(model)])
        found: Found = _opened(model).forecast(horizon, tasks or None, **asked), None
    else:
        with connect() as client:
            reply = client.forecast(model, horizon, tasks or None, **asked)
        found = _from_reply(reply), reply.model_id
    _write(found, output, as_json)


@with_flag_groups
def explain(
    model: ModelOrFile,
    files: Files,
    output: Output = None,
    *,
    rows: RowFlags,
    as_json: AsJson = False,
) -> None:
    """Write a CSV of what each column adds to each row's prediction."""
    _write(_answered(model, files, output, True, rows.fields()), output, as_json)


def _key_columns(total_by: list[str] | None) -> list[str] | None:
    return [] if total_by == ["all"] else total_by or None


def _is_export(model: str) -> bool:
    return "/" in model or (model.lower().endswith(".npz") and Path(model).exists())


def _opened(export: str) -> Model:
    from jointfit.client.locations import fetched
    from jointfit.model.model import load

    with fetched([export]) as local, Path(local[0]).open("rb") as file:
        return load(file)


def _answered(
    model: str, files: list[Any], output: str | None, explains: bool, options: dict[str, Any]
) -> Found:
    from jointfit.io.options import Limits, Source

    with input_files(files) as paths:
        export = [model, Path(model)] if _is_export(model) else []
        refuse_overwriting(output, [*files, *paths, *export])
        if export:
            opened, sources = _opened(model), [Source(path.name, path) for path in paths]
            answer = opened.explain_files if explains else opened.answer_files
            return answer(sources, Limits(), **options), None
        with connect() as client:
            reply = (client.explain if explains else client.predict)(model, paths, **options)
    return _from_reply(reply), reply.model_id


def _from_reply(reply: Any) -> Answer | Explanation:
    import numpy as np

    from jointfit.model.explanation import Explanation
    from jointfit.model.predictor import Answer

    given = dict(reply)
    for name in ("probabilities", "base", "contributions"):
        given[name] = None if given.get(name) is None else np.array(given[name])
    if targets := reply.targets:
        given["targets"] = {name: _from_reply(target) for name, target in targets.items()}
        given["predictions"] = list(
            zip(*(target.predictions for target in targets.values()), strict=True)
        )
    kind = Explanation if "link" in given else Answer
    return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})


def _write(found: Found, output: str | None, as_json: bool) -> None:
    from jointfit.client import locations
    from jointfit_app.models.rendering import answer_columns, dumps, prediction_reply, write_csv

    answer, model_id = found
    warn(answer.warnings)
    if (link := getattr(answer, "link", "identity")) != "identity" and not as_json:
        note(f"Each row's base and contributions add up to the {link} of its prediction.")
    text = io.StringIO(newline="")
    as_parquet = not as_json and str(output).lower().endswith((".parquet", ".pq"))
    if as_json:
        print(dumps(prediction_reply(answer, model_id)).decode(), file=text)
    elif not as_parquet:
        write_csv(answer, text)
    if output and output != "-":
        with locations.output(output) as file:
            if as_parquet:
                from pyarrow.parquet import write_table

                from jointfit_app.batches.results import table_of

                write_table(table_of(answer_columns(answer)), file)
            else:
                file.write(text.getvalue().encode())
        written = count(
            len(answer.predictions), "explanation" if hasattr(answer, "link") else "prediction"
        )
        note(f"Wrote {written} to {output}.")
    elif sys.stdout.isatty():
        for line in text.getvalue().rstrip().split("\r\n"):
            say(line)
    else:
        typer.echo(text.getvalue().encode(), nl=False)
