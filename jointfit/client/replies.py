"""The service's replies. Fields that a newer service adds are kept as attributes."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from jointfit.schemas import ModelInfo
from jointfit.types import FeatureSpace, Label, Problem


class Reply(BaseModel):
    model_config = ConfigDict(extra="allow")


class TaskSize(Reply):
    name: str
    n_rows: int
    n_labelled: int
    n_features: int


class DatasetEntry(Reply):
    """A data set as it is listed."""

    id: str
    name: str | None = None
    feature_space: FeatureSpace
    problem: Problem | None
    n_tasks: int
    n_rows: int
    created_at: datetime


class RemoteDataset(DatasetEntry):
    tasks: list[TaskSize] = Field(repr=False)
    columns: list[dict[str, Any]] = Field(repr=False, description="How each was read.")
    warnings: list[str]


class Job(Reply):
    id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    seconds_left: float | None = None
    model_id: str | None
    error: str | None
    error_code: str | None
    warnings: list[str]
    name: str | None
    method: str
    dataset_id: str | None
    created_at: datetime

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


class ModelEntry(Reply):
    """A model as it is listed."""

    id: str
    name: str | None
    version: int | None
    aliases: list[str]
    method: str
    problem: Problem
    n_tasks: int
    job_id: str
    dataset_id: str | None
    created_at: datetime

    @property
    def ref(self) -> str:
        """The most readable way to name exactly this model."""
        return f"{self.name}@{self.version}" if self.name else self.id


class RemoteModel(ModelInfo, ModelEntry):
    tasks: list[str] = Field(repr=False)


class RemoteAlias(Reply):
    name: str
    alias: str
    version: int
    model_id: str


class RowPredictions(Reply):
    """One entry for each row sent, in the order sent. `probabilities` is rows × `classes`."""

    model_id: str
    tasks: list[str]
    predictions: list[Label]
    classes: list[Label] | None = None
    probabilities: list[list[float]] | None = None
    lower: list[float] | None = None
    upper: list[float] | None = None
    sets: list[list[Label]] | None = None
    kept: dict[str, list[Any]] | None = None
    warnings: list[str] = []

    def to_frame(self) -> Any:
        """A pandas DataFrame with the columns of `jointfit predict`."""
        import pandas as pd

        answers = pd.DataFrame({"task": self.tasks, "prediction": self.predictions})
        if self.classes is None:
            return answers
        names = [f"probability_{label}" for label in self.classes]
        return answers.join(pd.DataFrame(self.probabilities, columns=names))


class RowExplanations(Reply):
    """Each row's `base` plus its `contributions`, put through `link`, is its prediction."""

    model_id: str
    tasks: list[str]
    predictions: list[Label]
    columns: list[str]
    base: list[float]
    contributions: list[list[float]] = Field(description="Rows × `columns`.")
    link: Literal["identity", "log", "logit"]
    kept: dict[str, list[Any]] | None = None
    warnings: list[str] = []


# The names of the first release.
Alias, Dataset, Model, Predictions = RemoteAlias, RemoteDataset, RemoteModel, RowPredictions
