"""The Python client of the service."""

from jointfit.client.calls import Client
from jointfit.client.errors import JobError, ServiceError, UnreachableError
from jointfit.client.replies import (
    Alias,
    Dataset,
    DatasetEntry,
    Job,
    Model,
    ModelEntry,
    Predictions,
    RemoteAlias,
    RemoteDataset,
    RemoteModel,
    RowPredictions,
)

__all__ = [
    "Alias",
    "Client",
    "Dataset",
    "DatasetEntry",
    "Job",
    "JobError",
    "Model",
    "ModelEntry",
    "Predictions",
    "RemoteAlias",
    "RemoteDataset",
    "RemoteModel",
    "RowPredictions",
    "ServiceError",
    "UnreachableError",
]
