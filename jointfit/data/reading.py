"""What a data set remembers of how its files were read, so that a model reads new ones alike.

Data sets and models store these as JSON, so a key may never change its meaning.
"""

from typing import Any, Literal, TypeAlias, TypedDict

from jointfit.types import Problem

#: For each task, or under "" for all, the time zones that fit its dates: names, or UTC offsets.
Zones: TypeAlias = dict[str, list[str | float]]


class ColumnFormat(TypedDict, total=False):
    """How one column's cells are written.

    Attributes:
        decimal: the decimal mark.
        unit: the currency, measure or % sign that its numbers carry.
        range: "wide" where a percentage went beyond 100, so that a bare 20 may mean 2,000%.
        date_order: "dmy" or "mdy".
        last_year: the last of the hundred years that two digits stand for.
        period: what the 04 in 2024-04 counts: "month", "week", "quarter", "half" or "year".
        notation: how a time is written as a number; see `date_numbers`.
        zones: the clocks that its dates keep, if they have zones.
        missing: numbers that stand for a missing value in this column. Dates are in seconds.
    """

    decimal: str
    unit: str
    range: Literal["wide"]
    date_order: str
    last_year: int
    period: str
    notation: str
    zones: Zones
    missing: list[float]


class Reading(TypedDict, total=False):
    """How a data set's files were read.

    Attributes:
        options: the upload's options that gave columns their roles, or that changed labels and
            missing values. Roles that were found without an option are here too.
        default_format: the `decimal` and `date_order` that the upload stated for all columns.
        encoding, separator: the stated encoding, and the separator of its CSV files.
        code_pages: the encodings to guess among where text is not Unicode, if not the usual ones.
        arff_patterns: false if the date patterns that an ARFF file declares are ignored.
        width, features: for files without a header, how many columns they had, and the positions
            of the features among them, counted from 1.
        unnamed_tasks: no column or option named the tasks, so they are named after their files.
        task_keys: where several columns name the tasks, the values of each task that has a slash
            in one of them. Any other task's are its name, split at the slashes.
        label_tasks: each of several label columns is a task.
        targets: those columns, each with its problem where that is settled.
        label_codes: labels that were found to be codes for a missing value.
        final_labels: the labels may have been changed by options that were not recorded.
        time_kind: set if rows have a time.
        time_detected: no option named the time column.
        time_parts: by their units, the further columns that the time takes, such as the month.
        periods: the fields of `Periods`, where the times count days, weeks or months.
        last_year: that of every column's format, if it is fixed.
        skips_bad_times: in a row to predict, a time that cannot be read counts as absent.
        exposure: rows have an exposure.
    """

    options: dict[str, Any]
    default_format: ColumnFormat
    encoding: str | None
    separator: str | None
    code_pages: list[str]
    arff_patterns: bool
    width: int
    features: list[int]
    unnamed_tasks: bool
    task_keys: dict[str, list[str]]
    label_tasks: bool
    targets: dict[str, Problem | None]
    label_codes: list[float]
    final_labels: bool
    time_kind: Literal["date", "number"]
    time_detected: bool
    time_parts: dict[str, str]
    periods: list[Any]
    last_year: int
    skips_bad_times: bool
    exposure: bool
