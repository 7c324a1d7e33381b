"""Matrix Market.

SciPy's reader takes 1,5 for 1, and can crash the process on a last line that has no end. So it is
given a copy whose lines have been checked.
"""

import re
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import scipy.io

from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.formats.variables import checked_matrix
from jointfit.io.options import Source
from jointfit.io.table import Table
from jointfit.wording import quoted

_VALUE = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:nan|inf|infinity))"
_SIZES = re.compile(r"\s*(\d+)\s+(\d+)(?:\s+(\d+))?\s*", re.ASCII)
_CHUNK = 2**23


def read_matrix_market(source: Source, context: Context) -> list[Table]:
    copy = context.scratch_file()
    with source.path.open(encoding="utf-8") as file, copy.open("w", encoding="utf-8") as out:
        filled = ((i, line) for i, line in enumerate(file, 1) if line.strip())
        banner = next(filled)[1].split()
        at, line = next(
            (entry for entry in filled if not entry[1].lstrip().startswith("%")), (1, "")
        )
        if (sizes := _SIZES.fullmatch(line)) is None:
            raise InputError(f"{source.name}, line {at}: the matrix's size is missing.")
        rows, columns = int(sizes[1]), int(sizes[2])
        context.check("max_features", columns, source.name)
        # The reader sets aside memory for what the header claims. A value takes two bytes or more.
        if int(sizes[3] or rows * columns // 2) > source.path.stat().st_size:
            raise InputError(f"{source.name} is cut off: it has fewer values than it says.")
        kind = " ".join(banner[1:]).lower().replace("integer", "real")
        out.write(f"%%MatrixMarket {kind}\n" + "%\n" * (at - 2) + f"{line.strip()}\n")
        fields = [r"\d+", r"\d+"] * ("array" not in kind) + [_VALUE] * ("pattern" not in kind)
        _copy_entries(file, out, r"[ \t]+".join(fields), source.name, at + 1)
    X = checked_matrix(scipy.io.mmread(copy, spmatrix=False), source.name, context)
    return [Table(file=source.name, n_rows=X.shape[0], matrix=X)]


def _copy_entries(file: IO[str], out: IO[str], form: str, name: str, at: int) -> None:
    while lines := file.readlines(_CHUNK):
        valid = pc.match_substring_regex(pa.array(lines), rf"^[ \t]*({form})?[ \t]*\n?$")
        if (k := pc.index(valid, False).as_py()) >= 0:
            raise InputError(
                f"{name}, line {at + k}: {quoted(lines[k].strip())} is not an entry of numbers."
            )
        out.writelines(lines)
        at += len(lines)
    out.write("\n")
