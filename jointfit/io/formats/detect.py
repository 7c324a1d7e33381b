"""A file's format, known by its content and not by its name."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name

from jointfit.errors import InputError, JointfitError
from jointfit.io.context import Context
from jointfit.io.formats.svmlight import is_svmlight
from jointfit.io.formats.text import as_utf8
from jointfit.io.formats.unpack import is_system_error, zip_format
from jointfit.io.options import Source
from jointfit.io.table import Table

#: Each is imported when it is needed, as a parse may run in a new process.
_READERS = {
    "CSV": "delimited:read_delimited",
    "JSON": "json_files:read_json",
    "svmlight": "svmlight:read_svmlight",
    "workbook": "workbook:read_workbook",
    "Parquet": "parquet:read_parquet",
    "ARFF": "weka:read_arff",
    "Matrix Market": "matrix_market:read_matrix_market",
    "MATLAB": "arrays:read_matlab",
    "npz": "arrays:read_numpy",
}
#: Libraries of magic bytes know few of these, and take a header such as `ID3,y` for music.
_MAGIC = {
    rb"PAR1": "Parquet",
    rb"MATLAB 5": "MATLAB",
    rb"\x93NUMPY": "npz",
    rb"\xd0\xcf\x11": "workbook",
    rb"MATLAB 7\.3": "MATLAB v7.3. Save it again with save('name.mat', '-v7')",
    rb"# Created by Octave": "Octave's text format. Save it again with save -v7",
    rb".{257}ustar": "a tar archive. Send a zip",
    rb"\x89HDF": "HDF5",
    rb"\$FL2|<stata_dta>|RDX|X\n\0\0": "saved by SPSS, Stata or R in its own format",
    rb"SQLite format": "a database",
    rb"ARROW1": "a Feather file",
    rb"\x80[\x04\x05]": "a pickle, which is not safe to read",
    rb"%PDF": "a PDF",
    rb"<\?xml|<!DOCTYPE|<html": "XML or a web page",
}


def read_tables(source: Source, context: Context) -> list[Table]:
    form, source = detect_format(source, context)
    with refusing_damage(source, form):
        tables = resolve_name(f"{__package__}.{_READERS[form]}")(source, context)
    if not tables or not all(table.n_rows for table in tables):
        raise InputError(f"{source.name} has no rows of data.")
    return tables


def detect_format(source: Source, context: Context) -> tuple[str, Source]:
    """The name of the file's format, and the file, which if it is text is now in UTF-8."""
    with source.path.open("rb") as file:
        start = file.read(512)
    form = next((name for magic, name in _MAGIC.items() if re.match(magic, start, re.S)), None)
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(source.path) as archive:
            form = zip_format(archive)
    if form is None:
        source = as_utf8(source, context)
        form = _text_format(source)
    if form not in _READERS:
        advice = "" if ". " in form else " Export its table as CSV or Parquet."
        raise InputError(f"{source.name} is {form}.{advice}", code="unknown_format")
    return form, source


@contextmanager
def refusing_damage(source: Source, form: str) -> Iterator[None]:
    try:
        yield
    except (JointfitError, MemoryError):
        raise
    except Exception as error:
        if form in ("CSV", "JSON", "svmlight") or is_system_error(error):
            raise
        # A library that is given a damaged file may raise anything.
        problem = str(error).replace(str(source.path), source.name)[:200].rstrip(".")
        raise InputError(
            f"{source.name} is a cut-off or damaged {form} file: {problem}."
        ) from error


def _text_format(source: Source) -> str:
    with source.path.open(encoding="utf-8") as file:
        text = file.read(2**16).lstrip()
    lines, name = text.splitlines()[:1000], source.name.lower().removesuffix(".gz")
    first = next((bare for line in lines if (bare := line.strip()) and bare[0] != "%"), "")
    if not text:
        raise InputError(f"{source.name} has no rows of data.")
    if text.lower().startswith("%%matrixmarket"):
        return "Matrix Market"
    if first.lower().startswith("@relation") or name.endswith(".arff"):
        return "ARFF"
    # A title or a column's name may be in square brackets.
    if text[:1] == "{" or (text[:1] == "[" and text[1:].lstrip()[:1] in '[]{"-0123456789'):
        return "CSV" if name.endswith((".csv", ".tsv")) and '"' not in first else "JSON"
    if name.endswith((".json", ".jsonl")) and any(line[:1] in ("{", "[") for line in lines):
        return "JSON"
    if not name.endswith((".csv", ".tsv")) and is_svmlight(lines[:50]):
        return "svmlight"
    return "svmlight" if name.endswith((".svm", ".svmlight", ".libsvm")) else "CSV"
