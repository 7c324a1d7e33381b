"""The figures of the queue and of drift. Read from the database, they suit every process."""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from jointfit_app.jobs.tables import JobRow, JobStatus
from jointfit_app.monitoring.store import drift_metrics
from jointfit_app.storage.db import UNAVAILABLE, Database, now

_BUCKETS = (0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0, 7200.0)


class JobCollector(Collector):
    def __init__(self, db: Database) -> None:
        self._db = db

    def collect(self) -> list[Metric]:
        figures: list[Metric] = []
        with suppress(*UNAVAILABLE), self._db.session() as session:
            figures = [*_queue(session), _times(session), *drift_metrics(session)]
        up = GaugeMetricFamily("jointfit_database_up", "Whether it answers.", value=bool(figures))
        return [up, *figures]


def _queue(session: Session) -> Iterator[Metric]:
    by_status = select(JobRow.status, func.count(), func.sum(JobRow.retries)).group_by(
        JobRow.status
    )
    counts, retries = dict.fromkeys(get_args(JobStatus), 0), 0
    for status, count, lost in session.execute(by_status):
        counts[status] = count
        retries += lost
    jobs = GaugeMetricFamily("jointfit_jobs", "Jobs by status.", labels=["status"])
    for status, count in counts.items():
        jobs.add_metric([status], count)
    yield jobs
    yield GaugeMetricFamily("jointfit_queue_depth", "Jobs not yet started.", counts["queued"])
    yield CounterMetricFamily("jointfit_job_retries", "Attempts lost to faults.", retries)

    oldest = session.scalar(select(func.min(JobRow.created_at)).where(JobRow.status == "queued"))
    age = (now(session) - oldest).total_seconds() if oldest else 0
    yield GaugeMetricFamily("jointfit_queue_age_seconds", "The oldest queued job's wait.", age)


def _times(session: Session) -> Metric:
    within = [func.count().filter(JobRow.seconds <= edge) for edge in _BUCKETS]
    succeeded = select(func.sum(JobRow.seconds), *within, func.count()).filter_by(
        status="succeeded"
    )
    total, *counts = session.execute(succeeded).one()
    return HistogramMetricFamily(
        "jointfit_job_seconds",
        "Working time of the jobs that succeeded, summed over their steps.",
        buckets=list(zip([*map(str, _BUCKETS), "+Inf"], counts, strict=True)),
        sum_value=total or 0.0,
    )
