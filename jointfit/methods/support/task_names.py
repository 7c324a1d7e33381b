"""Parameters that refer to tasks by name."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from jointfit.errors import InputError
from jointfit.wording import listed, quoted


def require_known(parameter: str, given: Iterable[str], names: Sequence[str]) -> None:
    """Refuse a parameter that names a task which is not among `names`."""
    if unknown := sorted(set(given) - set(names)):
        near = get_close_matches(unknown[0][:200], names[:2000], 1)
        hint = f" Did you mean {quoted(near[0])}?" if near else ""
        raise InputError(
            f"`{parameter}` names {listed(unknown, 'task')}, which the data lacks.{hint}"
        )
