"""The container of both stored formats: one npz holding a JSON manifest and plain arrays."""

import json
import os
import zipfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import IO, Any, TypeAlias

import numpy as np

from jointfit.errors import FormatError
from jointfit.types import Array

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def write_archive(
    file: File, kind: str, version: int, manifest: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write `arrays` and, as UTF-8 bytes under the key `manifest`, the JSON manifest."""
    text = json.dumps({"format": kind, "format_version": version, **manifest}, allow_nan=False)
    members = {"manifest": np.frombuffer(text.encode(), dtype=np.uint8), **arrays}
    # Not np.savez: it stamps members with the time, and renames a path that lacks ".npz".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(
    file: File, kind: str, newest: int, keep: Callable[[str, Array], Any] = lambda _, array: array
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the manifest and arrays, refusing another `kind` or a version past `newest`.

    `keep` gets each array, with its name, as soon as it is read, and gives what stands for it.
    """
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:  # type: ignore[arg-type]
            manifest = json.loads(archive["manifest"].tobytes())
            found, version = manifest["format"], int(manifest["format_version"])
            arrays = {
                name: keep(name, archive[name]) for name in archive.files if name != "manifest"
            }
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FormatError(f"This file is not a whole {kind}: {error}") from error
    if found != kind:
        raise FormatError(f"This file holds a {found}, not a {kind}.")
    if version > newest:
        raise FormatError(
            f"This {kind} has format version {version}, and this release reads up to {newest}. "
            "Upgrade jointfit to open it.",
            code="newer_format",
        )
    return manifest, arrays


def prefixed(group: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Arrays of one of several like parts, under names that `grouped` sorts out again."""
    return {f"{group}.{name}": array for name, array in arrays.items()}


def grouped(arrays: Mapping[str, Array]) -> defaultdict[str, dict[str, Array]]:
    groups = defaultdict[str, dict[str, Array]](dict)
    for key, array in arrays.items():
        group, _, name = key.partition(".")
        groups[group][name] = array
    return groups
