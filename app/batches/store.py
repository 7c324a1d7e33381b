"""Batches' answers in the database."""

import re
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from jointfit_app.batches.tables import ResultRow
from jointfit_app.jobs.tables import JobRow
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database, now

_MOST_WARNINGS = 50


def results(session: Session, job_id: str) -> Sequence[ResultRow]:
    """In input order."""
    query = select(ResultRow).filter_by(job_id=job_id).order_by(ResultRow.number)
    return session.scalars(query).all()


def outcome(session: Session, job: JobRow) -> tuple[int, int, list[str]]:
    """The numbers of rows and of skipped rows, and the warnings, each from its first part only."""
    parts, n_rows, warnings = results(session, job.id), 0, dict[str, str]()
    for part in parts:
        rows = f"In rows {n_rows + 1:,} to {n_rows + part.n_rows:,}: " if len(parts) > 1 else ""
        for text in part.warnings:
            warnings.setdefault(re.sub(r"\d[\d.,]*", "", text), rows + text)
        n_rows += part.n_rows
    shown = [*job.spec["warnings"], *warnings.values()][:_MOST_WARNINGS]
    if n_skipped := sum(part.n_skipped for part in parts):
        shown.insert(0, f"Skipped {n_skipped:,} of {n_rows:,} rows. The column `error` says why.")
    return n_rows, n_skipped, shown


def delete_results(session: Session, job_id: str) -> list[str]:
    """Return their blobs, to be discarded after the commit."""
    blob_ids = list(session.scalars(select(ResultRow.blob_id).filter_by(job_id=job_id)))
    session.execute(delete(ResultRow).filter_by(job_id=job_id))
    return blob_ids


def free(db: Database, job_id: str) -> None:
    with db.transaction() as session:
        blob_ids = delete_results(session, job_id)
    blobs.discard(db, *blob_ids)


def free_expired(db: Database, age: timedelta) -> None:
    with db.session() as session:
        old = select(JobRow.id).join(ResultRow).where(JobRow.ended_at < now(session) - age)
        job_ids = session.scalars(old.distinct()).all()
    for job_id in job_ids:
        free(db, job_id)
