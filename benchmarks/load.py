"""HTTP load from wrk."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from typing import Any

import httpx

_SCRIPT = """
wrk.method = "POST"
wrk.body = os.getenv("BODY")
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("%d %d %d %d\\n", summary.requests, summary.duration,
    latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Endpoint:
    """One POST, to be sent again and again."""

    url: str
    body: Any
    headers: dict[str, str] = field(default_factory=dict)

    def ask(self) -> Any:
        reply = httpx.post(self.url, json=self.body, headers=self.headers, timeout=60)
        return reply.raise_for_status().json()


@dataclass(frozen=True)
class Load:
    requests: int
    per_second: float
    p99_ms: float
    failures: int


def need_wrk() -> None:
    if shutil.which("wrk") is None:
        sys.exit("This benchmark needs wrk. On Debian or Ubuntu: apt-get install wrk")


def load(endpoint: Endpoint, seconds: int, connections: int) -> Load:
    """Keep `connections` requests in flight for `seconds`."""
    headers = {"Content-Type": "application/json"} | endpoint.headers
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(_SCRIPT)
        script.flush()
        run = subprocess.run(
            [
                *("wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s"),
                *(f"-H{name}: {value}" for name, value in headers.items()),
                *("-s", script.name, endpoint.url),
            ],
            env=os.environ | {"BODY": json.dumps(endpoint.body)},
            check=True,
            capture_output=True,
            text=True,
        )
    requests, microseconds, p99, failures = map(int, run.stdout.splitlines()[-1].split())
    return Load(requests, 1e6 * requests / microseconds, p99 / 1000, failures)
