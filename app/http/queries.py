"""An option in the wrong place is refused, because ignoring it could misread a file."""

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Header, Path

from jointfit.errors import InputError


async def refuse_unknown_parameters(request: Request) -> None:
    """A GET is spared: it changes nothing, and tools add parameters of their own to it."""
    if request.method == "GET" or not request.query_params:
        return
    fields = get_flat_params(request.scope["route"].dependant)
    known = {field.alias for field in fields if not isinstance(field.field_info, Path | Header)}
    for name in request.query_params:
        if name not in known:
            takes = f"only {', '.join(sorted(known))}" if known else "none"
            raise InputError(
                f"`{name}`: unknown query parameter. This route takes {takes}; "
                "other options go in the body."
            )
