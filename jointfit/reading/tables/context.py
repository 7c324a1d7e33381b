"""What one upload's readers share."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from jointfit.data.frame import name_key
from jointfit.errors import LimitError
from jointfit.reading.options import Limits, ReadOptions
from jointfit.reading.trained import Trained

DEFAULT_LABELS = ("y", "label", "target")
SPLITS = ("time", "group", "fold")
#: The options that name columns, and what each makes of them.
COLUMN_OPTIONS = {
    "ignore_columns": "ignored",
    "task_column": "task",
    "label_columns": "label",
    "time_column": "time",
    "group_column": "group",
    "fold_column": "fold",
    "text_columns": "text",
    "categorical_columns": "category",
    "numeric_columns": "number",
}
POSITIONS = re.compile(r"(-?[1-9]\d{0,8})(?: ?[-–:] ?([1-9]\d{0,8}))?", re.ASCII)

_ALWAYS_ALLOWED = 64 * 2**20
_MAX_WARNINGS = 50


@dataclass
class Context:
    """`trained` is set when the rows are for prediction. `packed` is the upload's size."""

    options: ReadOptions
    limits: Limits
    trained: Trained | None = None
    packed: int = 0
    unpacked: int = 0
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
        return {name_key(name) for name in (*names, "task", *DEFAULT_LABELS)}

    @cached_property
    def trained_kinds(self) -> dict[str, str]:
        """The kind of each of the model's feature columns, by its name's key."""
        if self.trained is None:
            return {}
        tasks = [None] if self.trained.feature_space == "shared" else self.trained.task_names
        columns = (self.trained.columns(task) or {} for task in tasks)
        return {name_key(name): kind for own in columns for name, kind in own.items()}

    @cached_property
    def expected_keys(self) -> set[str]:
        """The names by which a header is recognised."""
        return self.role_keys | self.trained_kinds.keys()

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

    def check_size(self, size: int, file: str) -> None:
        if size > (limit := self.limits.max_file_bytes):
            raise LimitError(f"{file} holds more than {limit:,} bytes (the limit max_file_bytes).")

    def check_width(self, width: int, where: str) -> None:
        if width > (limit := self.limits.max_features):
            raise LimitError(
                f"{where} calls for {width:,} features, more than {limit:,} "
                "(the limit max_features)."
            )

    def check_tasks(self, count: int) -> None:
        if count > (limit := self.limits.max_tasks):
            raise LimitError(
                f"There are {count:,} tasks, more than {limit:,} (the limit max_tasks)."
            )
