"""The bodies of the job routes."""

import json
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, model_validator

from jointfit.api_types import TrainSpec
from jointfit.io.options import ReadOptions
from jointfit.validation import Checked
from jointfit_app.datasets.schemas import TaskBody
from jointfit_app.jobs.tables import JobKind, JobStatus
from jointfit_app.models.names import ModelName

_NEW_TASK: dict[str, Any] = {
    "name": "leeds",
    "feature_names": ["area", "rooms"],
    "X": [[40, 1], [70, 3]],
    "y": [650.5, 980],
}
#: A fingerprint fills in these for fields that were not sent. Keys in users' databases were hashed
#: with them, so they never change: not for a new field, nor for a new default.
_FINGERPRINT_FILLERS: dict[str, Any] = {
    **dict.fromkeys(("method", "preprocess", "report", "text_encoder"), "auto"),
    **dict.fromkeys(("name", "problem", "metric", "positive_class", "threshold")),
    "params": {},
    "seed": 0,
}


class JobRequest(TrainSpec):
    """What to train, and on which data set."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"dataset_id": "DATASET_ID", "method": "mtfl", "name": "rent"}]
        }
    )

    dataset_id: str
    name: ModelName | None = Field(None, description="Makes the model this name's next version.")

    def fingerprint(self) -> str:
        """What was sent, as text that is equal for equal requests in every release."""
        sent = self.model_dump(exclude_unset=True)
        return json.dumps(_FINGERPRINT_FILLERS | sent, sort_keys=True)


class AddTasksRequest(ReadOptions):
    """The new tasks: `tasks`, read with the same options as a data set's, or a `dataset_id`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"tasks": [_NEW_TASK]}]})

    # The reader checks them, in a child process, and names the task and row at fault.
    tasks: Annotated[list[TaskBody] | None, SkipValidation] = None
    dataset_id: str | None = None
    replace: bool = Field(
        False, description="Refit a task that the model has, from these rows alone."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.tasks is None) == (self.dataset_id is None):
            raise ValueError("give either `tasks` or `dataset_id`")
        options = self.model_fields_set & ReadOptions.model_fields.keys()
        if options and self.tasks is None:
            raise ValueError(f"`{min(options)}` applies to `tasks`, not to a stored data set")
        return self


class UpdateRequest(Checked):
    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset_id": "DATASET_ID"}]})

    dataset_id: str = Field(description="The newer rows, of the model's tasks or of new ones.")


class JobReply(BaseModel):
    model_config = ConfigDict(from_attributes=True, title="Job")

    id: str
    kind: JobKind
    status: JobStatus
    progress: float = Field(description="From 0 to 1. It never falls.")
    seconds_left: float | None = Field(
        description="An estimate from the pace so far; null until a running job has shown one."
    )
    model_id: str | None = Field(description="Once it has succeeded: the model it made, or used.")
    error: str | None = Field(description="Why it failed.")
    error_code: str | None = Field(description="Stable: programs can branch on it.")
    warnings: list[str]
    name: str | None
    method: str = Field(description="As submitted; the model says what `auto` chose.")
    dataset_id: str | None
    parent_id: str | None = Field(description="The model that it extends, updates or applies.")
    n_rows: int | None = Field(description="Of a batch's result, the skipped rows included.")
    n_skipped: int | None = Field(description="A batch's rows that have an `error`.")
    retries: int = Field(description="Attempts lost to faults.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
