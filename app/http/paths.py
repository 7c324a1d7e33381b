"""Any text as one segment of a path.

Servers decode a path before it is routed, after which `north%2Feast` looks like two segments.
So requests are routed on a path in which `/`, `%` and control characters are still escaped, and a
`{parameter:text}` undoes that.
"""

import re
from urllib.parse import unquote, unquote_to_bytes

from starlette.convertors import PathConvertor, register_url_convertor

_KEPT_ESCAPED = re.compile(r"[/%\x00-\x1f\x7f]")


def routed_path(raw_path: bytes) -> str:
    segments = (unquote_to_bytes(part).decode(errors="replace") for part in raw_path.split(b"/"))
    return "/".join(_KEPT_ESCAPED.sub(lambda m: f"%{ord(m[0]):02X}", part) for part in segments)


class _Text(PathConvertor):
    """It also spans bare slashes, which some proxies make of `%2F`."""

    def convert(self, value: str) -> str:
        return unquote(value)


register_url_convertor("text", _Text())
#: A task's routes start with this, below /v1/models.
TASK_PATH = "/{ref}/tasks/{task:text}"
