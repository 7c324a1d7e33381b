"""How every benchmark prints its results and ends."""

import sys
from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


class Targets:
    """Remembers whether any target was missed, for the exit status."""

    def __init__(self) -> None:
        self.missed = 0

    def check(self, met: bool) -> str:
        """The word for a table's last column."""
        self.missed += not met
        return "met" if met else "MISSED"

    def exit(self) -> None:
        sys.exit(f"{self.missed} missed." if self.missed else 0)
