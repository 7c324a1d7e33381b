"""The bodies of the data set routes."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from jointfit.data.summary import DatasetSummary
from jointfit.io.options import ReadOptions
from jointfit.types import FeatureSpace, Label, Problem
from jointfit.validation import Checked
from jointfit_app.http.matrix import Matrix

Files = Annotated[
    list[Annotated[str, Field(json_schema_extra={"format": "binary"})]],
    Field(min_length=1, description="Tables or matrices, plain, gzipped or in a zip."),
]

_EXAMPLE: dict[str, Any] = {
    "name": "Rents by town",
    "tasks": [
        {
            "name": "york",
            "feature_names": ["area", "rooms"],
            "X": [[30, 1], [45, 2], [52, 2], [68, 3], [80, 3], [95, 4]],
            "y": [612.5, 790, 845, 1040, 1155, 1360],
        },
        {
            "name": "bath",
            "feature_names": ["area", "rooms"],
            "X": [[28, 1], [41, 1], [57, 2], [63, 3], [77, 3], [102, 4]],
            "y": [705, 842.5, 1060, 1170, 1325, None],
        },
    ],
}


class TaskBody(Checked):
    name: str
    X: Matrix
    y: list[Label | None] = Field(description="One a row; null marks an unlabelled row.")
    feature_names: list[str] | None = None
    time: list[float | str] | None = Field(None, description="Later rows are held out.")
    group: list[Label] | None = Field(None, description="A group is held out whole.")
    fold: list[Label] | None = Field(None, description="The folds to hold out.")
    weight: list[float | None] | None = Field(None, description="In the fit and in every score.")
    exposure: list[float | None] | None = Field(None, description="Multiplies the expected label.")


class Named(BaseModel):
    name: str | None = Field(None, max_length=256, pattern=r"^[^\x00]*$", description="For people.")


class DatasetOptions(Named, ReadOptions):
    """What may accompany the rows."""


class DatasetBody(DatasetOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    tasks: list[TaskBody] = Field(min_length=1)


class DatasetForm(DatasetOptions):
    """Repeat a field to give several values. Write an object, such as `label_map`, as JSON."""

    files: Files


class PreviewForm(ReadOptions):
    """Only the options on how a file is opened matter, such as `encoding` and `sheets`."""

    files: Files


class _StoredDataset(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    name: str | None
    created_at: datetime
    n_tasks: int
    n_rows: int


class DatasetItem(_StoredDataset):
    """A data set in a list, without its tasks and columns."""

    feature_space: FeatureSpace
    problem: Problem | None


class DatasetReply(DatasetSummary, _StoredDataset):
    """A data set: its tasks, and how each column was read."""
