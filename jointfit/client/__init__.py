"""The Python client of the service."""

from jointfit.client.calls import Client
from jointfit.client.errors import JobError, ServiceError, UnreachableError
from jointfit.client.locations import Sql
from jointfit.client.replies import (
    AliasMove,
    DatasetEntry,
    Job,
    ModelEntry,
    RemoteAlias,
    RemoteDataset,
    RemoteModel,
    RowPredictions,
)

__all__ = [
    "AliasMove",
    "Client",
    "DatasetEntry",
    "Job",
    "JobError",
    "ModelEntry",
    "RemoteAlias",
    "RemoteDataset",
    "RemoteModel",
    "RowPredictions",
    "ServiceError",
    "Sql",
    "UnreachableError",
]
