"""Finding an upload's files by the names that a table's cells give them."""

import posixpath
import unicodedata
from collections.abc import Sequence

from jointfit.io.options import Source


class FileIndex:
    """Finds a file by any ending of its path, with or without its extension, in any letter case."""

    def __init__(self, files: Sequence[Source]) -> None:
        self._whole: dict[str, list[Source]] = {}
        self._endings: dict[str, list[Source]] = {}
        for file in files:
            self._whole.setdefault(_key(file.name), []).append(file)
            for ending in _endings(_key(file.name)):
                for key in {ending, posixpath.splitext(ending)[0]}:
                    self._endings.setdefault(key, []).append(file)

    def find(self, name: str, table: str) -> list[Source]:
        """The files that a cell of the file `table` may mean: first, one beside the table."""
        beside = _key(posixpath.join(posixpath.dirname(table), name))
        # A path may also start above the upload, as one from the user's own disk does.
        whole = (self._whole.get(key) for key in (beside, *_endings(_key(name))))
        found = next(filter(None, whole), None) or self._endings.get(_key(name), [])
        return [file for file in found if file.name == name] or found


def _key(name: str) -> str:
    path = unicodedata.normalize("NFC", name.strip()).replace("\\", "/")
    return posixpath.normpath(path).casefold()


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
