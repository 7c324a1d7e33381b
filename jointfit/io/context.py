"""What one upload's readers share."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from jointfit.data.frame import name_key
from jointfit.data.tasks import UNSEEN
from jointfit.errors import LimitError
from jointfit.io.options import Limits, ReadOptions
from jointfit.schema.missing_codes import MissingCodes

if TYPE_CHECKING:
    from jointfit.schema.schema import Schema

DEFAULT_LABELS = ("y", "label", "target")
ROW_ROLES = ("time", "group", "fold", "weight", "exposure")
KIND_OPTIONS = {
    "text_columns": "text",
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
#: Offered any more than cp1252, chardet often puts a few Western accents in another code page.
_FIRST_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1253", "cp932", "cp949", "gb18030", "big5")


@dataclass
class Context:
    """`trained` is set for rows to predict. `scratch` is a folder, `packed` the upload's size.

    With `keep_header`, a table starts at its first full row, and the caller looks for a header.
    """

    options: ReadOptions
    limits: Limits
    trained: "Schema | None" = None
    scratch: str | None = None
    keep_columns: Sequence[str] = ()
    packed: int = 0
    unpacked: int = 0
    keep_header: bool = False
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
        return {name_key(name) for name in (*names, *self.keep_columns, "task", *DEFAULT_LABELS)}

    @cached_property
    def trained_kinds(self) -> dict[str, str]:
        """The kind of each of the model's feature columns, by its name's key."""
        if self.trained is None:
            return {}
        tasks = [UNSEEN] if self.trained.shared else range(len(self.trained.spaces))
        columns = (self.trained.columns(task) or {} for task in tasks)
        return {name_key(name): kind for own in columns for name, kind in own.items()}

    @cached_property
    def expected_keys(self) -> set[str]:
        """The names by which a header is recognised."""
        return self.role_keys | self.trained_kinds.keys()

    @property
    def missing(self) -> MissingCodes | None:
        if self.trained is not None:
            return self.trained.missing
        return MissingCodes(codes) if (codes := self.options.missing_values) else None

    @property
    def first_release(self) -> bool:
        """Whether the rows are for a model of the first release, whose files read as they did."""
        return self.trained is not None and "version" not in self.trained.reading

    @property
    def code_pages(self) -> tuple[str, ...]:
        """What text may be in, other than Unicode."""
        return _FIRST_CODE_PAGES if self.first_release else ("cp1252",)

    def has_task(self, name: str) -> bool:
        return self.trained is not None and name in self.trained.numbers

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
