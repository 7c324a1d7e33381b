"""What the readers of one upload share: its options and limits, and the warnings so far."""

import re
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from jointfit.data.frame import Kind, name_key
from jointfit.data.reading import ColumnFormat, Reading
from jointfit.errors import LimitError
from jointfit.io.missing_values import MissingValues
from jointfit.io.options import Limits, ReadOptions

DEFAULT_LABELS = ("y", "label", "target")
ROW_ROLES = ("time", "group", "fold", "weight", "exposure")
KIND_OPTIONS: dict[str, Kind] = {
    "text_columns": "text",
    "image_columns": "image",
    "categorical_columns": "category",
    "numeric_columns": "number",
}
#: The options that name columns, and what each makes of them.
COLUMN_OPTIONS = {
    "ignore_columns": "ignored",
    "task_column": "task",
    "label_columns": "label",
    "time_column": "time",
    "group_column": "group",
    "fold_column": "fold",
    "weight_column": "weight",
    "exposure_column": "exposure",
    **KIND_OPTIONS,
}
POSITIONS = re.compile(r"(-?[1-9]\d{0,8})(?: ?[-–:] ?([1-9]\d{0,8}))?", re.ASCII)

_ALWAYS_ALLOWED = 64 * 2**20
_MAX_WARNINGS = 50
_EXCESS = {
    "max_file_bytes": "holds more than {:,} bytes",
    "max_zip_files": "holds more than {:,} files",
    "max_json_depth": "is nested more than {:,} deep",
    "max_tasks": "has more than {:,} tasks",
    "max_features": "calls for more than {:,} features",
}


@dataclass(frozen=True)
class Expected:
    """What earlier files were like, for reading more of their sort. Empty for a first upload.

    Attributes:
        kinds, formats: of the feature columns, by each name's `name_key`.
        tasks: the names of the known tasks.
        n_features: of the first task.
        shared: whether all tasks have the same features.
        named: whether the features have names.
    """

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict)
    tasks: Collection[str] = ()
    n_features: int | None = None
    shared: bool = False
    named: bool = False
    reading: Reading = field(default_factory=Reading)

    @property
    def time_parts(self) -> dict[str, str]:
        return self.reading.get("time_parts", {})

    @cached_property
    def vector_widths(self) -> dict[str, int]:
        """Of the columns that were spread over `name[0]`, `name[1]` and so on."""
        widths = Counter(key.rpartition("[")[0] for key in self.kinds if key.endswith("]"))
        return {k: n for k, n in widths.items() if f"{k}[0]" in self.kinds and k not in self.kinds}

    def format_of(self, column: str) -> ColumnFormat:
        """A copy, to which reading the column may add."""
        return self.reading.get("default_format", {}) | self.formats.get(name_key(column), {})


@dataclass
class Context:
    """The state of one upload or request while it is read.

    Attributes:
        predicting: the rows are to be predicted, so they need no labels, and each must be answered.
        inherited: the options that nobody stated for these files, as they are those of earlier
            ones. They may name columns and tasks that are not there.
        scratch: a folder for temporary files.
        packed, unpacked: the upload's size in bytes, and how many have been unpacked so far.
        keep_header: a table starts at its first full row, and the caller looks for a header.
        ragged_lines: if set, a CSV row of the wrong length is padded or cut instead of refused,
            and what is wrong with it is noted here, by file and line.
    """

    options: ReadOptions
    limits: Limits
    expected: Expected = Expected()
    predicting: bool = False
    inherited: Collection[str] = ()
    scratch: str | None = None
    keep_columns: Sequence[str] = ()
    packed: int = 0
    unpacked: int = 0
    keep_header: bool = False
    ragged_lines: dict[str, dict[int, str]] | None = None
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        if len(self.warnings) < _MAX_WARNINGS and message not in self.warnings:
            self.warnings.append(message)

    def named(self, option: str) -> list[str]:
        value = getattr(self.options, option)
        return [value] if isinstance(value, str) else value or []

    @property
    def role_keys(self) -> set[str]:
        """The names that the user gave for columns, and the default ones."""
        names = [name for option in COLUMN_OPTIONS for name in self.named(option)]
        names += self.expected.time_parts.values()
        return {name_key(name) for name in (*names, *self.keep_columns, "task", *DEFAULT_LABELS)}

    @property
    def task_keys(self) -> list[str]:
        return [name_key(name) for name in self.named("task_column") or ["task"]]

    @cached_property
    def expected_keys(self) -> set[str]:
        """The names by which a header is recognised."""
        return self.role_keys | self.expected.kinds.keys() | self.expected.vector_widths.keys()

    @cached_property
    def missing(self) -> MissingValues | None:
        return MissingValues(codes) if (codes := self.options.missing_values) else None

    def states(self, option: str) -> bool:
        """Whether the option was given for these very files."""
        return bool(getattr(self.options, option)) and option not in self.inherited

    def for_label(self, column: str) -> Self:
        """With the one `problem` that holds for this label column."""
        if not isinstance(problems := self.options.problem, dict):
            return self
        problem = {name_key(name): kind for name, kind in problems.items()}.get(name_key(column))
        return replace(self, options=self.options.model_copy(update={"problem": problem}))

    def scratch_file(self) -> Path:
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
            return Path(file.name)

    def unpack(self, size: int, file: str) -> None:
        """Count bytes that are about to be unpacked, before any work is done on them."""
        self.unpacked += size
        self.check_ratio(self.unpacked, self.packed, file)

    def check_ratio(self, unpacked: int, packed: int, file: str) -> None:
        ratio = self.limits.max_unpack_ratio
        if unpacked > _ALWAYS_ALLOWED + ratio * packed:
            raise LimitError(
                f"{file} unpacks to more than {ratio} times its size "
                "(the limit max_unpack_ratio). Send it uncompressed, or as a sparse matrix."
            )

    def check(self, limit: str, count: int, subject: str) -> None:
        if count > (most := getattr(self.limits, limit)):
            raise LimitError(f"{subject} {_EXCESS[limit].format(most)} (the limit {limit}).")


def positions(name: str, width: int) -> list[int]:
    """The columns meant by such as 3, -1 or 22-28, which count from 1."""
    if (found := POSITIONS.fullmatch(name.strip())) is None:
        return []
    first = int(found[1]) + (width + 1) * (found[1][0] == "-")
    last = int(found[2] or first)
    return list(range(first - 1, last)) if 1 <= first <= last <= width else []
