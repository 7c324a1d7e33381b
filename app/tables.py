"""Importing this registers every table, which the search for orphan blobs depends on."""

from app import blobs, idempotency
from app.access import store as keys
from app.datasets import store as datasets
from app.jobs import tables as jobs
from app.models import tables as models

__all__ = ["blobs", "datasets", "idempotency", "jobs", "keys", "models"]
