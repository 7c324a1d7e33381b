"""Text columns as character n-grams, and texts or images as a pretrained encoder's embeddings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jointfit.api_types import TextEncoderInfo
from jointfit.data.frame import Frame, Strings
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.features.columns import ColumnEncoder, Text
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.types import Array, Bools, Floats, Ints, Matrix

#: Character n-grams are taken from the start of a text, up to here.
MOST_CHARACTERS = 1000
_LENGTHS = (2, 3, 4)


@dataclass(frozen=True, eq=False)
class Characters(Text):
    """Runs of 2 to 4 characters within words, which misspellings and kindred languages share."""

    kind = "characters"
    # Even the n-gram of a single text is likely to come again.
    fewest_texts, most_terms = 1, 2**15

    @property
    def row_cells(self) -> int:
        return len(_LENGTHS) * MOST_CHARACTERS

    @staticmethod
    def terms_of(text: str) -> list[str]:
        words = [f" {word} " for word in text[:MOST_CHARACTERS].casefold().split()]
        return [
            word[k : k + n] for word in words for n in _LENGTHS for k in range(len(word) - n + 1)
        ]

    def names(self, inputs: FeatureColumns) -> list[str]:
        name = inputs.name(inputs.n_numbers + self.column)
        return [f'{name}: "{term}"' for term in self.terms]


@dataclass(eq=False)
class Embedding(ColumnEncoder):
    """The mean embedding of a row's cells in `columns`, as (x − shift) × scale; zero without any.

    In training the rows have a mean squared length of 1, as rows of words do.
    """

    kind = "embedding"
    scaled = False
    encoder: TextEncoder
    columns: list[int]
    shift: Floats
    scale: float

    @classmethod
    def fit(
        cls, encoder: TextEncoder, texts: Sequence[tuple[Frame, list[int]]], nonnegative: bool
    ) -> Self:
        """One space for the given columns of all the frames. Its `columns` are the first's."""
        parts = (_mean_vectors(encoder, frame, columns) for frame, columns in texts)
        X = np.concatenate([vectors[held] for vectors, held in parts])
        X = X if len(X) else np.zeros((1, X.shape[1]))
        shift = X.min(axis=0) if nonnegative else X.mean(axis=0)
        X -= shift
        spread = float(np.sqrt(np.vdot(X, X) / len(X)))
        return cls(encoder, texts[0][1], shift, 1 / spread if spread > 1e-6 else 1.0)

    @property
    def row_cells(self) -> int:
        return len(self.shift) * max(len(self.columns), 1)

    def names(self, inputs: FeatureColumns) -> list[str]:
        name = ", ".join(inputs.name(inputs.n_numbers + k) for k in self.columns)
        return [f"{name} (embedding {k + 1})" for k in range(len(self.shift))]

    def sources(self, inputs: FeatureColumns) -> Ints:
        """The first column stands for all; see `shares`."""
        return np.full(len(self.shift), inputs.n_numbers + self.columns[0] if self.columns else 0)

    def shares(self, frame: Frame) -> Floats:
        """(n, columns) each column's part in a row's mean; the first's is 1 if all are empty."""
        held = np.column_stack([frame.strings[k].codes >= 0 for k in self.columns])
        held[:, 0] |= ~held.any(axis=1)
        return held / held.sum(axis=1, keepdims=True)

    def apply(self, frame: Frame, warnings: list[str]) -> Matrix:
        X, held = _mean_vectors(self.encoder, frame, self.columns)
        X -= self.shift
        X *= self.scale * held[:, None]
        return X

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = super().dump()
        return settings | {"encoder": self.encoder.info.model_dump()}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        encoder = TextEncoder(TextEncoderInfo(**settings["encoder"]))
        return super().restore({**settings, "encoder": encoder}, arrays)


def columns_of(kind: str, frame: Frame) -> list[int]:
    """The places of the text columns, or of the image columns, among the frame's strings."""
    return [k for k, column in enumerate(frame.strings) if column.kind == kind]


def distinct_cells(kind: str, frames: Sequence[Frame]) -> list[str]:
    """All that the columns of this kind hold, in an order that depends on the frames alone."""
    columns = (frame.strings[k] for frame in frames for k in columns_of(kind, frame))
    return list(dict.fromkeys(text for column in columns for text in _used(column)[0]))


def alternatives(columns: Sequence[int], held: Bools) -> Iterator[list[int]]:
    """`columns` in groups of which no task holds two, such as `text` and `texte`.

    `held` is (layouts, string columns). A group stands for one column under several names.
    """
    while columns:
        group: list[int] = []
        for k in columns:
            if not (held[:, k] & held[:, group].any(axis=1)).any():
                group.append(k)
        columns = [k for k in columns if k not in group]
        yield group


def _used(column: Strings) -> tuple[list[str], Ints]:
    """The texts that the rows hold, and for each row with a text its place among them."""
    used, places = np.unique(column.codes[column.codes >= 0], return_inverse=True)
    return [column.values[k] for k in used], places


def _mean_vectors(encoder: TextEncoder, frame: Frame, columns: list[int]) -> tuple[Floats, Bools]:
    """(n, dimension) each row's mean embedding, and (n,) whether it has any text."""
    X, counts = np.zeros((len(frame), encoder.info.dimension)), np.zeros(len(frame))
    for column in (frame.strings[k] for k in columns):
        (texts, places), held = _used(column), column.codes >= 0
        X[held] += encoder.embed(texts)[places]
        counts += held
    X /= np.maximum(counts, 1)[:, None]
    return X, counts > 0
