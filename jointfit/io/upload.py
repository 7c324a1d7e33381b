"""An upload's files as tables: named, in order, and joined to their files of labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, cast
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from scipy import sparse

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.arrow_column import column_of, typed_table
from jointfit.io.cells import cell_name
from jointfit.io.column import Column
from jointfit.io.context import DEFAULT_LABELS, Context
from jointfit.io.dataframes import arrow_table, frame_columns
from jointfit.io.formats.detect import read_tables
from jointfit.io.formats.unpack import unpack
from jointfit.io.image_files import attach_images, folder_table, has_class_folders, is_image_file
from jointfit.io.key_columns import named_keys
from jointfit.io.options import Source
from jointfit.io.table import Table
from jointfit.wording import listed

_EXTENSIONS = re.compile(
    r"(?<=.)(\.(csv|tsv|txt|svm|json|mtx|npz|mat|dat))?(\.[a-z]\w{0,7})?(\.(gz|bz2|xz))?$", re.I
)
_PARTITION = re.compile(r"([^=]+)=(.*)")
_ROLE = r"(?:^|(?<=[-_. /])){}(?=$|[-_. /])"
_LABEL_WORD = re.compile(_ROLE.format("(?:y|labels?|targets?|classes)"), re.I)
_ROLE_WORD = re.compile(
    _ROLE.format("(?:y|labels?|targets?|classes|x|features?|data|matrix)"), re.I
)


@dataclass(eq=False)
class _File:
    path: str
    source: int
    tables: list[Table]

    @property
    def stem(self) -> str:
        return _EXTENSIONS.sub("", PurePosixPath(self.path).name, count=1)

    @property
    def subject(self) -> str:
        """What a matrix's name and its labels' name have in common."""
        path = f"{PurePosixPath(self.path).parent}/{_ROLE_WORD.sub('', self.stem)}"
        return path.strip("-_. ").replace("/_", "/").replace("/-", "/").casefold()


def read_upload(sources: Sequence[Source | Any], context: Context) -> list[Table]:
    """Each of `sources` is a file or a data frame; or all are tables that this has returned."""
    if not sources:
        raise InputError("There are no files to read.")
    if all(isinstance(source, Table) for source in sources):
        return cast(list[Table], sources)
    context.packed = sum(file.path.stat().st_size for file in sources if isinstance(file, Source))
    plain = [
        (k, member)
        for k, source in enumerate(sources)
        for member in (unpack(source, context) if isinstance(source, Source) else [source])
    ]
    files = _files(plain, sources, context)
    for file in files:
        _add_partitions(file, getattr(sources[file.source], "name", ""), context)
    files = _with_labels(files, context)
    _name(files, len(sources), context)
    start = 0
    for file in files:
        first = start
        for table in file.tables:
            interleaved = table.positions is not None
            within = np.arange(table.n_rows) if table.positions is None else table.positions
            table.positions = within + (first if interleaved else start)
            start += table.n_rows
    return [table for file in files for table in file.tables]


def separate_files(sources: Sequence[Source], context: Context) -> list[tuple[Source, str | None]]:
    """The upload's files, unpacked but not read, each with the task that it is named after.

    It is empty if they must be read together, because one may hold another's labels or images.
    """
    context.packed = sum(source.path.stat().st_size for source in sources)
    plain = [(k, file) for k, source in enumerate(sources) for file in unpack(source, context)]
    files = [
        _File(unicodedata.normalize("NFC", file.name), k, [Table(file=file.name, n_rows=0)])
        for k, file in plain
    ]
    has_labels = len(files) > 1 and any(_holds_labels(file, context) for file in files)
    if has_labels or any(is_image_file(file) for _, file in plain):
        return []
    for file in files:
        _add_partitions(file, sources[file.source].name, context)
    _name(files, len(sources), replace(context, warnings=[]))
    return [(source, file.tables[0].name) for (_, source), file in zip(plain, files, strict=True)]


def _files(plain: list[tuple[int, Any]], sources: Sequence[Any], context: Context) -> list[_File]:
    """Images are rows of the tables that name them. Any others make a table of their own."""
    images = {file: k for k, file in plain if isinstance(file, Source) and is_image_file(file)}
    files = [_file(m, k, context) for k, m in plain if not (isinstance(m, Source) and m in images)]
    if not images:
        return files
    others = attach_images([table for f in files for table in f.tables], list(images), context)
    in_tables = {images[file] for file in images.keys() - set(others)}
    rest = [file for file in others if images[file] not in in_tables]
    if not files or has_class_folders(rest):
        name = sources[k := images[rest[0]]].name
        files.append(_File(name, k, [folder_table(rest, name, context)]))
        others = [file for file in others if images[file] in in_tables]
    if others:
        names = listed([file.name for file in others], "image")
        context.warn(f"No row names the {names}. To use images, name them in `image_columns`.")
    return files


def _file(source: Source | Any, k: int, context: Context) -> _File:
    if isinstance(source, Source):
        # macOS writes é in a file's name as two characters.
        return _File(unicodedata.normalize("NFC", source.name), k, read_tables(source, context))
    # Under the name that the client gives it.
    table = typed_table(arrow_table(frame_columns(source)), name := f"frame{k + 1}.parquet")
    if not table.n_rows:
        raise InputError("The data frame has no rows.")
    return _File(name, k, [table])


def _add_partitions(file: _File, archive: str, context: Context) -> None:
    """Spark, Hive and Arrow write columns as folders, such as `region=north/task=a/`."""
    folders = PurePosixPath(file.path).parent.parts
    found = [match for match in map(_PARTITION.fullmatch, folders) if match]
    if not found or folders[-1] in context.expected.tasks:
        return
    for table in [table for table in file.tables if table.has_names and not table.positional]:
        held = set(map(name_key, table.feature_names()))
        for name, value in (map(unquote, match.groups()) for match in found):
            cell = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
            if name_key(name) not in held:
                table.columns.append(column_of(name, pa.repeat(cell, table.n_rows)))
        # The files are parts of one table, which is named after the folder that holds them all.
        above = folders[: folders.index(found[0][0])]
        table.name = (
            above[-1] if above else _EXTENSIONS.sub("", PurePosixPath(archive).name, count=1)
        )


def _name(files: list[_File], n_sources: int, context: Context) -> None:
    tables, given = [table for file in files for table in file.tables], context.options.task_names
    if not given:
        folders = {(f.stem, PurePosixPath(f.path).parent) for f in files}
        counts = Counter(stem for stem, _ in folders)
        first: dict[str, PurePosixPath] = {}
        for file in files:
            # In a zip of a folder for each task, the files are all called the same.
            folder = PurePosixPath(file.path).parent
            by_folder = counts[file.stem] > 1 and folder.name
            for table in [table for table in file.tables if not table.name]:
                table.name = folder.name if by_folder else file.stem
                other = first.setdefault(table.name, folder)
                if by_folder and other != folder and not _names_tasks(table, context):
                    context.warn(
                        f"The folders {other} and {folder} were read as one task. If the folders "
                        "above them stand for a column, name them so: column=value."
                    )
        return
    if len(given) == len(files):
        names = [name for name, file in zip(given, files, strict=True) for _ in file.tables]
    elif len(given) == n_sources:
        names = [given[file.source] for file in files for _ in file.tables]
    elif len(given) == len(tables):
        names = given
    else:
        raise InputError(f"`task_names` has {len(given)} names for {len(files)} files.")
    for table, name in zip(tables, names, strict=True):
        table.name = name
        if context.options.task_column is None:
            table.task, unused = None, [c for c in table.columns if c.key == "task"]
            if unused and "task" not in context.expected.kinds:
                context.warn(
                    f"`task_names` was given, so the task column of {table.file} is unused."
                )
                table.columns = [column for column in table.columns if column.key != "task"]


def _names_tasks(table: Table, context: Context) -> bool:
    return table.task is not None or any(c.key in context.task_keys for c in table.columns)


def _with_labels(files: list[_File], context: Context) -> list[_File]:
    """Join each file of labels to the matrix that it is named after, or to the only one."""
    single = [file for file in files if len(file.tables) == 1] if len(files) > 1 else []
    wanted = {name.strip().casefold() for name in context.named("label_columns") or DEFAULT_LABELS}
    companions = [file for file in single if _holds_labels(file, context)]
    bare = [
        file
        for file in single
        if file not in companions
        and not file.tables[0].labels
        and not any(column.key in wanted for column in file.tables[0].columns)
    ]
    by_subject = {file.subject: file for file in bare}
    joined = set()
    for companion in companions if bare else ():
        only = bare[0] if len(bare) == len(companions) == 1 else None
        if (file := by_subject.pop(companion.subject, only)) is None:
            raise InputError(
                f"{companion.path} looks like labels, and no matrix is named after it. Name them "
                "alike, such as mail.npz and mail_labels.txt.",
                code="ambiguous",
            )
        _join(file.tables[0], companion.tables[0], context)
        file.tables[0].name = _ROLE_WORD.sub("", file.stem).strip("-_. ") or None
        joined.add(companion)
    return [file for file in files if file not in joined]


def _holds_labels(file: _File, context: Context) -> bool:
    table, named = file.tables[0], bool(_LABEL_WORD.search(PurePosixPath(file.path).name))
    if table.labels or any(column.kind == "image" for column in table.columns):
        return False
    if context.predicting:
        features = not table.positional and any(
            column.key in context.expected.kinds for column in table.columns
        )
        return named and not features and file.stem not in context.expected.tasks
    return named or (len(table.columns) == 1 if table.matrix is None else 1 in table.matrix.shape)


def _check_order(table: Table, companion: Table) -> list[Column]:
    """The companion's columns that the table has too. pandas' index has no name."""
    by_key = {} if table.positional else {column.key: column for column in reversed(table.columns)}
    common = [column for column in companion.columns if column.key in by_key]
    for column in common:
        ours, theirs = (list(map(cell_name, c.head(len(c)))) for c in (by_key[column.key], column))
        if ours != theirs and (sorted(ours) == sorted(theirs) or column.key):
            what = f"column {column.name!r}" if column.key else "index"
            raise InputError(
                f"{table.file} and {companion.file} differ in their {what}, so their rows are "
                "not in the same order."
            )
    return common


def _join(table: Table, companion: Table, context: Context) -> None:
    columns = [column for column in companion.columns if column.key]
    if (Y := companion.matrix) is not None:
        context.unpack(8 * Y.shape[0] * Y.shape[1], companion.file)
        Y = Y.toarray() if sparse.issparse(Y) else Y
        Y = Y.T if len(Y) == 1 else Y
        columns = [column_of(str(j + 1), cells) for j, cells in enumerate(Y.T)]
    elif companion.positional and companion.n_rows == 1 and len(columns) == table.n_rows:
        columns = [Column("1", [column.cell(0) for column in columns])]
    n = len(columns[0]) if columns else 0
    if len(columns) == 1 and companion.matrix is None:
        # Whether a single column has a header shows only in its length.
        column, extra = columns[0], n - table.n_rows
        if extra == -1 and not companion.positional and column.key not in context.role_keys:
            columns = [Column("1", [column.name, *column.head(n)])]
        elif extra == 1 and companion.positional and cell_name(column.cell(0)) == "0":
            context.warn(f"The 0 at the top of {companion.file} was read as pandas' header.")
            columns = [column.take(np.arange(1, n))]
        n = len(columns[0])
    if n != table.n_rows:
        raise InputError(f"{table.file} has {table.n_rows:,} rows, and {companion.file} has {n:,}.")
    roles = [c for c in columns if c.key in context.role_keys and not companion.positional]
    common = _check_order(table, companion)
    columns = [column for column in columns if column not in common]
    if context.predicting:
        table.task = named_keys(table, columns, context.task_keys) or table.task
        return
    rest = [column for column in columns if column not in roles]
    table.columns += [column for column in columns if column in roles]
    if not any(c.key in DEFAULT_LABELS for c in roles) and not (
        roles and context.options.label_columns
    ):
        table.labels = rest
    table.typed = companion.typed
