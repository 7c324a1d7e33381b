"""Warnings about a data set that code can act on, without reading their sentences."""

from collections.abc import Iterable
from typing import Literal, Self, TypeAlias

FindingKind: TypeAlias = Literal["missing_code", "one_task", "detected_time", "unrelated_tasks"]


class Finding(str):
    """A warning's sentence, with its `kind`, its `column`, and the option that is its `remedy`."""

    __slots__ = ("column", "kind", "remedy")
    kind: FindingKind
    column: str
    remedy: str

    def __new__(cls, message: str, kind: FindingKind, column: str, remedy: str) -> Self:
        finding = super().__new__(cls, message)
        finding.kind, finding.column, finding.remedy = kind, column, remedy
        return finding

    def __getnewargs__(self) -> tuple[str, ...]:  # type: ignore[override]
        return str(self), self.kind, self.column, self.remedy


def of_kind(warnings: Iterable[str], *kinds: FindingKind) -> list[str]:
    return [text for text in warnings if isinstance(text, Finding) and text.kind in kinds]


def for_a_model(warnings: Iterable[str]) -> list[str]:
    """A data set's warnings that still hold once a model has given its columns their roles."""
    settled = of_kind(warnings := list(warnings), "one_task", "detected_time", "unrelated_tasks")
    return [text for text in warnings if text not in settled]
