"""Writing to the terminal. Everything passes through `printable`, so users' text stays text."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import typer

# Control characters, and the marks that reorder a line or break it.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"better": "green", "succeeded": "green", "worse": "red", "failed": "red"}


def printable(value: object) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def say(text: str = "", *, bold: bool = False) -> None:
    typer.secho(printable(text), bold=bold or None)


def heading(text: str) -> None:
    say()
    say(text, bold=True)


def note(text: str) -> None:
    """A remark for the person watching, kept out of what a script reads."""
    typer.echo(printable(text), err=True)


def show_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2, default=lambda reply: reply.model_dump(mode="json")))


def confirm(as_json: bool, value: Any, text: str) -> None:
    """What a command did: `value` for a script, or a line for a person."""
    show_json(value) if as_json else say(text)


def command(*words: object) -> str:
    """A `jointfit` command that a shell reads back as exactly these words."""
    return shlex.join(["jointfit", *map(str, words)])


def cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 999.95 <= abs(value) < 1e12 else f"{value:#.4g}"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    return printable(value)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut short, so that ids can be copied. No header is fine."""
    from rich.cells import cell_len

    values = list(rows)
    lines = [[cell(value) for value in row] for row in ([header] if header else []) + values]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    numeric = [
        bool(header) and any(type(row[i]) in (int, float) for row in values)
        for i in range(len(widths))
    ]
    for number, line in enumerate(lines):
        parts = []
        for text, width, right in zip(line, widths, numeric, strict=True):
            padding = " " * (width - cell_len(text))
            text = typer.style(text, fg=_COLOURS[text]) if text in _COLOURS else text
            parts.append(padding + text if right else text + padding)
        typer.secho("  " + "  ".join(parts).rstrip(), dim=(bool(header) and number == 0) or None)


def show_list(
    as_json: bool,
    items: Sequence[Any],
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    if_none: str,
) -> None:
    """`items` for a script, or a table of their `rows` for a person."""
    if as_json:
        show_json(items)
    elif items:
        table(header, rows)
    else:
        note(if_none)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
