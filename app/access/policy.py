"""Which request needs which key. A route that is not listed here needs a full one."""

import re

from jointfit_app.access import store
from jointfit_app.access.grants import UNRESTRICTED, Grant
from jointfit_app.access.guards import NO_KEY_YET, foreign_request
from jointfit_app.http.errors import ApiError
from jointfit_app.settings import Settings
from jointfit_app.storage.db import Database
from jointfit_app.storage.ttl_cache import TtlCache

#: Only to read.
_PUBLIC = re.compile(
    r"/(|console/.*|favicon\.ico|docs|docs/.*|openapi\.json|(v2/)?health/(live|ready))"
)
_PREDICTING = re.compile(
    r"POST /v1/models/[^/]+/(tasks/.*/(predict|explain|transform)|predict|explain|forecast)"
    r"|POST /v2/models/[^/]+(/versions/[^/]+)?/infer"
    r"|GET /v2(/models/[^/]+(/versions/[^/]+)?(/ready)?)?"
    r"|GET /v1/methods"
)
#: For each kind of key but a full one: its routes, and what it is told of the others.
_LIMITED = {
    "predict-only": (_PREDICTING, "This API key may only predict."),
    "metrics-only": (re.compile("GET /metrics"), "This API key may only read /metrics."),
}


def needs_key(method: str, path: str) -> bool:
    return method not in ("GET", "HEAD") or _PUBLIC.fullmatch(path) is None


class Access:
    """Admits or refuses requests. `local_key` is a full key known to this process alone."""

    def __init__(self, settings: Settings, db: Database, local_key: str | None) -> None:
        self._settings = settings
        self._db = db
        self._local_hash = local_key and store.secret_hash(local_key.encode())
        self._keyring = TtlCache(
            self._read_keyring, settings.outage_grace_seconds, settings.database_timeout_seconds
        )
        #: Of the keys that were once admitted. Hashing would be 4% of a prediction's cost.
        self._digests: dict[bytes, str] = {}

    async def admit(self, method: str, path: str, headers: dict[bytes, bytes]) -> Grant:
        if not needs_key(method, path):
            # Asked in this order so that liveness does not depend on the database.
            refusal = foreign_request(self._settings, method, headers)
            if refusal and not await self._may_be_locked():
                raise refusal
            return UNRESTRICTED
        keyring = await self._keyring.get("")
        if not (keyring.locked or self._settings.require_key):
            if refusal := foreign_request(self._settings, method, headers):
                raise refusal
            return UNRESTRICTED
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            detail = "Send an API key, as Authorization: Bearer KEY."
            raise _unauthorised("key_required", detail if keyring.locked else NO_KEY_YET)
        digest = self._digests.get(secret := secret.strip()) or store.secret_hash(secret)
        grant = UNRESTRICTED if digest == self._local_hash else keyring.grants.get(digest)
        if grant is None:
            raise _unauthorised("invalid_key", "This API key is unknown, or has been revoked.")
        self._digests[secret] = digest
        if grant.access != "full":
            routes, detail = _LIMITED[grant.access]
            if not routes.fullmatch(f"{method} {path}"):
                raise ApiError(403, "key_not_allowed", detail)
        return grant

    async def _may_be_locked(self) -> bool:
        try:
            return self._settings.require_key or (await self._keyring.get("")).locked
        except ApiError:
            return True

    def _read_keyring(self, _: str) -> store.Keyring:
        with self._db.session() as session:
            return store.keyring(session)


def _unauthorised(code: str, detail: str) -> ApiError:
    return ApiError(401, code, detail, {"WWW-Authenticate": "Bearer"})
