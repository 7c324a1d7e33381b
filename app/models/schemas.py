"""The parameters and bodies of the model routes."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Path, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from jointfit.api_types import MemberInfo, ModelInfo, Time, Totals
from jointfit.data.summary import InputColumn
from jointfit.io.options import TaskColumn, TextEncoding
from jointfit.targets.losses.base import Link
from jointfit.types import Label, Problem
from jointfit.validation import Checked
from jointfit_app.datasets.schemas import Files
from jointfit_app.http.matrix import Matrix

UnknownTask = Literal["error", "shared"]

Ref = Annotated[
    str,
    Path(
        description="An id, a name (its newest version), `name@3` or `name@alias`.",
        examples=["rent"],
    ),
]
Task = Annotated[str, Path(description="Any text, percent-encoded.", examples=["york"])]
UnknownTaskQuery = Annotated[
    UnknownTask,
    Query(
        description="`shared` answers for a task never seen, from what the tasks have in common."
    ),
]
IntervalQuery = Annotated[
    float | None,
    Query(
        gt=0,
        lt=1,
        description="A level such as 0.9: adds `lower` and `upper`, or for classes `sets`.",
    ),
]
ThresholdQuery = Annotated[
    float | None,
    Query(gt=0, lt=1, description="For two classes: overrides the model's, for this request."),
]
TotalBy = Annotated[
    list[str] | None,
    BeforeValidator(lambda names: [] if names == ["[]"] else names),
    Field(description="For `predict`: adds `totals` by these key columns; `[]` is all tasks."),
]
KeepColumns = Annotated[
    list[str] | None, Field(description="Columns of the input to repeat, as `kept` or in the CSV.")
]


class _StoredModel(BaseModel):
    id: str
    name: str | None
    version: int | None
    aliases: list[str]
    job_id: str
    parent_id: str | None = Field(description="The model that it updates, or adds tasks to.")
    parent_version: int | None = Field(description="That model's version of the same name.")
    dataset_id: str | None = Field(description="It may have been deleted since.")
    created_at: datetime
    n_tasks: int


class ModelItem(_StoredModel):
    """A model in a list, without its tasks and parameters."""

    method: str
    problem: Problem


class ModelReply(ModelInfo, _StoredModel):
    """A model. Its `method` and `params` can be submitted again as they are."""


class _BesideRows(Checked):
    exposure: float | list[float] | None = Field(
        None, description="For a model that has one, unless records hold it: one, or one a row."
    )
    time: float | str | list[float | str | None] | None = Field(
        None, description="For a model that has one, unless records hold it: one, or one a row."
    )


class Rows(_BesideRows):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"X": [[60, 2], [35.5, 1]]},
                {"X": [{"area": 60, "rooms": 2}]},
                {"X": {"format": "coo", "shape": [1, 2], "row": [0], "col": [0], "data": [60]}},
            ]
        }
    )

    X: Matrix


class RowsOfTasks(_BesideRows):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"X": [[60, 2], [60, 2]], "task": ["york", "bath"]}]}
    )

    X: Matrix
    task: str | list[str | None] | None = Field(
        None, description="One name for all rows, or one a row. Several label columns need none."
    )
    default_task: str | None = Field(None, description="Stands in for a null or empty name.")
    keep_columns: KeepColumns = None
    total_by: TotalBy = None


class ForecastRequest(Checked):
    model_config = ConfigDict(json_schema_extra={"examples": [{"horizon": 6}]})

    horizon: int | None = Field(None, strict=True, ge=1, description="By default the model's.")
    tasks: list[str] | None = Field(None, description="By default all.")
    total_by: TotalBy = None


class FileOptions(Checked):
    task: str | None = Field(None, description="The task of every row, whatever its file says.")
    default_task: str | None = Field(None, description="The task of the rows that name none.")
    task_names: list[str] | None = Field(None, description="One for each file, as at upload.")
    task_column: TaskColumn | None = Field(None, description="By default as in training.")
    encoding: TextEncoding | None = Field(None, description="Of text files, as at upload.")
    variables: list[str] | None = Field(None, description="Of a MATLAB file, as at upload.")
    keep_columns: KeepColumns = None


class PredictOptions(FileOptions):
    total_by: TotalBy = None


class PredictForm(PredictOptions):
    files: Files


class TargetPredictions(BaseModel):
    """For one label column."""

    predictions: list[Label]
    classes: list[Label] | None = Field(None, description="Classification only.")
    probabilities: list[list[float]] | None = Field(
        None, description="Classification only: rows × `classes`."
    )
    lower: list[float] | None = Field(None, description="With `interval`, for regression.")
    upper: list[float] | None = Field(None, description="With `interval`, for regression.")
    sets: list[list[Label]] | None = Field(
        None, description="With `interval`: the classes that each row could be."
    )


class _PredictionFields(TargetPredictions):
    model_id: str
    warnings: list[str]


class TaskPredictions(_PredictionFields):
    task: str


class _OfAnyTasks(BaseModel):
    tasks: list[str] = Field(description="Each row's task.")
    kept: dict[str, list[Any]] | None = Field(None, description="The cells of `keep_columns`.")


class Predictions(_OfAnyTasks, _PredictionFields):
    totals: Totals | None = Field(None, description="With `total_by`.")


class Forecasts(Predictions):
    times: list[Time] = Field(description="Each row's: an ISO date, or a number of steps.")


class TargetExplanations(BaseModel):
    """For one label column."""

    columns: list[str] = Field(description="The model's columns, and last `task`.")
    base: list[float] = Field(description="For each row, what the contributions are added to.")
    contributions: list[list[float]] = Field(description="Rows × `columns`.")
    link: Link = Field(
        description="The sum is the prediction, or its log or logit. For two classes that is the "
        "positive one's probability, and for more the predicted one's."
    )
    predictions: list[Label]


class _ExplanationFields(TargetExplanations):
    model_id: str
    warnings: list[str]


class TaskExplanations(_ExplanationFields):
    task: str


class Explanations(_OfAnyTasks, _ExplanationFields):
    pass


class AllTargets(BaseModel):
    """From a model of several label columns, where the request names none of them."""

    model_id: str
    targets: dict[str, TargetPredictions | TargetExplanations]
    tasks: list[str] | None = Field(None, description="Each row's, if there is a task column.")
    kept: dict[str, list[Any]] | None = Field(None, description="The cells of `keep_columns`.")
    warnings: list[str]


class Features(BaseModel):
    model_id: str
    task: str
    features: list[list[float]] = Field(description="Rows × the model's `shared_dim`.")
    member: MemberInfo = Field(description="The member of the model whose space this is.")


class CarriedColumn(BaseModel):
    role: Literal["time", "exposure"] = Field(description="Also its field beside `X`.")
    name: str = Field(description="Its key in a record, and its column in a file.")
    kind: Literal["number", "date"]


class Inputs(BaseModel):
    task: str
    width: int | None = Field(description="Of an unnamed row; null if only records will do.")
    columns: list[InputColumn] | None = Field(description="Null where they have no names.")
    carried: list[CarriedColumn] = Field(description="What else the model reads of a row.")
    upload_options: dict[str, Any] = Field(
        description="With these, a data set's labelled rows are read as the model's own were."
    )


class Evaluation(Checked):
    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset_id": "DATASET_ID"}]})

    dataset_id: str
    versus: str | None = Field(None, description="Another model's reference, to compare with.")
    unknown_task: UnknownTask | None = Field(None, description="As the query parameter.")
