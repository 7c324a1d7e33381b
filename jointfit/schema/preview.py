"""A look at files before they are stored: their columns, and the roles that those seem to have."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from jointfit.errors import InputError
from jointfit.io.cells import cell_name
from jointfit.io.column import Column
from jointfit.io.context import DEFAULT_LABELS, Context
from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.io.table import Table
from jointfit.io.upload import read_upload
from jointfit.schema.data_warnings import task_signs
from jointfit.schema.ids import looks_like_id
from jointfit.schema.infer import to_dataset
from jointfit.schema.kinds import infer_kind
from jointfit.types import Array

_MOST_COLUMNS = 1000
_CELLS_SHOWN = 5
_LONGEST_CELL = 80
_LABEL_NAME = re.compile(
    r"(.*[\W_])?(label|target|outcome|response|result|score|grade|rating|class|churn(ed)?|spam"
    r"|fraud|price|rent|sales|revenue|demand|yield)"
)


class ColumnPreview(BaseModel):
    name: str = Field(description="Its position from 1, in a file without a header.")
    cells: list[str] = Field(description="The first few, cut short if they are long.")
    n_distinct: int | None = Field(description="In the first table that has it; null if nested.")
    is_id: bool = Field(description="It seems only to tell the rows apart.")
    role: Literal["task", "label"] | None = Field(None, description="The one that its name gives.")
    read_as: str | None = Field(
        None, description="With `label_columns`: its kind or role in an upload with these options."
    )
    suggested: Literal["task", "label"] | None = Field(
        None, description="A role that it seems to have, and gets only if an option says so."
    )


class Preview(BaseModel):
    """What an upload holds. Nothing of it is stored."""

    n_tables: int = Field(description="Files or sheets. Without a task column, each is a task.")
    n_rows: int
    n_columns: int = Field(description="0 for matrices, whose columns have no roles by name.")
    columns: list[ColumnPreview] = Field(description=f"The first {_MOST_COLUMNS:,}.")
    has_labels: bool = Field(description="The format, or a second file, gives the labels.")
    has_tasks: bool = Field(description="The format names each row's task.")


class _Seen(NamedTuple):
    shown: ColumnPreview
    key: str
    codes: Array | None
    worded: bool


def preview(sources: Sequence[Source], options: ReadOptions, limits: Limits) -> Preview:
    with tempfile.TemporaryDirectory(prefix="jointfit-") as scratch:
        context = Context(options, limits, scratch=scratch)
        tables = read_upload(sources, context)
        found: dict[str, tuple[Table, Column]] = {}
        for table in [table for table in tables if table.matrix is None]:
            for column in table.columns:
                found.setdefault(column.key, (table, column))
        found.pop("", None)  # No option can name it.
        seen = [_look(*piece, context) for piece in list(found.values())[:_MOST_COLUMNS]]
        has_labels = any(table.labels for table in tables)
        has_tasks = any(table.task for table in tables)
        if options.label_columns:
            with suppress(InputError):  # The upload itself will say what is wrong.
                kinds = {c.name: c.kind for c in to_dataset(tables, context).summary().columns}
                for shown in (column.shown for column in seen):
                    shown.read_as = kinds.get(shown.name)
    if not has_labels:
        _find_label(seen, absent=not found.keys() & set(DEFAULT_LABELS))
    if not has_tasks:
        _find_task(seen, absent="task" not in found and len(tables) == 1)
    return Preview(
        n_tables=len(tables),
        n_rows=sum(table.n_rows for table in tables),
        n_columns=len(found),
        columns=[column.shown for column in seen],
        has_labels=has_labels,
        has_tasks=has_tasks,
    )


def _look(table: Table, column: Column, context: Context) -> _Seen:
    cells = [cell_name(cell)[:_LONGEST_CELL] for cell in column.head(_CELLS_SHOWN)]
    shown = ColumnPreview(name=column.name, cells=cells, n_distinct=None, is_id=False)
    try:
        codes, values = column.distinct
    except TypeError:
        return _Seen(shown, column.key, None, False)
    kind = infer_kind([(table, column)], context).kind
    numbers = column.floats() if kind == "number" else None
    shown.n_distinct = len(values)
    shown.is_id = kind == "id" or (
        numbers is not None and looks_like_id(column.name, [numbers], [0 * codes], alone=False)
    )
    grouping = kind == "category" or (numbers is not None and not (numbers % 1).any())
    return _Seen(shown, column.key, codes if grouping else None, kind == "category")


def _find_label(seen: list[_Seen], absent: bool) -> None:
    for column in seen:
        if column.key in DEFAULT_LABELS:
            column.shown.role = "label"
    named = [
        column for column in seen if _LABEL_NAME.fullmatch(column.key) and not column.shown.is_id
    ]
    if absent and named:
        # `score` is likelier than `prior_score`, and a label more often stands last than first.
        max(reversed(named), key=lambda column: column.key.isalpha()).shown.suggested = "label"


def _find_task(seen: list[_Seen], absent: bool) -> None:
    ranked = []
    for column in seen:
        if column.key == "task":
            column.shown.role = "task"
        elif (
            absent
            and column.codes is not None
            and not (column.shown.role or column.shown.suggested)
        ):
            ranked.append(
                (task_signs(column.shown.name, column.codes, column.worded) or (0, 0), column)
            )
    if ranked:
        (signs, _), likeliest = max(ranked, key=lambda entry: entry[0])
        # Any category has one sign.
        likeliest.shown.suggested = "task" if signs > 1 else None
