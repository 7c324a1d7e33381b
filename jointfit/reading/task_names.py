"""Task names that are one number written in two ways, as 1 and 1.0 are."""

import re
from collections.abc import Container

_WHOLE = re.compile(r"(-?\d+)(?:\.0+)?", re.ASCII)


def without_zeros(name: str) -> str:
    """A spreadsheet or a data frame writes the id 1 as 1.0 once its column has a gap."""
    return found[1] if (found := _WHOLE.fullmatch(name)) else name


def known_task(name: str, known: Container[str]) -> str:
    """The one known task that is this number in another spelling, or else `name` itself."""
    if name in known or not _WHOLE.fullmatch(name := str(name)) or name in known:
        return name
    near = [own for zeros in ("", ".0", ".00") if (own := without_zeros(name) + zeros) in known]
    return near[0] if len(near) == 1 else name
