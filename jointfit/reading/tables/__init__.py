"""From tables, whatever their format, to a data set: roles, types, labels and frames."""

from jointfit.reading.tables.context import Context
from jointfit.reading.tables.raw_column import Column
from jointfit.reading.tables.table import Table

__all__ = ["Column", "Context", "Table"]
