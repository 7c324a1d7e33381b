"""Prometheus metrics.

With several API processes each keeps its figures in files that all of them read, so that a scrape
gets the same totals whichever process answers it. Figures about jobs come from the database.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.registry import Collector

_DIRECTORY = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300)
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}


@contextmanager
def shared_between_processes() -> Iterator[None]:
    """API processes that are started within this block add up their metrics."""
    if _DIRECTORY in os.environ:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="jointfit-metrics-") as directory:
        os.environ[_DIRECTORY] = directory
        try:
            yield
        finally:
            del os.environ[_DIRECTORY]


class Metrics:
    def __init__(self) -> None:
        self._own = registry = CollectorRegistry()
        self._requests = Histogram(
            "jointfit_request_seconds",
            "Time to answer an HTTP request.",
            ["method", "route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._series: dict[tuple[str, str, int], Histogram] = {}
        self._alerts = Counter(
            "jointfit_prediction_warnings",
            "Replies that warned of rows unlike those of training.",
            ["model", "name", "kind"],
            registry=registry,
        )
        cache = "jointfit_model_cache"
        self.cache_hits = Counter(f"{cache}_hits", "Models found in memory.", registry=registry)
        self.cache_misses = Counter(f"{cache}_misses", "Models not found there.", registry=registry)
        self.cache_evictions = Counter(
            f"{cache}_evictions", "Models dropped to make room.", registry=registry
        )
        self.cache_bytes = Gauge(
            f"{cache}_bytes",
            "Size of the cached models.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.cache_models = Gauge(
            f"{cache}_models", "Models in memory.", registry=registry, multiprocess_mode="livesum"
        )

    def count_alerts(self, model_id: str, name: str | None, kinds: Iterable[str]) -> None:
        """For one reply, with warnings of these kinds."""
        for kind in kinds:
            self._alerts.labels(model_id, name or "", kind).inc()

    def count_request(self, method: str, route: object, status: int, seconds: float) -> None:
        """Labelled by the route's template, so that no user's text reaches the metrics."""
        key = (
            method if method in _METHODS else "other",
            getattr(route, "path_format", "none"),
            status,
        )
        if (series := self._series.get(key)) is None:
            series = self._series[key] = self._requests.labels(*key)
        series.observe(seconds)

    def render(self, jobs: Collector) -> bytes:
        registry = CollectorRegistry()
        registry.register(jobs)
        if directory := os.environ.get(_DIRECTORY):
            _forget_the_dead(Path(directory))
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        else:
            registry.register(self._own)
        return generate_latest(registry)


def _forget_the_dead(directory: Path) -> None:
    """Drop the gauges of processes that have ended. Their counts stay."""
    for file in directory.glob("gauge_livesum_*.db"):
        if _has_ended(pid := int(file.stem.rpartition("_")[2])):
            with suppress(FileNotFoundError):
                mark_process_dead(pid)  # type: ignore[no-untyped-call]


def _has_ended(pid: int) -> bool:
    """A process that dies during its health check is not reaped until that times out."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
