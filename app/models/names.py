"""What models and aliases may be called. Both stand in URLs, as `name@alias`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from jointfit.errors import InputError

LONGEST = 128
#: An alias starts with a letter, so that it is never taken for a version.
ALIAS_PATTERN = rf"^[A-Za-z][A-Za-z0-9_.-]{{0,{LONGEST - 1}}}$"


def _model_name(name: str) -> str:
    if not name.isprintable() or name != name.strip(" ") or name[0] == "." or {*name} & {*"/@%"}:
        raise InputError(
            "a model's name is printable text without / @ or %, that does not start with a dot "
            "or a space, or end with a space"
        )
    return name


def checked_alias(alias: str) -> str:
    if not re.fullmatch(ALIAS_PATTERN, alias):
        raise InputError(
            f"an alias is up to {LONGEST} of the letters A to Z, digits, dots, dashes and "
            "underscores, and starts with a letter"
        )
    return alias


ModelName = Annotated[str, Field(min_length=1, max_length=LONGEST), AfterValidator(_model_name)]
