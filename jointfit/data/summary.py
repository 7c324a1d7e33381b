"""What a data set holds, without its rows."""

from typing import Literal

from pydantic import BaseModel, Field

from jointfit.types import FeatureSpace, Label, Problem
from jointfit.wording import quoted


class TaskSummary(BaseModel):
    name: str
    n_rows: int
    n_labelled: int
    n_features: int


class ColumnSummary(BaseModel):
    name: str
    kind: Literal[
        "number", "boolean", "date", "category", "text", "image",
        "task", "label", "time", "group", "fold", "weight", "exposure", "ignored",
    ]  # fmt: skip
    note: str = Field("", description="How it was read, and how `preprocess: auto` encodes it.")


class KeyColumn(BaseModel):
    """One of several columns that name the tasks together."""

    name: str
    n_values: int
    nested_in: list[str] = Field(description="Each of its values occurs with one value of these.")
    crossed_with: list[str] = Field(description="Neither it nor these are nested in the other.")

    @property
    def note(self) -> str:
        relations = {"nested in": self.nested_in, "crossed with": self.crossed_with}
        said = [f"{how} {quoted(name)}" for how, names in relations.items() for name in names]
        return ", ".join([f"Part of the task's key: {self.n_values:,} values", *said]) + "."


class InputColumn(BaseModel):
    name: str
    kind: Literal["number", "boolean", "date", "category", "text", "image"]
    categories: list[str] | None = Field(None, description="The commonest, up to 100.")


class LabelSummary(BaseModel):
    numeric: bool
    n_distinct: int
    classes: list[Label] | None = Field(description="The distinct labels, up to 1,000.")
    counts: list[int] | None = Field(None, description="How many rows have each of `classes`.")
    whole: bool | None = Field(None, description="Whether every label is a whole number.")
    first_negative: str | None = Field(None, description="Where the first negative label is.")
    first_zero: str | None = Field(None, description="Where the first label of zero is.")


class TargetSummary(BaseModel):
    """One of several label columns."""

    problem: Problem | None = Field(description="Null where its labels could be either.")
    labels: LabelSummary


class DatasetSummary(BaseModel):
    feature_space: FeatureSpace
    problem: Problem | None = Field(description="Null where the labels could be either.")
    index_base: int | None = Field(description="Of svmlight files.")
    tasks: list[TaskSummary]
    key_columns: list[KeyColumn] = Field([], description="Where several columns name the tasks.")
    columns: list[ColumnSummary] = Field(
        description="How each named column was read. At most 1,000 plain numbers are listed."
    )
    labels: LabelSummary
    targets: dict[str, TargetSummary] = Field({}, description="Where label columns are several.")
    split: Literal["time", "group", "fold"] | None = Field(
        description="What decides the rows that are held out; null for random folds."
    )
    n_splits: int | None = Field(description="Its distinct values among the labelled rows.")
    non_numeric_column: str | None = Field(
        description="A column that `preprocess: none` cannot take: not numbers, or with gaps."
    )
    negative_column: str | None = Field(description="A column with a negative value.")
    weighted: bool = Field(False, description="Whether rows have weights.")
    has_time: bool = Field(False, description="Whether rows have a time.")
    has_exposure: bool = Field(False, description="Whether rows have an exposure.")
    warnings: list[str]
