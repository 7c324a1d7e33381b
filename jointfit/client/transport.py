"""Sending one request until it is answered, without ever doing its work twice."""

import itertools
import random
import uuid
from collections.abc import Iterator
from contextlib import closing
from time import monotonic, sleep
from typing import IO, Any
from urllib.parse import quote

import httpx
import orjson

from jointfit.client.errors import ServiceError, UnreachableError
from jointfit.errors import InputError, JointfitError

_TRANSIENT = frozenset({408, 429, 502, 503, 504})
_LOOPBACK = frozenset({"127.0.0.1", "localhost", "::1"})
_LONGEST_PAUSE, _LONGEST_GUESS = 30.0, 2.0
_USUAL_RETRIES = 4
#: How long a service that has answered before may be away, as it is during a restart.
OUTAGE_SECONDS = 60


def route(*segments: str) -> str:
    """The path under /v1 with these segments, each of which may be any text."""
    if "" in segments:
        raise InputError("A name or id cannot be empty.")
    # Dots are escaped too, or a task named ".." would be resolved as a step up.
    return "/v1/" + "/".join(quote(part, safe="@").replace(".", "%2E") for part in segments)


class Transport:
    def __init__(
        self, url: str, api_key: str | None, timeout: float | None, retries: int | None
    ) -> None:
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise InputError(f"The service's address is not a URL: {error}") from error
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError("The service's address must look like http://127.0.0.1:8000.")
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise InputError("The API key holds characters that no key has; copy it again.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._retries = _USUAL_RETRIES if retries is None else retries
        self._outlasts_restarts, self._has_answered = retries is None, False
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=httpx.Timeout(timeout, connect=min(10, timeout or 10)),
            # A proxy named in the environment would look for loopback on its own machine.
            trust_env=address.host not in _LOOPBACK,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **params: Any) -> Any:
        return self.json(self.send("GET", path, params=params))

    def post(self, path: str, **request: Any) -> Any:
        return self.json(self.send("POST", path, **request))

    def create(self, path: str, idempotency_key: str | None, **request: Any) -> Any:
        """POST under one key for every attempt, so that a lost reply creates nothing twice."""
        key = idempotency_key or uuid.uuid4().hex
        return self.post(path, headers={"Idempotency-Key": key}, **request)

    def pages(self, path: str, page_size: int, **params: Any) -> Iterator[Any]:
        after = None
        while True:
            page = self.get(path, limit=page_size, after=after, **params)
            yield from page["items"]
            if (after := page["next"]) is None:
                return

    def json(self, response: httpx.Response) -> Any:
        try:
            return orjson.loads(response.content)
        except orjson.JSONDecodeError:
            message = f"{self.url} did not answer in JSON. Is it a jointfit service?"
            raise ServiceError(message, response.status_code) from None

    def send(
        self,
        method: str,
        path: str,
        *,
        params: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        patience: float | None = None,
        into: IO[bytes] | None = None,
        **body: Any,
    ) -> httpx.Response:
        """Send a request that is safe to repeat, and raise unless it succeeds.

        Args:
            patience: for how many seconds to go on trying, whatever the number of retries.
            into: a seekable file for a successful reply's body, which is then never in memory.
        """
        if "content" in body:
            headers = {"Content-Type": "application/json", **(headers or {})}
        query = {name: value for name, value in (params or {}).items() if value is not None}
        request = self._http.build_request(method, path, params=query, headers=headers, **body)
        if patience is None:
            patience = OUTAGE_SECONDS if self._outlasts_restarts and self._has_answered else 0
        failure: JointfitError
        for attempt in itertools.count():
            sent = monotonic()
            pause = min(0.25 * 2 ** min(attempt, 9), _LONGEST_GUESS) * random.uniform(0.75, 1.25)
            try:
                response = self._receive(request, into)
            except httpx.RequestError as error:
                cause = str(error) or type(error).__name__
                failure = UnreachableError(f"Cannot reach {self.url}: {cause}")
                failure.__cause__ = error
            else:
                already_deleted = attempt and method == "DELETE" and response.status_code == 404
                if response.is_success or already_deleted:
                    self._has_answered = True
                    return response
                failure = self._refusal(response)
                if response.status_code not in _TRANSIENT:
                    break
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = min(float(asked), _LONGEST_PAUSE)
            # The first attempt may have been a long wait, which was no part of the outage.
            patience -= pause + (monotonic() - sent if attempt else 0)
            if attempt >= self._retries and patience < 0:
                break
            sleep(pause)
        raise failure

    def _receive(self, request: httpx.Request, into: IO[bytes] | None) -> httpx.Response:
        with closing(self._http.send(request, stream=True)) as response:
            if into is not None and response.is_success:
                into.truncate(into.seek(0))
                into.writelines(response.iter_bytes())
            else:
                response.read()
        return response

    def _refusal(self, response: httpx.Response) -> ServiceError:
        status = response.status_code
        if response.headers.get("Content-Type", "").startswith("application/problem+json"):
            problem = self.json(response)
            if "detail" in problem and "code" in problem:
                detail, code = problem["detail"], problem["code"]
                return ServiceError(detail, status, code, problem.get("request_id"))
        moved = f", pointing to {response.headers['Location']}" if response.next_request else ""
        return ServiceError(f"{self.url} answered {status} {response.reason_phrase}{moved}", status)
