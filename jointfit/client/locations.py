"""Reading and writing data where it lives: in object stores, and behind SQL queries.

This happens in the caller's process, with the caller's credentials. The service only gets files.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any
from uuid import UUID

import orjson

from jointfit.client.errors import UnreachableError
from jointfit.errors import InputError, JointfitError

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_SQL_CELLS = 500_000


@dataclass(frozen=True)
class Sql:
    """The rows of a query, in place of a file. `url` is as SQLAlchemy takes it."""

    url: str = field(repr=False)
    query: str


def is_url(location: Any) -> bool:
    return isinstance(location, str) and _URL.match(location) is not None


@contextmanager
def fetched(locations: Sequence[Any]) -> Iterator[list[Any]]:
    """The same list, with each URL and query replaced by the paths of temporary files."""
    with tempfile.TemporaryDirectory(prefix="jointfit-") as scratch:
        found = []
        for location in locations:
            if isinstance(location, Sql):
                found.append(_run_query(location, Path(tempfile.mkdtemp(dir=scratch))))
            elif is_url(location):
                found += _download(location, Path(tempfile.mkdtemp(dir=scratch)))
            else:
                found.append(location)
        yield found


@contextmanager
def output(location: str | os.PathLike[str] | None) -> Iterator[IO[bytes]]:
    """A temporary file, which is copied to this path or URL if the block ends without an error."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        if is_url(location):
            with _store(str(location)) as (store, path), store.open(path, "wb") as target:
                shutil.copyfileobj(file, target)
        elif location is not None:
            with Path(location).expanduser().open("wb") as target:
                shutil.copyfileobj(file, target)


@contextmanager
def _store(url: str) -> Iterator[tuple[Any, str]]:
    """The URL's fsspec file system and its path there. Errors name the URL, without secrets."""
    from fsspec import url_to_fs

    shown = re.sub(r"(?<=://)[^/]*@|\?.*", "", url)
    try:
        store, path = url_to_fs(url)
        store.invalidate_cache()
        yield store, path
    except JointfitError:
        raise
    except FileNotFoundError:
        raise InputError(f"{shown}: there is no such file or bucket.") from None
    except ImportError as error:
        raise InputError(f"{shown} needs a package that is not installed. {error}.") from None
    except Exception as error:  # Each store's library has errors of its own.
        cause = str(error).replace(url, shown)
        raise UnreachableError(f"{shown}: {cause}", code="store_unavailable") from error


def _download(url: str, folder: Path) -> list[Path]:
    """A file, the files that match a pattern, or a folder. One with subfolders comes as a zip."""
    with _store(url) as (store, path):
        if store.isfile(path):
            names, root = [path], path.rpartition("/")[0]
        elif "*" in path:
            names = [name for name in store.glob(path) if store.isfile(name)]
            root = path.partition("*")[0].rpartition("/")[0]
        else:
            store.info(path)  # Says why, if the store cannot be reached or refuses.
            names, root = store.find(path), path.rstrip("/")
        files = []
        for name in sorted(names):
            relative = PurePosixPath(name.removeprefix(root).lstrip("/").partition("?")[0])
            # A store may hold any key, such as ../a, and Spark leaves markers such as _SUCCESS.
            if name == path or not (name.endswith("/") or re.search("(^|/)[._]", str(relative))):
                files.append(folder / "files" / relative)
                files[-1].parent.mkdir(parents=True, exist_ok=True)
                store.get_file(name, str(files[-1]))
        if not files:
            raise FileNotFoundError
    if all(file.parent == folder / "files" for file in files):
        return files
    archive = folder / f"{PurePosixPath(root).name}.zip"
    return [Path(shutil.make_archive(str(archive.with_suffix("")), "zip", folder / "files"))]


def _run_query(sql: Sql, folder: Path) -> Path:
    """Save the rows as Parquet, a chunk at a time. The query's transaction is rolled back."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    import sqlalchemy

    chunks: list[Path] = []
    try:
        url = re.sub("^postgres://", "postgresql://", sql.url)
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            # Without parameters, a % or a colon in the query stays text.
            options = {"stream_results": True, "no_parameters": True}
            result = connection.exec_driver_sql(sql.query, execution_options=options)
            names = list(result.keys())
            for rows in result.partitions(_SQL_CELLS // max(len(names), 1) + 1):
                columns = list(map(_column, zip(*rows, strict=True)))
                chunks.append(folder / str(len(chunks)))
                pq.write_table(pa.table(columns, names), chunks[-1])
        if not chunks:
            raise InputError("The query gave no rows.")
        # A column's type may show only in a later chunk, after many nulls.
        schema = pa.unify_schemas(list(map(pq.read_schema, chunks)), promote_options="permissive")
        with pq.ParquetWriter(path := folder / "query.parquet", schema) as writer:
            for chunk in chunks:
                writer.write_table(pq.ParquetFile(chunk).read().cast(schema))
    except (sqlalchemy.exc.SQLAlchemyError, ImportError) as error:
        raise InputError(f"The query failed: {getattr(error, 'orig', error)}") from None
    except pa.ArrowException as error:
        raise InputError(f"Give each column of the query one name and one type: {error}") from None
    return path


def _column(cells: Sequence[Any]) -> Any:
    """As an Arrow array. A decimal keeps all its digits, since it may be an id."""
    import pyarrow as pa

    def plain(cell: Any) -> Any:
        if isinstance(cell, dict | list):
            return orjson.dumps(cell, default=str).decode()
        return str(cell) if isinstance(cell, UUID) else cell

    return pa.array(list(map(plain, cells)), from_pandas=True)
