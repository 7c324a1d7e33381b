"""pandas, polars and pyarrow data frames as tables, by column name and with their types.

Narwhals and Arrow are imported only once a data frame is given.
"""

from collections import Counter
from contextlib import suppress
from datetime import date
from typing import Any

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.cells import cell_name
from jointfit.io.numerals import TWO_WAYS
from jointfit.io.table import Table
from jointfit.wording import quoted

#: Of pandas' `object` columns, those that Arrow holds with no loss. It gives datetimes one zone.
_UNIFORM = ("string", "bytes", "boolean", "integer", "floating", "mixed-integer-float", "decimal")


def is_frame(value: Any) -> bool:
    return type(value) is not list and hasattr(type(value), "columns")


def has_names(frame: Any) -> bool:
    """Whether its columns have names other than those that a library gives to a matrix's."""
    names = frame.columns if hasattr(frame, "iloc") else _native(frame).column_names
    return any(name not in (j, f"column_{j}") for j, name in enumerate(names))


def as_pandas(frame: Any) -> Any:
    """Any data frame as pandas', with the same types."""
    import pandas as pd

    return frame if hasattr(frame, "iloc") else _native(frame).to_pandas(types_mapper=pd.ArrowDtype)


def as_cells(values: Any) -> list[Any]:
    """A list, an array or a data frame's column as Python values, with None for the missing."""
    if type(values).__name__ == "ndarray" and values.dtype.kind == "M":
        values = values.astype("datetime64[us]")
    method = next((m for m in ("to_pylist", "to_list", "tolist") if hasattr(values, m)), None)
    cells = getattr(values, method)() if method else values
    return [None if type(cell).__name__ in ("NAType", "NaTType") else cell for cell in cells]


def frame_columns(frame: Any, index: bool = True) -> dict[str, Any]:
    """Each column as an Arrow array, or as a list where its cells are of several types.

    With `index`, the named levels of a pandas index are columns too.
    """
    if hasattr(frame, "iloc"):
        levels = [name for name in frame.index.names if name is not None and index]
        frame = frame.reset_index([name for name in levels if name not in frame.columns])
        columns = [(str(name), column_cells(series)) for name, series in frame.items()]
    else:
        table = _native(frame)
        columns = list(zip(table.column_names, table.columns, strict=True))
    if twice := [name for name, count in Counter(name for name, _ in columns).items() if count > 1]:
        raise InputError(f"The data frame has two columns named {quoted(twice[0])}.")
    return dict(columns)


def column_names(frame: Any) -> list[str]:
    """With those of a pandas index, last."""
    if not hasattr(frame, "iloc"):
        return _native(frame).column_names
    return [str(name) for name in (*frame.columns, *frame.index.names) if name is not None]


def frame_column(frame: Any, name: str) -> Any:
    """The column or index level of this name, as the frame's library holds it; None if absent."""
    frame, key = frame if hasattr(frame, "iloc") else _native(frame), name_key(name)
    for j, label in enumerate(frame.columns if hasattr(frame, "iloc") else frame.column_names):
        if name_key(str(label)) == key:
            return frame.iloc[:, j] if hasattr(frame, "iloc") else frame.column(j)
    levels = frame.index.names if hasattr(frame, "iloc") else ()
    found = (level for level in levels if level is not None and name_key(str(level)) == key)
    return next(map(frame.index.get_level_values, found), None) if levels else None


def column_cells(values: Any) -> Any:
    """A pandas column, or any other sequence of cells, in the form that `frame_columns` gives."""
    import pandas as pd
    import pyarrow as pa

    if getattr(values, "ndim", 0) == 1 and values.dtype.kind in "biuf":
        values = pd.Series(values)
    elif not isinstance(values, pd.Series):
        values = pd.Series(as_cells(values), dtype=object)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(values.dtype, pd.IntervalDtype):
        values = values.map(str, na_action="ignore").astype("category")
    elif isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    elif values.dtype == "category" and values.cat.categories.inferred_type in (
        "interval",
        "period",
        "mixed-integer",
    ):
        values = values.map(str, na_action="ignore").astype("category")
    if values.dtype != object or pd.api.types.infer_dtype(values) in _UNIFORM:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values, from_pandas=True)
    return [c.tolist() if getattr(c, "ndim", 0) else c for c in as_cells(values)]


def frame_table(frame: Any, index: bool = True) -> Table:
    """For rows to predict. `width` is set if the columns may be taken in order instead."""
    from jointfit.io.arrow_column import typed_column

    columns = [typed_column(*named) for named in frame_columns(frame, index).items()]
    if not columns or not len(columns[0]):
        raise InputError("The data frame must have at least one row and one column.")
    table = Table(file="", n_rows=len(columns[0]), columns=columns, locate=lambda row: f"Row {row}")
    numbered = hasattr(frame, "iloc") and not all(isinstance(n, str) for n in frame.columns)
    if numbered or not has_names(frame):
        table.width = len(frame.columns) if numbered else len(columns)
    return table


def frame_records(frame: Any, index: bool = True) -> list[dict[str, Any]]:
    table = frame_table(frame, index)
    names, cells = table.feature_names(), (c.head(table.n_rows) for c in table.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def arrow_table(columns: dict[str, Any]) -> Any:
    """What is uploaded. A column of several types becomes text that reads as its cells do."""
    import pyarrow as pa

    def uniform(cells: Any) -> Any:
        if not isinstance(cells, list):
            return cells
        if any(isinstance(cell, list | dict) for cell in cells):
            with suppress(pa.ArrowException, OverflowError):
                return pa.array(cells, pa.list_(pa.float64()), from_pandas=True)
            return pa.array([None if cell is None else [str(cell)] for cell in cells])
        return pa.array(map(_as_text, cells), pa.string())

    return pa.table({name: uniform(cells) for name, cells in columns.items()})


def _as_text(cell: Any) -> str | None:
    text = cell.isoformat() if isinstance(cell, date) else cell_name(cell)
    # Beside decimal commas, 1.234 would be taken for a thousand and more.
    return text + "0" * bool(isinstance(cell, float) and TWO_WAYS.fullmatch(text)) or None


def _native(frame: Any) -> Any:
    """Any data frame but pandas' as an Arrow table."""
    import narwhals
    import pyarrow as pa

    try:
        wrapped = narwhals.from_native(
            pa.table(frame) if isinstance(frame, pa.RecordBatch) else frame
        )
    except TypeError:
        raise InputError(f"A {type(frame).__name__} cannot be read as a data frame.") from None
    return (wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped).to_arrow()
