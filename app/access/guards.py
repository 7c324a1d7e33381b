"""Until a key is made, only this machine's own users may call the service.

Loopback alone does not ensure that: a web page can make its visitor's browser post to localhost,
or point its own host name at 127.0.0.1.
"""

import logging
from contextlib import closing
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from jointfit.errors import InputError
from jointfit_app.access import store
from jointfit_app.http.errors import ApiError
from jointfit_app.settings import Settings

log = logging.getLogger(__name__)

NO_KEY_YET = (
    "This service needs an API key, and none has been made. Run `jointfit keys create admin` where "
    "the service runs; under Compose, `docker compose exec api jointfit keys create admin`."
)
_READING = ("GET", "HEAD", "OPTIONS")
#: A proxy may rewrite `Host` to localhost, but most give themselves away by one of these.
_PROXY_HEADERS = {b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"}


def check_bind(settings: Settings, host: str) -> None:
    """Raise `InputError` if serving on `host` would let other machines in without a key."""
    may_be_open = settings.allow_remote_without_key or _is_own(host, any_address=False)
    if may_be_open and not settings.require_key:
        return
    with closing(settings.database()) as db, db.session() as session:
        if store.keyring(session).locked:
            return
    if settings.require_key:
        log.warning(NO_KEY_YET)
        return
    raise InputError(
        f"Serving on {host or 'every address'} would let anyone who can reach it use it. Make a "
        "key first (jointfit keys create NAME), or set JOINTFIT_ALLOW_REMOTE_WITHOUT_KEY=true."
    )


def foreign_request(
    settings: Settings, method: str, headers: dict[bytes, bytes]
) -> ApiError | None:
    """The refusal that this request gets from a service without keys, if any."""
    host = headers.get(b"host", b"").decode("latin-1").lower()
    if not _host_allowed(host, settings.allowed_hosts, settings.allow_remote_without_key):
        return ApiError(
            403,
            "foreign_host",
            f"Without an API key the service does not answer to the host {host!r}. Make a key "
            "(jointfit keys create NAME), or add the name to JOINTFIT_ALLOWED_HOSTS.",
        )
    invited = settings.allowed_hosts or settings.allow_remote_without_key
    if not invited and not headers.keys().isdisjoint(_PROXY_HEADERS):
        return ApiError(
            403,
            "foreign_host",
            "Without an API key the service does not answer through a proxy. Make a key (jointfit "
            "keys create NAME), or name the public host in JOINTFIT_ALLOWED_HOSTS.",
        )
    if method not in _READING and _cross_site(host, headers):
        return ApiError(
            403, "cross_site", "Without an API key the service takes no writes from other sites."
        )
    return None


@lru_cache(maxsize=64)
def _host_allowed(host: str, listed: str, any_address: bool) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        return False
    if not name:
        return False
    return _is_own(name, any_address) or name in map(str.strip, listed.lower().split(","))


def _is_own(name: str, any_address: bool) -> bool:
    """Unlike a name, a numeric address cannot be pointed here by someone else's DNS."""
    try:
        return ip_address(name).is_loopback or any_address
    except ValueError:
        return name == "localhost"


def _cross_site(host: str, headers: dict[bytes, bytes]) -> bool:
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.decode("latin-1").lower().partition("://")[2] != host
