"""A progress bar for a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any, TypeAlias

#: Called with the share of the work that is done, and a word on what is going on.
Show: TypeAlias = Callable[[float, str], None]


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Show]:
    """The bar goes when the work ends. Where output goes to a file, nothing is drawn."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    if wanted and console.is_jupyter:
        yield from _notebook_bar()
    elif wanted and console.is_interactive:
        columns = *Progress.get_default_columns()[:3], TimeElapsedColumn()
        with Progress(*columns, console=console, transient=True) as bar:
            line = bar.add_task("", total=1)
            yield lambda done, status: bar.update(line, completed=done, description=status)
    else:
        yield lambda done, status: None


def _notebook_bar() -> Iterator[Show]:
    """Rich's own bar shows nothing in a notebook without ipywidgets."""
    from IPython import display

    shown: Any = display.DisplayHandle()  # type: ignore[no-untyped-call]
    shown.display({"text/plain": ""}, raw=True)
    last = ""

    def show(done: float, status: str) -> None:
        nonlocal last
        bar = f'{escape(status)} <progress value="{done:.2f}"></progress> {done:.0%}'
        if bar != last:
            shown.update({"text/html": (last := bar)}, raw=True)

    try:
        yield show
    finally:
        shown.update({"text/plain": ""}, raw=True)
