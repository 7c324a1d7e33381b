"""The forms of a Matrix, for the OpenAPI document. The library reads and checks them."""

from typing import Literal

from pydantic import Field, NonNegativeInt
from typing_extensions import TypeAliasType

from jointfit.types import Label
from jointfit.validation import Checked


class _Sparse(Checked):
    shape: list[NonNegativeInt] = Field(min_length=2, max_length=2, description="Rows, columns.")
    data: list[float]


class CsrMatrix(_Sparse):
    """Compressed sparse rows, as in SciPy. Indices count from 0."""

    format: Literal["csr"]
    indptr: list[NonNegativeInt]
    indices: list[NonNegativeInt]


class CooMatrix(_Sparse):
    """Coordinates and values, as in SciPy. Indices count from 0."""

    format: Literal["coo"]
    row: list[NonNegativeInt]
    col: list[NonNegativeInt]


Matrix = TypeAliasType(
    "Matrix", list[list[float]] | list[dict[str, Label | None]] | CsrMatrix | CooMatrix
)
