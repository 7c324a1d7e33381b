"""A file's format, known by its content and not by its name."""

import zipfile
from pathlib import Path

from jointfit.errors import InputError, JointfitError
from jointfit.reading.formats.unpack import zip_format
from jointfit.reading.options import Source
from jointfit.reading.tables.context import Context
from jointfit.reading.tables.table import Table

_BINARY = {
    b"PAR1": "Parquet",
    b"MATLAB 5": "MATLAB",
    b"\x93NUMPY": "npz",
    b"\xd0\xcf\x11": "workbook",
}
_AS_CSV = "Export its table as CSV or Parquet."
_REFUSED = {
    b"MATLAB 7.3": "MATLAB v7.3. Save it again with save('name.mat', '-v7').",
    b"\x89HDF": f"HDF5. {_AS_CSV}",
    b"$FL2": f"an SPSS file. {_AS_CSV}",
    b"<stata_dta>": f"a Stata file. {_AS_CSV}",
    b"SQLite format": f"a database. {_AS_CSV}",
    b"ARROW1": f"a Feather file. {_AS_CSV}",
    b"RDX": f"an R workspace. {_AS_CSV}",
    b"X\n\0\0": f"an R object. {_AS_CSV}",
    b"\x80\x04": f"a pickle, which is not safe to read. {_AS_CSV}",
    b"\x80\x05": f"a pickle, which is not safe to read. {_AS_CSV}",
    b"%PDF": f"a PDF. {_AS_CSV}",
    b"<?xml": f"XML. {_AS_CSV}",
    b"<!DOCTYPE": f"a web page. {_AS_CSV}",
    b"<html": f"a web page. {_AS_CSV}",
    b"# Created by Octave": "Octave's text format. Save it again with save -v7.",
}
_SAMPLE = 2**16


def read_tables(source: Source, scratch: Path, context: Context) -> list[Table]:
    """Each reader is imported when it is needed, as a parse runs in a new process."""
    with source.path.open("rb") as file:
        start = file.read(512)
    for magic, what in _REFUSED.items():
        if start.startswith(magic):
            raise InputError(f"{source.name} is {what}", code="unknown_format")
    if start[257:262] == b"ustar":
        raise InputError(f"{source.name} is a tar archive. Send a zip.", code="unknown_format")
    form = next((name for magic, name in _BINARY.items() if start.startswith(magic)), None)
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(source.path) as archive:
            form = zip_format(archive)
    if form is None:
        from jointfit.reading.formats.text import as_utf8

        source = as_utf8(source, scratch, context)
        form = _text_format(source)
    try:
        return _read(form, source, scratch, context)
    except (JointfitError, MemoryError):
        raise
    except Exception as error:
        if form in ("CSV", "JSON", "svmlight"):
            raise
        # A library that is given a damaged file may raise anything.
        problem = str(error).replace(str(source.path), source.name)[:200].rstrip(".")
        raise InputError(
            f"{source.name} is a cut-off or damaged {form} file: {problem}."
        ) from error


def _text_format(source: Source) -> str:
    from jointfit.reading.formats.svmlight import is_svmlight

    with source.path.open(encoding="utf-8") as file:
        text = file.read(_SAMPLE).lstrip()
    lines, name = text.splitlines()[:1000], source.name.lower().removesuffix(".gz")
    first = next((own for line in lines if (own := line.strip()) and own[0] != "%"), "")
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


def _read(form: str, source: Source, scratch: Path, context: Context) -> list[Table]:
    if form == "CSV":
        from jointfit.reading.formats.delimited import read_delimited

        return [read_delimited(source, context)]
    if form == "JSON":
        from jointfit.reading.formats.json_files import read_json

        return read_json(source, context)
    if form == "svmlight":
        from jointfit.reading.formats.svmlight import read_svmlight

        return [read_svmlight(source, context)]
    if form == "workbook":
        from jointfit.reading.formats.workbook import read_workbook

        return read_workbook(source, context)
    if form == "Parquet":
        from jointfit.reading.formats.parquet import read_parquet

        return [read_parquet(source, context)]
    if form == "ARFF":
        from jointfit.reading.formats.weka import read_arff

        return [read_arff(source, context)]
    if form == "Matrix Market":
        from jointfit.reading.formats.matrix_market import read_matrix_market

        return [read_matrix_market(source, scratch, context)]
    from jointfit.reading.formats import arrays

    return (arrays.read_matlab if form == "MATLAB" else arrays.read_numpy)(source, context)
