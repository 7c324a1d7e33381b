"""The command that predicts, from a stored model or an exported one."""

from __future__ import annotations

import io
import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jointfit_cli.connection import connect, input_files, refuse_overwriting
from jointfit_cli.errors import warn
from jointfit_cli.flags import AsJson, Files, Interval, Output, RowFlags, with_flag_groups
from jointfit_cli.terminal import count, note, say

if TYPE_CHECKING:
    from jointfit.model.explanation import Explanation
    from jointfit.model.predictor import Answer
    from jointfit.types import Label

    #: The answers, the model's id and its classes.
    Found = tuple[Answer | Explanation, str | None, list[Label] | None]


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
    as_json: AsJson = False,
) -> None:
    """Write a prediction for each row, in order, as CSV or to a .parquet file."""
    _write(model, files, output, as_json, False, rows.fields() | {"interval": interval})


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
    _write(model, files, output, as_json, True, rows.fields())


def _write(
    model: str,
    files: list[Any],
    output: str | None,
    as_json: bool,
    explains: bool,
    options: dict[str, Any],
) -> None:
    from jointfit.client import locations
    from jointfit_app.models.rendering import answer_columns, dumps, prediction_reply, write_csv

    exported = "/" in model or (model.lower().endswith(".npz") and Path(model).exists())
    with input_files(files) as paths:
        refuse_overwriting(output, [*files, *paths, *([model, Path(model)] if exported else [])])
        source = _from_export if exported else _from_service
        answer, model_id, classes = source(model, paths, explains, options)
    warn(answer.warnings)
    if (link := getattr(answer, "link", "identity")) != "identity" and not as_json:
        note(f"Each row's base and contributions add up to the {link} of its prediction.")
    text = io.StringIO(newline="")
    as_parquet = not as_json and str(output).lower().endswith((".parquet", ".pq"))
    if as_json:
        print(dumps(prediction_reply(answer, model_id, classes)).decode(), file=text)
    elif not as_parquet:
        write_csv(answer, classes, text)
    if output and output != "-":
        with locations.output(output) as file:
            if as_parquet:
                from pyarrow.parquet import write_table

                from jointfit_app.batches.results import table_of

                write_table(table_of(answer_columns(answer, classes)), file)
            else:
                file.write(text.getvalue().encode())
        written = count(len(answer.predictions), "explanation" if explains else "prediction")
        note(f"Wrote {written} to {output}.")
    elif sys.stdout.isatty():
        for line in text.getvalue().rstrip().split("\r\n"):
            say(line)
    else:
        typer.echo(text.getvalue().encode(), nl=False)


def _from_export(file: str, paths: list[Path], explains: bool, options: dict[str, Any]) -> Found:
    from jointfit.client.locations import fetched
    from jointfit.io.options import Limits, Source
    from jointfit.model.model import load

    with fetched([file]) as local, Path(local[0]).open("rb") as opened:
        model = load(opened)
    sources = [Source(path.name, path) for path in paths]
    answer = (model.explain_files if explains else model.answer_files)(sources, Limits(), **options)
    return answer, None, model.info.classes


def _from_service(ref: str, paths: list[Path], explains: bool, options: dict[str, Any]) -> Found:
    import numpy as np

    from jointfit.model.explanation import Explanation
    from jointfit.model.predictor import Answer

    with connect() as client:
        reply = dict((client.explain if explains else client.predict)(ref, paths, **options))
    for name in ("probabilities", "base", "contributions"):
        reply[name] = None if reply.get(name) is None else np.array(reply[name])
    kind = Explanation if explains else Answer
    answer = kind(**{own.name: reply[own.name] for own in fields(kind) if own.name in reply})
    return answer, reply["model_id"], reply.get("classes")
