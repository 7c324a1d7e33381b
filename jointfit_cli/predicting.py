"""The command that predicts, from a stored model or an exported one."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from jointfit.errors import InputError
from jointfit_cli.connection import connect, input_files
from jointfit_cli.errors import warn
from jointfit_cli.flags import AsJson, Files
from jointfit_cli.terminal import count, note, say

if TYPE_CHECKING:
    from jointfit.model.model import Answer
    from jointfit.types import Label

UnknownTask = Literal["error", "shared"]


def predict(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="An id, a name, NAME@VERSION, NAME@ALIAS or an exported file."
        ),
    ],
    files: Files,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="Instead of stdout.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The task of every row, whatever it says.")
    ] = None,
    default_task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The task of rows that name none.")
    ] = None,
    task_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="By default the one used in training.")
    ] = None,
    task_names: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeated: one for each file.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of text that is not Unicode or as trained.")
    ] = None,
    variables: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeated: of a MATLAB file, to read.")
    ] = None,
    unknown_task: Annotated[
        UnknownTask,
        typer.Option(help="`shared` answers for a new task from what the others have in common."),
    ] = "error",
    as_json: AsJson = False,
) -> None:
    """Write a CSV with a prediction for each row, in order."""
    from jointfit_app.models.rendering import dumps, prediction_reply, write_csv

    exported = "/" in model or (model.lower().endswith(".npz") and Path(model).exists())
    with input_files(files) as paths:
        inputs = [*paths, Path(model)] if exported else paths
        if output and output.is_file() and any(map(output.samefile, inputs)):
            raise InputError(f"{output} is also an input, and would be overwritten.")
        source = _from_export if exported else _from_service
        answer, model_id, classes = source(
            model,
            paths,
            task=task,
            default_task=default_task,
            encoding=encoding,
            variables=variables or None,
            task_column=task_column,
            task_names=task_names or None,
            unknown_task=unknown_task,
        )
    warn(answer.warnings)
    text = io.StringIO(newline="")
    if as_json:
        print(dumps(prediction_reply(answer, model_id, classes)).decode(), file=text)
    else:
        write_csv(answer, classes, text)
    if output and str(output) != "-":
        output.write_bytes(text.getvalue().encode())
        note(f"Wrote {count(len(answer.predictions), 'prediction')} to {output}.")
    elif sys.stdout.isatty():
        for line in text.getvalue().rstrip().split("\r\n"):
            say(line)
    else:
        typer.echo(text.getvalue().encode(), nl=False)


def _from_export(
    file: str, paths: list[Path], **options: Any
) -> tuple[Answer, str | None, list[Label] | None]:
    from jointfit.model.model import load
    from jointfit.reading.options import Limits, Source

    with Path(file).open("rb") as opened:
        model = load(opened)
    sources = [Source(path.name, path) for path in paths]
    answer = model.answer_files(sources, Limits(), **options)
    return answer, None, model.info.classes


def _from_service(
    ref: str, paths: list[Path], **options: Any
) -> tuple[Answer, str | None, list[Label] | None]:
    import numpy as np

    from jointfit.model.model import Answer

    with connect() as client:
        reply = client.predict(ref, paths, **options)
    shares = None if reply.probabilities is None else np.array(reply.probabilities)
    answer = Answer(reply.predictions, shares, reply.warnings, reply.tasks)
    return answer, reply.model_id, reply.classes
