"""Feature columns, typed across all the tables that have them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jointfit.data.frame import Kind, name_key
from jointfit.io.column import SAMPLE, Column
from jointfit.io.context import Context
from jointfit.io.numerals import CLOCK
from jointfit.io.table import Table
from jointfit.schema.convert import Pieces, Spelling, convert, strings
from jointfit.schema.kinds import infer_kind, looks_like_id
from jointfit.schema.stack import Block
from jointfit.types import Array, Floats
from jointfit.wording import quoted

_ADVICE = " Correct it, or name the column in `categorical_columns` or `ignore_columns`."
_NOTES = {
    ("decimal", ","): "Read with a decimal comma.",
    ("decimal", "."): "Commas were read as separating thousands.",
    ("date_order", "dmy"): "Read with the day first.",
    ("date_order", "mdy"): "Read with the month first.",
    ("unit", "%"): "Percentages were read as fractions: 12% is 0.12.",
    ("range", "wide"): "",
    ("unit", CLOCK): "Times were read as hours: 1:30 is 1.5.",
}


@dataclass(eq=False)
class Feature:
    """`cells` holds each table's numbers or, for a category or text, its codes into `values`.

    Numbers are in a NumPy or an Arrow array.
    """

    name: str
    kind: Kind
    cells: dict[Table, Array]
    values: list[str] | None = None
    spelling: Spelling = field(default_factory=dict)
    note: str = ""
    utc_offsets: dict[Table, Floats] = field(default_factory=dict)


def infer_features(blocks: Sequence[Block], context: Context) -> dict[str, Feature]:
    """By each name's key. Ids and empty columns are taken out of their tables."""
    tasks = {block.table: block.tasks for block in reversed(blocks)}
    tables = list(dict.fromkeys(block.table for block in blocks))
    features, fields = {}, _fields(tables, context)
    in_matrices = any(table.matrix is not None for table in tables)
    for key, pieces in fields.items():
        name = pieces[0][1].name
        stated = next((column.kind for _, column in pieces if column.kind), None)
        kind, note, doubtful = (stated, "", False) if stated else infer_kind(pieces, context)
        if doubtful:
            context.warn(
                f"Column {quoted(name)} was read as categories. {note} To read it as numbers, "
                "name it in `numeric_columns`."
            )
        if not stated and kind == "number" and _holds_codes(*pieces[0]):
            context.warn(
                f"Column {quoted(name)} holds whole numbers as text, and was read as numbers. If "
                "they are codes, name it in `categorical_columns`."
            )
        override = "`text_columns` or `categorical_columns`"
        if kind != "id" and kind != "empty":
            feature = _feature(name, kind, pieces, context, {}, _ADVICE * (not stated))
            values, own = list(feature.cells.values()), [tasks[table] for table, _ in pieces]
            alone = len(fields) == 1 and not in_matrices
            if stated or kind != "number" or not looks_like_id(name, values, own, alone):
                notes = [_NOTES.get(item, f"In {item[1]}.") for item in feature.spelling.items()]
                feature.note = " ".join(filter(None, [note, *notes]))
                features[key] = feature
                continue
            override = "`numeric_columns`"
        reason = "is empty" if kind == "empty" else "differs on every row, like an id"
        advice = "" if kind == "empty" else f" To keep it, name it in {override}."
        context.warn(f"Column {quoted(name)} {reason}, and was left out.{advice}")
        for table, column in pieces:
            table.columns.remove(column)
            table.left_out[name] = f"It {reason}."
    return features


def trained_features(
    tables: Sequence[Table], columns: Mapping[str, Kind], context: Context
) -> dict[str, Feature]:
    """The model's `columns`, read as in training. Any others are taken out of their tables."""
    assert context.trained is not None
    names = {name_key(name): name for name in columns}
    for table in tables:
        table.columns = [column for column in table.columns if column.key in names]
    features = {}
    for key, pieces in _fields(tables, context).items():
        known = context.trained.column_formats.get(name := names[key], {})
        features[key] = _feature(name, columns[name], pieces, context, known, "")
    return features


def _holds_codes(table: Table, column: Column) -> bool:
    """Whether digits were typed as text, in Parquet or a data frame that has real numbers too."""
    if not table.typed or isinstance(column.cells, list) or not column.is_text:
        return False
    digits = [cell for cell in column.head() if cell]
    return (
        all(map(str.isdecimal, digits))
        and len(set(digits)) < len(digits)
        and not all(own.is_text for own in (*table.columns, *table.labels))
    )


def _fields(tables: Sequence[Table], context: Context) -> dict[str, list[tuple[Table, Column]]]:
    fields: dict[str, list[tuple[Table, Column]]] = {}
    missing = context.missing
    for table in tables:
        for column in table.columns:
            column.missing = missing
            fields.setdefault(column.key, []).append((table, column))
    return fields


def _feature(
    name: str, kind: Kind, pieces: Pieces, context: Context, known: Spelling, advice: str
) -> Feature:
    tables = [table for table, _ in pieces]
    if kind in ("category", "text"):
        coded, values = strings(pieces, kind)
        return Feature(name, kind, dict(zip(tables, coded, strict=True)), values)
    numbers, spelling = convert(pieces, kind, context, known, advice)
    for k, (_, column) in enumerate(pieces):
        # Two copies of the cells would double the memory that a large table takes. Arrow is
        # slow to give back its own, so that is the one to keep if it will do.
        if kind == "number" and getattr(column.cells, "type", None) == "double":
            numbers[k] = column.cells
        # The first rows still show the other columns how numbers and dates are written.
        column.cells = column.cells[:SAMPLE]
    zones = {table: c.utc_offsets for table, c in pieces if c.utc_offsets is not None}
    return Feature(name, kind, dict(zip(tables, numbers, strict=True)), None, spelling, "", zones)
