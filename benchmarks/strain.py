"""What large requests, crowds and faults cost the service, at its default settings.

python -m benchmarks.strain [CASE ...]
"""

import argparse
import resource
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.results import print_table, require
from benchmarks.serving import mixed_table
from jointfit_app.encoders import store as encoders
from tests.support import text
from tests.support.api import QUICK, ROW, tasks
from tests.support.deployment import Deployment, embedded, standalone
from tests.support.faults import held

Rows = Iterator[tuple[str, str]]


@contextmanager
def service_with(**settings: object) -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory() as folder, embedded(Path(folder), **settings) as service:
        yield service


def api(service: Deployment) -> psutil.Process:
    return psutil.Process(service.apis[0].popen.pid)


def growth(service: Deployment, action: Callable[[], object]) -> float:
    """How far the API's resident memory rose during `action`, in MB, by Linux's high-water mark."""
    process = Path(f"/proc/{api(service).pid}")
    (process / "clear_refs").write_text("5")
    before = api(service).memory_info().rss
    action()
    peak = int((process / "status").read_text().partition("VmHWM:")[2].split()[0])
    return (1024 * peak - before) / 1e6


def connect(service: Deployment, start: bytes) -> socket.socket:
    client = socket.create_connection(("127.0.0.1", int(service.url.rpartition(":")[2])), 300)
    client.sendall(start)
    return client


def replies() -> Rows:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2)).round(3)
    amounts = [{"name": "a", "X": X.tolist(), "y": np.sin(X).sum(1).tolist()}]
    classes = [{"name": "a", "X": X.tolist(), "y": [f"c{n % 1000}" for n in range(len(X))]}]
    with service_with() as service:
        params = {"gamma": 1.0, "nonlinear_features": 256}
        curved = service.train(service.upload(amounts), method="mtfl", params=params)
        wide = service.train(service.upload(classes), **QUICK)
        trees = {"method": "boost", "params": {"n_trees": 20}, "report": True}
        boosted = service.train(service.upload(amounts), **trees)
        encoders.add(service.db, text.toy_encoder())
        texts = service.upload([text.requests("a", 30)])
        embedding = service.train(texts, **QUICK, text_encoder="toy")
        for what, model, route, rows, status in [
            ("predictions, 256 nonlinear features", curved, "predict", 200_000, 200),
            ("explanations, 256 nonlinear features", curved, "explain", 200_000, 200),
            ("intervals, trees", boosted, "predict?interval=0.9", 200_000, 200),
            ("explanations, trees", boosted, "explain", 200_000, 200),
            ("predictions, a toy encoder's embeddings", embedding, "predict", 50_000, 200),
            ("predictions, 1,000 classes", wide, "predict", 20_000, 413),
            ("predictions, 1,000 classes", wide, "predict", 5_500, 200),
            ("sets, 1,000 classes", wide, "predict?interval=0.9", 3_500, 200),
            ("explanations, 1,000 classes", wide, "explain", 20_000, 413),
        ]:
            path = f"/v1/models/{model}/tasks/a/{route}"
            X = [{"text": f"a b {n}"} if model == embedding else [1, 2] for n in range(rows)]
            service.call("POST", path, json={"X": X[:1]})
            yield f"{rows:,} {what}", answered(service, path, {"X": X}, status)
        faulty = {"dataset_id": texts, "method": "graph", "params": {"edges": [0] * 10**6}}
        yield "A job with a million faulty edges", answered(service, "/v1/jobs", faulty, 422)


def answered(service: Deployment, path: str, body: object, status: int) -> str:
    def ask() -> None:
        reply = service.http.post(path, json=body, timeout=900)
        require(reply.status_code == status, f"{path}: {reply.status_code} {reply.text[:300]}")

    return f"{status}; the API grew by {growth(service, ask):,.0f} MB"


def waiters(count: int = 1000, seconds: float = 30) -> Rows:
    with service_with() as service, held(service):
        dataset = service.upload(tasks())
        jobs = [service.submit(dataset, **QUICK) for _ in range(count)]
        for what, ids, suffix in [
            ("wait on one job", jobs[:1] * count, "?wait=600"),
            ("wait on a job each", jobs, "?wait=600"),
            ("stream one job's events", jobs[:1] * count, "/events"),
        ]:
            with ExitStack() as stack:
                for job in ids:
                    request = f"GET /v1/jobs/{job}{suffix} HTTP/1.1\r\nHost: localhost\r\n\r\n"
                    stack.enter_context(connect(service, request.encode()))
                    service.call("GET", "/health/live")
                time.sleep(2)
                share = api(service).cpu_percent(seconds) / 100
            yield f"{count:,} clients {what}", f"{share:.3f} of a core"


def stalls(count: int = 100) -> Rows:
    head = b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8000000\r\n\r\n"
    with service_with() as service, ExitStack() as stack:
        clients: list[socket.socket] = []

        def stall() -> None:
            for _ in range(count):
                clients.append(stack.enter_context(connect(service, head + b" " * 4_000_000)))
            time.sleep(2)

        grown, started = growth(service, stall), time.monotonic()
        require(all(b" 408 " in client.recv(20) for client in clients), "Not all got 408.")
        took = time.monotonic() - started + 2
        yield f"{count} uploads stall half-way", f"{grown:,.0f} MB; 408 after {took:.0f} s"


def files() -> Rows:
    with service_with(worker_niceness=5) as service, ThreadPoolExecutor() as pool:
        path = f"/v1/models/{service.train(service.upload(tasks()), **QUICK)}/predict"
        line = ",".join(map(str, ROW)).encode()

        def predict() -> float:
            started = time.monotonic()
            service.call("POST", path, files={"files": ("a.csv", b"age,size,visits\n" + line)})
            return time.monotonic() - started

        alone = [predict() for _ in range(3)][-1]
        (large := service.folder / "a.csv").write_bytes(b"a,b,y\n" + (line + b"\n") * 20_000_000)
        uploads, times = [pool.submit(service.upload_files, large) for _ in range(2)], []
        while not any(upload.done() for upload in uploads):
            times.append(predict())
            time.sleep(0.2)
        require(all(upload.result() for upload in uploads), "An upload failed.")
        during = f"median {np.median(times):.2f} s, slowest {max(times):.2f} s"
        yield "A one-row file during two uploads", f"{during}; {alone:.2f} s alone"


def frozen() -> Rows:
    with standalone("deployed", worker_concurrency=1) as service, ThreadPoolExecutor(100) as pool:
        list(pool.map(service.http.get, ["/v1/models"] * 100))
        service.postgres.freeze()
        found = list(pool.map(service.http.get, ["/v1/models"] * 100))
        require({reply.status_code for reply in found} == {503}, "Not all got 503.")
        slowest = max(reply.elapsed.total_seconds() for reply in found)
        yield "100 requests with PostgreSQL frozen", f"503 within {slowest:.1f} s"


def overrun(rows: int = 60_000) -> Rows:
    rng = np.random.default_rng(0)
    task, level = rng.integers(2000, size=rows), rng.integers(20_000, size=rows)
    x = rng.normal(size=rows)
    y = x + rng.normal(size=2000)[task] + rng.normal(size=20_000)[level] + rng.normal(size=rows)
    table = pd.DataFrame({"task": task, "item": [f"i{n}" for n in level], "x": x, "y": y})
    with service_with(max_job_memory_bytes=10**9) as service:
        table.to_csv(path := service.folder / "table.csv", index=False)
        job = service.job(service.submit(service.upload_files(path)), wait=3600)
        require(job["status"] == "succeeded", f"The job failed: {job['error']}")
        dropped = sum("memory" in warning for warning in job["warnings"])
        what = f"`auto` within 1 GB on {rows:,} rows, 2,000 tasks and 20,000 levels"
        yield what, f"succeeded, with {dropped} warnings about memory"


def progress() -> Rows:
    with service_with(worker_concurrency=1) as service:
        service.train(service.upload(tasks()), **QUICK)
        mixed_table(20_000, 200).to_csv(path := service.folder / "table.csv", index=False)
        job_id, started, seen = service.submit(service.upload_files(path)), time.monotonic(), []
        while (job := service.job(job_id, wait=0.2))["ended_at"] is None:
            seen.append((time.monotonic() - started, job["progress"], job["seconds_left"] or 0))
        require(job["status"] == "succeeded", f"The job failed: {job['error']}")
        total = time.monotonic() - started
    for share in 0.25, 0.5, 0.75:
        at, done, left = min(seen, key=lambda sample: abs(sample[0] - share * total))
        found = f"progress {done:.0%}; {left:.0f} s estimated, {total - at:.0f} s were left"
        yield f"`auto` on 20,000 rows, after {share:.0%} of its time", found


CASES = {c.__name__: c for c in (replies, waiters, stalls, files, frozen, overrun, progress)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4096, _most_files()), _most_files()))
    names = parser.parse_args().cases or CASES
    print_table(["Case", "Result"], (row for name in names for row in CASES[name]()))


def _most_files() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[1]


if __name__ == "__main__":
    main()
