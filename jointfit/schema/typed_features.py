"""Feature columns, each given one kind and read across all the tables that have it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jointfit.data.frame import Kind, name_key
from jointfit.data.reading import ColumnFormat
from jointfit.io.column import SAMPLE, Column
from jointfit.io.context import Context
from jointfit.io.numerals import CLOCK
from jointfit.io.table import Table
from jointfit.schema.convert import Pieces
from jointfit.schema.ids import looks_like_id
from jointfit.schema.kinds import KINDS, Verdict, infer_kind
from jointfit.schema.stack import Block, tables_of
from jointfit.types import Array, Floats
from jointfit.wording import quoted

_ADVICE = " Correct it, or name the column in `categorical_columns` or `ignore_columns`."
_NOTES: dict[tuple[str, object], str] = {
    ("decimal", ","): "Read with a decimal comma.",
    ("decimal", "."): "Commas were read as separating thousands.",
    ("date_order", "dmy"): "Read with the day first.",
    ("date_order", "mdy"): "Read with the month first.",
    ("unit", "%"): "Percentages were read as fractions: 12% is 0.12.",
    ("unit", CLOCK): "Times were read as hours: 1:30 is 1.5.",
}


@dataclass(eq=False)
class Feature:
    """`cells` holds each table's numbers or, for a category or text, its codes into `values`.

    Numbers are in a NumPy or an Arrow array. `note` tells the user how the column was read.
    """

    name: str
    kind: Kind
    cells: dict[Table, Array]
    values: list[str] | None
    format: ColumnFormat
    utc_offsets: dict[Table, Floats]
    note: str = ""


def read_features(
    blocks: Sequence[Block], known: Mapping[str, Kind], context: Context
) -> dict[str, Feature]:
    """The blocks' features, by each name's key. `known` has the kinds of a model's columns.

    Ids and empty columns are taken out of their tables. In rows to predict, so is every column
    that is not known.
    """
    tasks = {block.table: block.tasks for block in reversed(blocks)}
    names, features = {name_key(name): name for name in known}, {}
    columns: dict[str, list[tuple[Table, Column]]] = {}
    for table in tables_of(blocks):
        table.columns = [c for c in table.columns if c.key in names or not context.predicting]
        for column in table.columns:
            column.missing = context.missing
            columns.setdefault(column.key, []).append((table, column))
    alone = len(columns) == 1 and all(table.matrix is None for table in tasks)
    for key, pieces in columns.items():
        name = names.get(key, pieces[0][1].name)
        stated = known.get(name) or next((c.kind for _, c in pieces if c.kind), None)
        kind, doubt = Verdict(stated) if stated else _inferred(name, pieces, context)
        if kind == "id":
            _leave_out(name, pieces, context, "`text_columns` or `categorical_columns`")
        elif kind == "empty":
            _leave_out(name, pieces, context, None)
        else:
            feature = _read(name, kind, pieces, context, _ADVICE * (not stated))
            values, row_tasks = list(feature.cells.values()), [tasks[table] for table, _ in pieces]
            if not stated and kind == "number" and looks_like_id(name, values, row_tasks, alone):
                _leave_out(name, pieces, context, "`numeric_columns`")
                continue
            notes = (
                _NOTES.get((k, str(v)), f"In {v}." * (k == "unit"))
                for k, v in feature.format.items()
            )
            feature.note, features[key] = " ".join(filter(None, [doubt, *notes])), feature
    return features


def _inferred(name: str, pieces: Pieces, context: Context) -> Verdict:
    verdict = infer_kind(pieces, context)
    if verdict.doubt:
        context.warn(
            f"Column {quoted(name)} was read as categories. {verdict.doubt} To read it as numbers, "
            "name it in `numeric_columns`."
        )
    if verdict.kind == "number" and _holds_codes(*pieces[0]):
        context.warn(
            f"Column {quoted(name)} holds whole numbers as text, and was read as numbers. If "
            "they are codes, name it in `categorical_columns`."
        )
    return verdict


def _leave_out(name: str, pieces: Pieces, context: Context, to_keep: str | None) -> None:
    """Drop an id, which the options `to_keep` would keep, or else an empty column."""
    reason = "differs on every row, like an id" if to_keep else "is empty"
    advice = f" To keep it, name it in {to_keep}." if to_keep else ""
    context.warn(f"Column {quoted(name)} {reason}, and was left out.{advice}")
    for table, column in pieces:
        table.columns.remove(column)
        table.left_out[name] = f"It {reason}."


def _holds_codes(table: Table, column: Column) -> bool:
    """Whether digits were typed as text, in Parquet or a data frame that has real numbers too."""
    if not table.typed or isinstance(column.cells, list) or not column.is_text:
        return False
    digits = [cell for cell in column.head() if cell]
    return (
        all(map(str.isdecimal, digits))
        and len(set(digits)) < len(digits)
        and not all(other.is_text for other in (*table.columns, *table.labels))
    )


def _read(name: str, kind: Kind, pieces: Pieces, context: Context, advice: str) -> Feature:
    parsed = KINDS[kind].read(pieces, context, advice)
    cells = {table: array for (table, _), array in zip(pieces, parsed.cells, strict=True)}
    for table, column in pieces if parsed.values is None else ():
        # Two copies of the cells would double the memory that a large table takes. Arrow is
        # slow to give back its own, so that is the one to keep if it will do.
        if kind == "number" and getattr(column.cells, "type", None) == "double":
            cells[table] = column.cells
        # The first rows still show the other columns how numbers and dates are written.
        column.cells = column.cells[:SAMPLE]
    zones = {table: c.utc_offsets for table, c in pieces if c.utc_offsets is not None}
    return Feature(name, kind, cells, parsed.values, parsed.format, zones)
