"""Importing this registers every table, which the search for orphan blobs depends on."""

from jointfit_app.access import store as keys
from jointfit_app.batches import tables as batches
from jointfit_app.datasets import store as datasets
from jointfit_app.encoders import tables as encoders
from jointfit_app.http import idempotency
from jointfit_app.jobs import tables as jobs
from jointfit_app.models import alias_history
from jointfit_app.models import tables as models
from jointfit_app.monitoring import store as monitoring
from jointfit_app.storage import blobs

__all__ = [
    "alias_history",
    "batches",
    "blobs",
    "datasets",
    "encoders",
    "idempotency",
    "jobs",
    "keys",
    "models",
    "monitoring",
]
