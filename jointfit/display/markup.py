"""Small HTML tables, in which users' names stay text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from jointfit.wording import figure

#: A longer table shows this many of its first rows.
_MOST_ROWS = 20


def _text(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return figure(value)
    # Jupyter would set what lies between two dollar signs as mathematics.
    return escape(str(value)).replace("$", "<span>$</span>")


def paragraph(text: str) -> str:
    return f'<p style="max-width: 50em">{_text(text)}</p>'


def table(caption: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Numbers are set right, to four digits, and text left. Without rows there is no table."""

    def line(tag: str, cells: Sequence[Any]) -> str:
        pairs = zip(sides, map(_text, cells), strict=True)
        inner = "".join(f'<{tag} style="text-align: {side}">{text}</{tag}>' for side, text in pairs)
        return f"<tr>{inner}</tr>"

    if not (rows := list(rows)):
        return ""
    columns = zip(*rows[:_MOST_ROWS], strict=True)
    sides = ["left" if any(isinstance(c, str) for c in cells) else "right" for cells in columns]
    head = f"<thead>{line('th', header)}</thead>" if header else ""
    body = "".join(line("td", row) for row in rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        caption += f" (the first {_MOST_ROWS} of {len(rows):,})"
    title = (
        f'<caption style="caption-side: top; text-align: left"><b>{_text(caption)}</b></caption>'
    )
    return f"<table>{title}{head}<tbody>{body}</tbody></table>"


def of_frame(caption: str, frame: Any) -> str:
    """A pandas frame, without its index."""
    return table(caption, list(frame.columns), frame.astype(object).itertuples(index=False))
