"""The counts of served rows in the database, where those of all API processes add up."""

import zlib
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import JSON, ForeignKey, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from jointfit.model.drift import DriftMeter
from jointfit.types import Floats
from jointfit_app.models.tables import ModelRow
from jointfit_app.storage.db import Base, lock, now

#: The period whose counts are of the latest rows. An alert needs one that no midnight empties.
_RECENT = "recent"
#: A row's weight among the latest falls by the factor e with each so many that follow it.
_RECENT_ROWS = 1000
_COLUMNS_IN_METRICS = 20


class CountsRow(Base):
    __tablename__ = "served_counts"

    model_id: Mapped[str] = mapped_column(
        ForeignKey(ModelRow.id, ondelete="CASCADE"), primary_key=True
    )
    #: A day in UTC, such as 2025-03-31, or `_RECENT`.
    period: Mapped[str] = mapped_column(primary_key=True)
    counts: Mapped[bytes]
    updated_at: Mapped[datetime]
    #: For `_RECENT`, what has drifted, so that a scrape need not load the model.
    drifted: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))


def add(session: Session, model_id: str, meter: DriftMeter, counts: Floats) -> None:
    """Add to the model's counts, of today and of its latest rows. The caller commits."""
    lock(session, f"counts {model_id}")
    clock = now(session)

    def added(period: str, kept: float) -> CountsRow:
        row = session.get(CountsRow, (model_id, period))
        total = counts if row is None else counts + kept * _vector(row.counts)
        row = row or CountsRow(model_id=model_id, period=period)
        row.counts, row.updated_at = zlib.compress(total.astype("<f8").tobytes(), 1), clock
        session.add(row)
        return row

    added(clock.date().isoformat(), 1)
    recent = added(_RECENT, np.exp(-counts[-1] / _RECENT_ROWS))
    found = meter.report(_vector(recent.counts))
    columns = [[d.task or "", d.column, d.distance] for d in found.drift if d.drifted]
    predictions = found.predictions and found.predictions.drifted and found.predictions.distance
    recent.drifted = {"columns": columns[:_COLUMNS_IN_METRICS], "predictions": predictions or 0}


def by_day(session: Session, model_id: str, days: int) -> dict[str, Floats]:
    """The counts of those of the last `days` days that have any, the earliest first."""
    first = (now(session) - timedelta(days - 1)).date().isoformat()
    query = select(CountsRow).filter_by(model_id=model_id).order_by(CountsRow.period)
    rows = session.scalars(query.where(CountsRow.period >= first, CountsRow.period != _RECENT))
    return {row.period: _vector(row.counts) for row in rows}


def drift_metrics(session: Session) -> Iterator[Metric]:
    """For the models that have predicted within a day."""
    columns = GaugeMetricFamily(
        "jointfit_column_drift",
        "The distance from training of each column that has drifted in the latest rows.",
        labels=["model", "name", "task", "column"],
    )
    predictions = GaugeMetricFamily(
        "jointfit_prediction_drift",
        "The distance from training of the latest predictions; 0 unless they have drifted.",
        labels=["model", "name"],
    )
    query = select(ModelRow.id, ModelRow.name, CountsRow.drifted).join(CountsRow)
    lately = CountsRow.period == _RECENT, CountsRow.updated_at > now(session) - timedelta(1)
    for model_id, name, drifted in session.execute(query.where(*lately)):
        assert drifted is not None
        predictions.add_metric([model_id, name or ""], drifted["predictions"])
        for task, column, distance in drifted["columns"]:
            columns.add_metric([model_id, name or "", task, column], distance)
    yield from (columns, predictions)


def _vector(stored: bytes) -> Floats:
    return np.frombuffer(zlib.decompress(stored), "<f8")
