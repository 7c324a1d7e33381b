"""What a user can say about their files, and the limits on what is read."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from jointfit.data.frame import name_key
from jointfit.types import FeatureSpace, Label, Problem
from jointfit.validation import Checked

MAX_KEY_COLUMNS = 8


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError("it is not a known text encoding, such as utf-8 or cp1250") from None
    return name


def _one_or_several(names: str | list[str]) -> str | list[str]:
    if isinstance(names, str):
        return names
    distinct = list({name_key(name): name for name in names}.values())
    if not 0 < len(distinct) <= MAX_KEY_COLUMNS:
        raise ValueError(f"it takes from 1 to {MAX_KEY_COLUMNS} columns")
    return distinct if len(distinct) > 1 else distinct[0]


TextEncoding = Annotated[str, AfterValidator(_known_encoding)]
TaskColumn = Annotated[str | list[str], AfterValidator(_one_or_several)]


class Source(NamedTuple):
    """A file: the name that its user knows it by, and where its bytes are."""

    name: str
    path: Path


class Limits(BaseModel):
    max_file_bytes: int = Field(8 * 2**30, gt=0, description="The largest file, once unpacked.")
    max_unpack_ratio: int = Field(
        250, gt=0, description="How many times its size an upload may unpack to, beyond 64 MiB."
    )
    max_zip_files: int = Field(100_000, gt=0, description="The most files in a zip.")
    max_json_depth: int = Field(32, gt=0, description="The deepest nesting in a JSON upload.")
    max_tasks: int = Field(1_000_000, gt=0, description="The most tasks in a data set.")
    max_features: int = Field(2**24, gt=0, description="The most features of a task.")


class ReadOptions(Checked):
    """A column is given by its name, or by its position counted from 1, such as 3 or 22-28."""

    model_config = ConfigDict(allow_inf_nan=False)

    feature_space: FeatureSpace | None = Field(
        None, description="Whether a column means the same in every task (`shared`) or not."
    )
    problem: Problem | dict[str, Problem] | None = Field(
        None,
        description="Whether labels are numbers or classes: for all label columns, or for each by "
        "its name. By default, as each column looks.",
    )
    task_column: TaskColumn | None = Field(
        None,
        description="Names each row's task. By default `task`, else the file's name. The values of "
        "several columns are joined by `/`, and tasks that have a value in common share more.",
    )
    task_names: list[str] | None = Field(
        None, description="A task name for each file. Files of equal names are joined."
    )
    label_columns: list[str] | None = Field(
        None,
        description="What to predict. By default `y`, `label` or `target`. One model predicts "
        "them all.",
    )
    label_map: dict[str, dict[str, Label | None]] | None = Field(
        None, description='For each task, old label to new: {"mail": {"-1": "ham"}}.'
    )
    unlabelled_value: Label | None = Field(
        None, description="A label that marks an unlabelled row, as a blank does."
    )
    text_columns: list[str] | None = Field(None, description="Columns to read as free text.")
    image_columns: list[str] | None = Field(
        None, description="Columns that name the upload's images, or hold their bytes or base64."
    )
    views: dict[str, Annotated[list[str], Field(min_length=1)]] | None = Field(
        None,
        max_length=50,
        description='Groups of columns that each describe a row: {"page": ["title", "word_*"]}. '
        "Any other text or image column is a view, and so are the remaining columns together.",
    )
    categorical_columns: list[str] | None = Field(
        None, description="Columns to read as categories, even if they hold numbers."
    )
    numeric_columns: list[str] | None = Field(
        None, description="Columns to read as numbers, even if they look like ids or codes."
    )
    ignore_columns: list[str] | None = Field(None, description="Columns to leave out.")
    sparse_records: bool = Field(False, description="A key that a record lacks is zero.")
    missing_values: list[Label] | None = Field(
        None,
        max_length=100,
        description="Further values that mean missing, such as -9999. Also at prediction.",
    )
    detect_missing: bool = Field(
        True, description="A clear code such as -9999, far from a column's values, is missing."
    )
    weight_column: str | None = Field(
        None, description="Each row's weight, in the fit and in every score."
    )
    exposure_column: str | None = Field(
        None, description="Multiplies the expected label, under a loss with a log link."
    )
    time_column: str | None = Field(
        None, description="Later rows are held out, and it gives trend, seasons and recent levels."
    )
    detect_time: bool = Field(
        True, description="Where tasks have about one row a date, that column is the time column."
    )
    absent_rows: Literal["missing", "zero"] | None = Field(
        None, description="What a date with no row means, between a task's first and last."
    )
    group_column: str | None = Field(None, description="Not a feature: whole groups are held out.")
    fold_column: str | None = Field(None, description="Not a feature: these folds are held out.")
    index_base: int | None = Field(
        None,
        ge=0,
        le=1,
        description="The first index in svmlight files. By default 0 if any uses it, else 1.",
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, for files where 1,234 could be read either way."
    )
    date_order: Literal["dmy", "mdy"] | None = Field(
        None, description="Day first or month first, for files where 01/02/2024 could be either."
    )
    sheets: list[str] | None = Field(
        None, description="A workbook's sheets to read. By default all with a label column."
    )
    variables: list[str] | None = Field(
        None, description="The variables or structs of a MATLAB or npz file to read, if not all."
    )
    encoding: TextEncoding | None = Field(
        None,
        description="Of text files, such as cp1251 or big5. By default Unicode or cp1252.",
    )
