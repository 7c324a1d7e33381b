"""Anderson acceleration of a fixed-point iteration x ← x + f(x)."""

import math

import numpy as np
from scipy.linalg.lapack import dposv

from jointfit.types import Floats

#: Added to the unit diagonal of the residuals' products, which have only single precision.
_RIDGE = 1e-5


class Anderson:
    """Mixes the last `depth` iterates so that their residuals f cancel as far as they can."""

    def __init__(self, size: int, depth: int) -> None:
        # Differences of iterates, scaled by that of their residuals, need few digits.
        self._residuals = np.empty((depth, size), dtype=np.float32)
        self._images = np.empty((depth, size), dtype=np.float32)
        self._gram = np.empty((depth, depth))
        self._overlap = np.empty(depth)
        self.reset()

    def reset(self) -> None:
        self._count = 0
        self._last: tuple[Floats, Floats] | None = None

    def next(self, image: Floats, residual: Floats) -> Floats:
        """The next x, given f(x) and the `image` x + f(x).

        The caller may not change `image` afterwards, and gives up `residual` for good.
        """
        last, self._last = self._last, (image, residual)
        if last is None:
            return image
        change = np.subtract(residual, last[1], out=last[1])
        length = math.sqrt(change.dot(change))
        if not length > 0:
            return image
        row = self._count % len(self._gram)
        self._count += 1
        used = min(self._count, len(self._gram))
        np.multiply(change, 1 / length, out=self._residuals[row], casting="same_kind")
        overlap = change.dot(residual) / length
        np.subtract(image, last[0], out=change)
        np.multiply(change, 1 / length, out=self._images[row], casting="same_kind")
        products = self._residuals[:used].dot(self._residuals[row])
        self._gram[row, :used] = self._gram[:used, row] = products
        self._gram[row, row] += _RIDGE
        self._overlap[row] = 0
        self._overlap[:used] += length * products.astype(np.float64)
        self._overlap[row] = overlap
        _, mix, failed = dposv(self._gram[:used, :used], self._overlap[:used] / length)
        if failed:
            self.reset()
            return image
        np.multiply(
            mix.astype(np.float32).dot(self._images[:used]), -np.float64(length), out=change
        )
        change += image
        return change
