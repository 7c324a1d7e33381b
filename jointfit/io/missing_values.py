"""The cells that the option `missing_values` names."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jointfit.io.cells import cell_name, cell_numeral
from jointfit.types import Floats, Label


def at_both_precisions(numbers: Iterable[float]) -> list[float]:
    """Each number, and what a column of float32 makes of it: -999.9 becomes -999.9000244…"""
    numbers = list(numbers)
    narrowed = [float(np.float32(n)) for n in numbers if 1e-30 < abs(n) < 3.40282356e38]
    return sorted({*numbers, *narrowed})


class MissingValues:
    """Numbers match by value, and words in any letter case."""

    def __init__(self, codes: Iterable[Label]) -> None:
        self.words = {cell_name(code).casefold() for code in codes}
        numerals = (cell_numeral(word) for word in self.words if any(map(str.isdigit, word)))
        self.numbers = at_both_precisions(n.value(None) for n in numerals if n and not n.unit)
        #: As labels, 0 and ±1 are too often real.
        self.labels = [number for number in self.numbers if number not in (-1, 0, 1)]

    def __contains__(self, cell: Any) -> bool:
        """A number such as 9.999, which the decimal mark decides, is left to `masked`."""
        if (text := cell_name(cell).casefold()) in self.words:
            return True
        numeral = cell_numeral(text) if self.numbers and text[-1:].isdigit() else None
        if numeral is None or not (numeral.mark or numeral.point == numeral.comma):
            return False
        return numeral.value(None) in self.numbers

    def masked(self, values: Floats) -> Floats:
        return np.where(np.isin(values, self.numbers), np.nan, values)
