"""MATLAB and NumPy files."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.formats.grid import table_of
from jointfit.io.formats.variables import names_features, variable_tables
from jointfit.io.options import Source
from jointfit.io.table import Table
from jointfit.types import Array
from jointfit.wording import listed

#: An array, with its name and those of the structs around it.
Variable = tuple[tuple[str, ...], Any]

_MAT_HEADER = 128
_MAT_COMPRESSED = 15
_SPARSE_PARTS = (
    *("format", "shape", "data", "indices", "indptr"),
    *("row", "col", "coords", "offsets", "_is_array"),
)


def read_matlab(source: Source, context: Context) -> list[Table]:
    _check_compressed(source, context)
    with source.path.open("rb") as file:
        loaded = scipy.io.loadmat(file, spmatrix=False)
    loaded = {name: value for name, value in loaded.items() if not name.startswith("__")}
    found = _chosen(list(_fields(loaded, (), source.name)), source, context)
    paths: dict[str, tuple[str, ...]] = {}
    for path, _ in found:
        # Two structs clash if each has features, whatever it calls them.
        first = paths.setdefault("X" if names_features(path[-1]) else path[-1], path)
        if first[:-1] != path[:-1]:
            raise InputError(
                f"{source.name} holds both {'.'.join(first)} and {'.'.join(path)}. Name the one "
                "struct to read in `variables`.",
                code="ambiguous",
            )
    return variable_tables({path[-1]: value for path, value in found}, source.name, context)


def _chosen(found: list[Variable], source: Source, context: Context) -> list[Variable]:
    """Those that `variables` names, or that lie in a struct that it names."""
    if not (chosen := context.options.variables):
        return found
    held = list(dict.fromkeys(name for path, _ in found for name in path))
    if absent := [name for name in chosen if name not in held]:
        raise InputError(
            f"`variables` names {listed(absent, 'variable')}, and {source.name} has "
            f"{listed(held, 'variable')}."
        )
    return [(path, value) for path, value in found if set(path) & set(chosen)]


def _fields(values: dict[str, Any], above: tuple[str, ...], file: str) -> Iterator[Variable]:
    """Each array with its path of names. An array of structs gives lists, as a cell array does."""
    for name, value in values.items():
        path = (*above, name)
        if isinstance(value, scipy.io.matlab.MatlabOpaque):
            raise InputError(f"{file} holds a MATLAB table or object. Save it with writetable.")
        if not value.dtype.names:
            yield path, list(value.ravel(order="F")) if value.dtype == object else value
        elif value.size == 1:
            yield from _fields(
                {field: value[field].item() for field in value.dtype.names}, path, file
            )
        else:
            yield from (
                ((*path, field), list(value[field].ravel("F"))) for field in value.dtype.names
            )


def read_numpy(source: Source, context: Context) -> list[Table]:
    with source.path.open("rb") as file:
        if file.read(6) == b"\x93NUMPY":
            X = np.array(_unpickled(np.load, source, source.path, mmap_mode="r"))
            if X.dtype.names:
                return [_from_fields(X, source.name)]
            variables = {"X": X}
        else:
            file.seek(0)
            with np.load(file) as archive:
                variables = {name: _unpickled(archive.get, source, name) for name in archive}
            if {"shape", "data"} <= variables.keys() and variables.keys() & {"format", "indptr"}:
                context.check("max_features", int(variables["shape"][-1]), source.name)
                file.seek(0)
                if "format" in variables:
                    X = sparse.load_npz(file)
                else:  # A CSR matrix that was saved with savez, an array at a time.
                    parts = tuple(variables[key] for key in ("data", "indices", "indptr"))
                    X = sparse.csr_array(parts, shape=tuple(variables["shape"]))
                variables = {k: v for k, v in variables.items() if k not in _SPARSE_PARTS}
                variables["X"] = X
    found = _chosen([((name,), value) for name, value in variables.items()], source, context)
    return variable_tables({name: value for (name,), value in found}, source.name, context)


def _from_fields(rows: Array, file: str) -> Table:
    """A structured array, as `DataFrame.to_records` gives."""
    names, plain = list(rows.dtype.names or ()), {"S": "str", "M": "datetime64[us]"}
    fields = (np.atleast_1d(rows[name]) for name in names)
    cells = [field.astype(plain.get(field.dtype.kind, field.dtype)).tolist() for field in fields]
    return table_of(names, cells, file=file, typed=True)


def _unpickled(load: Any, source: Source, *args: Any, **options: Any) -> Any:
    try:
        return load(*args, **options)
    except ValueError as error:
        if "object" not in str(error).lower():
            raise
        raise InputError(
            f"{source.name} holds a pickled array, which is not safe to read. Save arrays of "
            "numbers or text, such as y.astype(str), and a sparse matrix with save_npz."
        ) from None


def _check_compressed(source: Source, context: Context) -> None:
    """Each compressed variable starts by stating its size, and no more than that is read."""
    with source.path.open("rb") as file:
        form = "<II" if file.read(_MAT_HEADER).endswith(b"IM") else ">II"
        while len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(form, tag)
            end = file.tell() + size
            if kind == _MAT_COMPRESSED:
                inner = zlib.decompressobj().decompress(file.read(min(size, 1024)), 8)
                context.unpack(struct.unpack(form, inner)[1], source.name)
            file.seek(end)
