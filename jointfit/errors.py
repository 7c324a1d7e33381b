"""The library's errors. Each has a stable `code` and a message that names the cause."""

import warnings
from collections.abc import Iterable
from typing import Any


class JointfitError(Exception):
    """Something the caller can put right. The message is written to be shown to them."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class JointfitWarning(UserWarning):
    """What a reply of the service lists under `warnings`, where the library runs in process."""


class InputError(JointfitError, ValueError):
    """Data or settings that cannot be used as given."""

    code = "invalid_input"
    #: Where it is known, the positions in the input of all the rows that have this fault.
    rows: Any = None


class LimitError(InputError):
    """Input past a stated limit."""

    code = "limit_exceeded"


class FormatError(InputError):
    """A stored data set or model that is damaged, or written by a newer release."""

    code = "unreadable_format"

    @classmethod
    def newer(cls, what: str) -> "FormatError":
        message = f"This {what} was made by a newer release. Upgrade jointfit to open it."
        return cls(message, code="newer_format")


class UnknownTaskError(InputError):
    """A task that the model was not trained on."""

    code = "unknown_task"


class ConflictError(JointfitError):
    """A well-formed request that this model cannot serve, or that clashes with what it holds."""

    code = "conflict"


def warn_of(messages: Iterable[str], stacklevel: int = 2) -> None:
    """Issue each as a `JointfitWarning`. `stacklevel` counts from the caller, as in `warn`."""
    for message in messages:
        warnings.warn(message, JointfitWarning, stacklevel=stacklevel + 1)
