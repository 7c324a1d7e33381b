"""The body of a batch."""

from typing import Literal

from pydantic import Field

from jointfit.validation import Checked
from jointfit_app.datasets.schemas import Files
from jointfit_app.models.schemas import FileOptions, UnknownTask


class BatchQuery(Checked):
    """These may be in the query, as for `predict`, or among the form's fields."""

    unknown_task: UnknownTask = Field("error", description="As for `predict`.")
    interval: float | None = Field(None, gt=0, lt=1, description="As for `predict`.")
    threshold: float | None = Field(None, gt=0, lt=1, description="As for `predict`.")
    keep_columns: list[str] | None = Field(None, description="Columns of the input to repeat.")
    explain: bool = Field(False, description="Give each column's contribution, as `explain` does.")
    on_error: Literal["fail", "skip"] = Field(
        "fail", description="`skip` leaves a bad row's answers empty, with the reason in `error`."
    )


class BatchOptions(BatchQuery, FileOptions):
    pass


class BatchForm(BatchOptions):
    files: Files
