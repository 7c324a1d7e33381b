"""What models and aliases may be called. Both stand in URLs, as `name@alias`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from jointfit.errors import InputError

LONGEST = 128


def _model_name(name: str) -> str:
    if not name.isprintable() or name != name.strip(" ") or name[0] == "." or {*name} & {*"/@%"}:
        raise InputError(
            "a model's name is printable text without / @ or %, that does not start with a dot "
            "or a space, or end with a space"
        )
    return name


ModelName = Annotated[str, Field(min_length=1, max_length=LONGEST), AfterValidator(_model_name)]
#: An alias starts with a letter, so that it is never taken for a version.
ALIAS_PATTERN = rf"^[A-Za-z][A-Za-z0-9_.-]{{0,{LONGEST - 1}}}$"
