"""The service's replies. Fields that a newer service adds are kept as attributes."""

from datetime import datetime
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from jointfit.api_types import ModelInfo, Time, Totals
from jointfit.display import result_frames
from jointfit.display.result_frames import RowKeys
from jointfit.io.dataframes import is_frame
from jointfit.schema.row_keys import column_of_tasks, row_keys, spells
from jointfit.schema.task_index import key_columns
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
    kind: str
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
    n_rows: int | None = None
    n_skipped: int | None = None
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
    parent_id: str | None = None
    parent_version: int | None = None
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


class AliasMove(Reply):
    """`version` is None once the alias was deleted, and `previous_version` before it was made."""

    action: Literal["set", "delete", "undo"]
    version: int | None
    model_id: str | None
    previous_version: int | None
    moved_at: datetime
    key_name: str | None
    undone: bool


class _RowReply(Reply):
    """One entry for each row sent, in the order sent.

    Where several label columns were asked for, `targets` has the fields of each.
    """

    model_id: str
    tasks: list[str] = []
    predictions: list[Label] = []
    targets: dict[str, Self] | None = None
    kept: dict[str, list[Any]] | None = None
    warnings: list[str] = []
    _keys: RowKeys = PrivateAttr(RowKeys())

    @model_validator(mode="before")
    @classmethod
    def _complete_targets(cls, reply: dict[str, Any]) -> dict[str, Any]:
        targets = (reply.get("targets") or {}).items()
        whole = {name: {"model_id": reply["model_id"], **dict(target)} for name, target in targets}
        return reply | {"targets": whole or None}

    def for_rows(self, X: Any, task: Any, task_column: str | list[str] | None) -> Self:
        """Remember the index of the rows that were sent, and their tasks' own type."""
        if task is None and is_frame(X) and self.tasks:
            task = column_of_tasks(X, self.tasks, key_columns(task_column)[0])
        elif np.ndim(task) and not spells(task, self.tasks):
            task = None  # `default_task` stood in for some.
        self._keys = row_keys(X, self.tasks if task is None else task)
        return self


class RowPredictions(_RowReply):
    """`probabilities` is rows × `classes`."""

    classes: list[Label] | None = None
    probabilities: list[list[float]] | None = None
    lower: list[float] | None = None
    upper: list[float] | None = None
    sets: list[list[Label]] | None = None
    times: list[Time] | None = None
    totals: Totals | None = None

    def to_frame(self) -> Any:
        """A pandas DataFrame in the columns of `jointfit predict`, with the index of the rows."""
        return result_frames.of_predictions(self, self._keys)


class RowExplanations(_RowReply):
    """Each row's `base` plus its `contributions`, put through `link`, is its prediction."""

    columns: list[str] = []
    base: list[float] = []
    contributions: list[list[float]] = Field([], description="Rows × `columns`.")
    link: Literal["identity", "log", "logit"] = "identity"

    def to_frame(self) -> Any:
        """A pandas DataFrame of `base` and the contributions, with the index of the rows."""
        return result_frames.of_explanation(self, self._keys)
