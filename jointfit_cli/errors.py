"""Turning a failure into one message and an exit code."""

import dataclasses
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from jointfit.errors import ConflictError, InputError, JointfitError, UnknownTaskError
from jointfit_cli.flags import JobFlags, ReadFlags
from jointfit_cli.terminal import note


class ExitCode(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    NOT_FOUND = 3
    CONFLICT = 4
    NOT_ALLOWED = 5
    UNAVAILABLE = 6


_BY_STATUS = {
    **dict.fromkeys([400, 413, 415, 422], ExitCode.BAD_INPUT),
    **dict.fromkeys([401, 403], ExitCode.NOT_ALLOWED),
    404: ExitCode.NOT_FOUND,
    409: ExitCode.CONFLICT,
    **dict.fromkeys([429, 502, 503, 504], ExitCode.UNAVAILABLE),
}
_BY_TYPE: dict[type[Exception], ExitCode] = {
    UnknownTaskError: ExitCode.NOT_FOUND,
    InputError: ExitCode.BAD_INPUT,
    ConflictError: ExitCode.CONFLICT,
    ConnectionError: ExitCode.UNAVAILABLE,
    FileNotFoundError: ExitCode.BAD_INPUT,
    IsADirectoryError: ExitCode.BAD_INPUT,
}

_OPTIONS = "|".join(
    [field.name for group in (ReadFlags, JobFlags) for field in dataclasses.fields(group)]
    + ["unknown_task", "max_tokens", "replace"]
)
_OPTION = re.compile(rf'`\??({_OPTIONS})(?:(?:: ?|=)"?([^`"]+)"?)?`')


def in_flags(message: str) -> str:
    """Reword the API's `problem: regression` as the command line's --problem regression."""

    def flag(found: re.Match[str]) -> str:
        name, value = found.groups()
        switch = value == "true" and name != "report"
        return "--" + name.replace("_", "-") + (f" {value}" if value and not switch else "")

    return _OPTION.sub(flag, message)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"Warning: {in_flags(warning)}")


def _explain(error: Exception) -> str:
    if getattr(error, "status", None) == 401:
        return f"{error} The command line reads its key from JOINTFIT_API_KEY."
    if getattr(error, "code", None) == UnknownTaskError.code and sys.argv[1:2] == ["predict"]:
        return (
            f"{error} Use --task for rows that name none, or --unknown-task shared for a new one."
        )
    if isinstance(error, JointfitError):
        return in_flags(str(error))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"{type(error).__name__}: {error} (JOINTFIT_DEBUG=1 shows the traceback)"


def _exit_code(error: Exception) -> ExitCode:
    by_type = (code for kind, code in _BY_TYPE.items() if isinstance(error, kind))
    return _BY_STATUS.get(getattr(error, "status", 0)) or next(by_type, ExitCode.FAILED)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if os.environ.get("JOINTFIT_DEBUG") == "1":
            raise
        if "--json" in sys.argv:
            code = error.code if isinstance(error, JointfitError) else "error"
            note(json.dumps({"code": code, "detail": _explain(error)}))
        else:
            note(f"Error: {_explain(error)}")
        sys.exit(_exit_code(error))
