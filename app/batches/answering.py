"""The answers for one part of a batch, as an Arrow table. This runs in a child process."""

import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from jointfit.errors import InputError, JointfitError
from jointfit.io.context import Context
from jointfit.io.options import Limits, Source
from jointfit.io.table import Table
from jointfit.io.upload import read_upload
from jointfit.model.model import Model
from jointfit.schema.file_rows import kept_cells_of
from jointfit.schema.read import rows_context
from jointfit.types import Ints
from jointfit_app.batches.cutting import Piece, cut, line_of, pieces_of
from jointfit_app.batches.results import ERROR, stacked, table_of
from jointfit_app.batches.schemas import BatchOptions
from jointfit_app.models.rendering import answer_columns
from jointfit_app.models.reply_size import explanation_bytes, interval_bytes

#: Stands for a row's place while bad rows are looked for: finding its line is slow.
_THIS_ROW = "this row"
#: So many rows are answered when a batch is submitted, to see whether it can work.
_TRIED_ROWS = 20
_PART_ROWS, _ANSWER_BYTES = 50_000, 64 * 2**20


@dataclass
class Batch:
    """A model, and what a batch asks of it."""

    model: Model
    options: BatchOptions
    limits: Limits
    warnings: list[str] = field(default_factory=list)

    def prepare(self, sources: list[Source], out: Path) -> dict[str, Any]:
        """Cut the files into an archive at `out`, and refuse them if no row could be answered."""
        with self._context() as context:
            n_parts = cut(sources, context, part_rows(self.model, self.options.explain), out)
        # A bad row is the job's concern, wherever in the file it is.
        trial = replace(self, options=self.options.model_copy(update={"on_error": "skip"}))
        with zipfile.ZipFile(out) as archive:
            trial._answer(archive, pieces_of(archive, 0)[0], _TRIED_ROWS)
        return {"n_parts": n_parts, "warnings": context.warnings}

    def answer_part(self, file: IO[bytes], number: int) -> Any:
        """An Arrow table of the answers for one part of the archive `file`."""
        with zipfile.ZipFile(file) as archive:
            return stacked([self._answer(archive, piece) for piece in pieces_of(archive, number)])

    @contextmanager
    def _context(self, **options: Any) -> Iterator[Context]:
        """For reading files as the model's predictions do."""
        fields = {"task_column", "task_names", "keep_columns", "encoding", "variables"}
        given = self.options.model_dump(include=fields) | options
        with rows_context(self.model.schema, self.limits, **given) as context:
            context.ragged_lines = {} if self.options.on_error == "skip" else None
            yield context

    def _answer(self, archive: zipfile.ZipFile, piece: Piece, most_rows: int | None = None) -> Any:
        """An Arrow table with a row for each of the piece's rows, or for the first `most_rows`."""
        # A piece of a text file is UTF-8 by now, and has its file's task.
        names = [piece.task] if self.options.task_names else None
        given = {"encoding": None, "task_names": names} if piece.task else {}
        with self._context(**given) as context:
            try:
                tables = _read(archive, piece, context)
                rows = _rows(tables, piece)[:most_rows]
                errors = _ragged_rows(tables, rows, context)
                found = self._answer_or_skip(tables, rows, errors, context)
            except JointfitError as error:
                error.args = (_renumbered(str(error), piece),)
                raise
        self.warnings += [_renumbered(text, piece) for text in context.warnings]
        return found

    def _answer_or_skip(
        self, tables: list[Table], rows: Ints, errors: dict[int, str], context: Context
    ) -> Any:
        """`errors` has the reason for each of the `rows` that is known to be bad, and gets more."""
        skips, columns = self.options.on_error == "skip", {}
        while len(good := rows[~np.isin(rows, list(errors))]):
            try:
                columns = self._columns(tables, good, context.warnings)
                break
            except InputError:
                n_known = len(errors)
                if skips:
                    self._find_errors(tables, good, errors)
                if len(errors) == n_known:
                    raise
        answers = table_of(columns)
        if not skips:
            return answers
        bad = np.array(sorted(errors), np.int64)
        reasons = {ERROR: pa.array([errors[row] for row in bad.tolist()], pa.string())}
        skipped = table_of(_kept(_take(tables, bad), columns, context) | reasons)
        return stacked([answers, skipped]).take(np.argsort(np.append(good, bad)))

    def _columns(self, tables: list[Table], rows: Ints, warnings: list[str]) -> dict[str, Any]:
        model, options = self.model, self.options
        asked = options.model_dump(exclude={"explain", "on_error"}, exclude_none=True)
        deciding: dict[str, Any] = {
            name: asked.pop(name) for name in ("interval", "threshold") if name in asked
        }
        answers: list[Any] = []
        if options.explain:
            answers.append(model.explain_files(_as_input(tables, rows), self.limits, **asked))
        if deciding or not options.explain:
            asked |= deciding
            answers.append(model.answer_files(_as_input(tables, rows), self.limits, **asked))
        warnings += [text for answer in answers for text in answer.warnings]
        found = [answer_columns(answer, [ERROR]) for answer in answers]
        return {name: cells for columns in found for name, cells in columns.items()}

    def _find_errors(self, tables: list[Table], rows: Ints, errors: dict[int, str]) -> None:
        """Halve the rows until each refusal is traced to the rows that cause it."""
        tables = [replace(table, locate=lambda _: _THIS_ROW) for table in _take(tables, rows)]
        try:
            self._columns(tables, rows, [])
        except InputError as error:
            names_a_row = error.rows is not None or re.search(rf"{_THIS_ROW}|^Row \d", str(error))
            if not names_a_row or error.code == "wrong_width":
                return  # Leaving rows out cannot mend it.
            named = rows[:0] if error.rows is None else rows[error.rows]
            bad = rows if len(rows) == 1 else named
            reason = str(error).rpartition(_THIS_ROW)[2].lstrip(",: ").removeprefix("Row 0 ")
            errors |= dict.fromkeys(bad.tolist(), reason)
            for half in filter(len, np.array_split(np.setdiff1d(rows, bad), 2)):
                self._find_errors(tables, half, errors)


def _kept(tables: list[Table], answered: dict[str, Any], context: Context) -> dict[str, list[Any]]:
    """The cells of `keep_columns`, under the names that they have among the `answered` columns."""
    kept = {}
    for name, cells in kept_cells_of(tables, context).items() if tables else ():
        is_taken = name in ("task", "prediction", ERROR) or f"kept_{name}" in answered
        kept[f"kept_{name}" if is_taken else name] = cells
    return kept


def _read(archive: zipfile.ZipFile, piece: Piece, context: Context) -> list[Table]:
    sources = [Source(name, context.scratch_file()) for name, _ in piece.files]
    for source, (_, member) in zip(sources, piece.files, strict=True):
        with archive.open(member) as packed, source.path.open("wb") as file:
            shutil.copyfileobj(packed, file)
    tables, features = read_upload(sources, context), context.expected.kinds.keys()
    for table in tables:
        table.name = piece.task or table.name
        table.file_date_order = piece.date_order
    # A sheet of notes has no answers, and so no rows in the result.
    used = [t for t in tables if not t.optional or features & {c.key for c in t.columns}]
    for table in [table for table in tables if used and table not in used]:
        context.warn(f"{table.file} has none of the model's columns, and was left out.")
    return used or tables


def _rows(tables: list[Table], piece: Piece) -> Ints:
    """The positions of the piece's rows, without those that are repeated from the file's start."""
    rows, first = np.sort(np.concatenate([_positions(table) for table in tables])), 0
    while piece.repeated_lines and first < len(rows):
        if line_of(tables[0], first) > piece.repeated_lines:
            break
        first += 1
    return rows[first : len(rows) - piece.ends_with_repeat]


def _ragged_rows(tables: list[Table], rows: Ints, context: Context) -> dict[int, str]:
    """By position, why each of these rows that has too many or too few values is bad."""
    found: dict[int, str] = {}
    for table in tables:
        if lines := (context.ragged_lines or {}).get(table.file):
            positions = enumerate(_positions(table).tolist())
            found |= {p: lines[line] for k, p in positions if (line := line_of(table, k)) in lines}
    return {row: found[row] for row in np.intersect1d(list(found), rows).astype(int).tolist()}


def _take(tables: list[Table], rows: Ints) -> list[Table]:
    """Copies of the tables with the rows at these ascending positions."""
    chosen = [np.flatnonzero(np.isin(_positions(table), rows)) for table in tables]
    return [table.take(some) for table, some in zip(tables, chosen, strict=True) if len(some)]


def _as_input(tables: list[Table], rows: Ints) -> list[Any]:
    """Those rows as if they were all that was sent. Answering them uses the tables up."""
    tables = _take(tables, rows)
    return [replace(table, positions=np.searchsorted(rows, _positions(table))) for table in tables]


def _positions(table: Table) -> Ints:
    assert table.positions is not None
    return table.positions


def _renumbered(message: str, piece: Piece) -> str:
    """With the lines and rows of the piece counted as in its file."""
    place = rf"(?<={re.escape(piece.files[0][0])}, )(line|row|record) (\d+)"
    return re.sub(place, lambda found: f"{found[1]} {int(found[2]) + piece.offset}", message)


def part_rows(model: Model, explain: bool) -> int:
    """How many rows a part may have, for its step to be short and its answers to be small."""
    row_bytes = explanation_bytes(model, one_task=False) if explain else interval_bytes(model.info)
    is_slow = explain or model.info.text_encoders
    return max(1, min(_PART_ROWS // (5 if is_slow else 1), _ANSWER_BYTES // row_bytes))
