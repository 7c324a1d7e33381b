"""How every benchmark prints its results, and fails on a wrong one."""

import sys
from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def require(holds: bool, fault: str) -> None:
    """Exit with `fault` unless the product behaved correctly. Being slow is not a fault."""
    if not holds:
        sys.exit(fault)
