"""A model's second stage: from rows in its columns to the numbers that a method takes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import repeat
from typing import Any, Self

import numpy as np
from scipy import sparse

from jointfit.archive import grouped, prefixed
from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame
from jointfit.data.tasks import Tasks
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.errors import InputError
from jointfit.features.alignment import holds_view
from jointfit.features.columns import ColumnEncoder, Text
from jointfit.features.feature_set import FeatureSet, holds_counts
from jointfit.features.scaling import is_dense
from jointfit.features.text import Characters, Embedding, alternatives, columns_of
from jointfit.schema.aligned import AlignedRows, in_order
from jointfit.schema.feature_columns import FeatureColumns, with_indices
from jointfit.schema.schema import Schema
from jointfit.stage import Stage
from jointfit.types import (
    CHARACTERS,
    NO_TEXT,
    TEXT_FORMS,
    WORDS,
    Array,
    Floats,
    Ints,
    Matrix,
    Preprocess,
)
from jointfit.wording import quoted


@dataclass(frozen=True)
class Encoding:
    """The form in which a method wants its features.

    Attributes:
        nonnegative: `preprocess: auto` gives no negative feature on the training rows.
        raw: for trees. Numbers keep their units and gaps, and a category is a column of codes.
        text: the form of the text columns: one of `TEXT_FORMS`, or the name of a text encoder.
        text_weight: multiplies their features.
        logarithms: skewed columns are given as their logarithms.
        image: the name of the image encoder, or `NO_TEXT` to leave images out.
    """

    nonnegative: bool = False
    raw: bool = False
    text: str = WORDS
    text_weight: float = 1.0
    logarithms: bool = False
    image: str = NO_TEXT

    @property
    def embeds(self) -> bool:
        return self.text not in TEXT_FORMS or self.image != NO_TEXT


@dataclass(frozen=True, eq=False)
class Encoder(Stage):
    """`spaces` holds the features of each of a `Schema`'s feature spaces.

    Attributes:
        shared: whether a feature means the same in every task.
        embedding_only: the tasks have columns of their own, but the features are shared, as they
            are the embeddings of each task's texts and nothing else.
    """

    kind = "encoder"
    spaces: tuple[FeatureSet, ...]
    shared: bool
    preprocess: Preprocess = "none"
    encoding: Encoding = Encoding()
    embedding_only: bool = False

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        schema: Schema,
        preprocess: Preprocess,
        encoding: Encoding,
        embedders: Sequence[TextEncoder] = (),
    ) -> Self:
        """No label is used. `embedders` holds the encoders that `encoding` names."""
        frames, empty = dataset.frames, cls((), schema.shared, preprocess, encoding)
        if schema.layouts and preprocess == "auto":
            frames = (_absent_as_missing(dataset, schema.spaces[0]),)
        embedders = [
            embedder
            for embedder in embedders
            if embedder.info.name in (encoding.text, encoding.image)
        ]
        if schema.shared:
            (frame,), (inputs,), views = frames, schema.spaces, list(schema.views.values())
            features = empty._fit(frame, inputs, embedders, dataset.layouts, views)
            if preprocess == "auto" and not encoding.raw and _aligns(dataset, frame, schema):
                features = features.aligned(frame, inputs, views, encoding.nonnegative)
            return replace(empty, spaces=(features,))
        if embedders and not any(columns_of("image", frame) for frame in frames):
            texts = [(frame, columns_of("text", frame)) for frame in frames]
            embedding = Embedding.fit(embedders[0], texts, encoding.nonnegative)
            spaces = tuple(_embedded_alone(embedding, frame) for frame in frames)
            return replace(empty, spaces=spaces, shared=True, embedding_only=True)
        return replace(
            empty, spaces=tuple(map(empty._fit, frames, schema.spaces, repeat(embedders)))
        )

    @property
    def embedders(self) -> list[TextEncoder]:
        parts = (part for features in self.spaces for part in features.embeddings)
        return list({part.encoder.info.name: part.encoder for part in parts}.values())

    def views(self, schema: Schema) -> dict[str, Ints]:
        """The features of each of the schema's views, if it has several."""
        if len(schema.views) < 2:
            return {}
        sources = self.spaces[0].sources(schema.spaces[0])
        held = {name: np.isin(sources, view) for name, view in schema.views.items()}
        return {name: np.flatnonzero(mask) for name, mask in held.items() if mask.any()}

    @classmethod
    def identity(cls, n_tasks: int, shared: bool) -> Self:
        """For numbers that are taken as given."""
        return cls((FeatureSet(),) * (1 if shared else n_tasks), shared)

    def encode(self, rows: AlignedRows, warnings: list[str]) -> Matrix:
        features, frame = self.spaces[rows.space], rows.frame
        if rows.named is not None:
            if features.imputes(rows.inputs):  # Or else the absent values are zero already.
                frame = _masked(frame, rows.named.toarray(), True)
        elif rows.layout is not None:
            held = _held([rows.layout], rows.inputs)
            frame = _masked(frame, held, features.imputes(rows.inputs))
        return features.apply(frame, rows.inputs, warnings)

    def tasks_of(
        self,
        dataset: Dataset,
        matched: Sequence[AlignedRows],
        y: Floats,
        n_classes: int,
        warnings: list[str],
    ) -> Tasks:
        """`matched` are the data set's rows, and `y` its labels as numbers or class numbers."""
        blocks, features = tuple(self.encode(rows, warnings) for rows in matched), self.spaces[0]
        if self.encoding.nonnegative and self.preprocess == "auto":
            # An added task may go below the least values of training.
            blocks = tuple(X.maximum(0) if sparse.issparse(X) else X.clip(0) for X in blocks)
        levels = [rows.levels for rows in matched if rows.levels is not None]
        return Tasks(
            dataset.task_names,
            dataset.offsets,
            (in_order(matched, blocks),) if self.shared else blocks,
            self.shared,
            y,
            n_classes,
            weights=dataset.weight,
            base_score=None if dataset.exposure is None else np.log(dataset.exposure),
            categorical=features.categorical(matched[0].inputs) if self.shared else (),
            origin=features.origin(blocks[0].shape[1]) if self.shared else None,
            time=dataset.local_time,
            levels=in_order(matched, levels)[dataset.offsets[:-1]] if levels else None,
        )

    def extended(self, new: Sequence[AlignedRows]) -> Self:
        """With features for these rows' tasks, where each task has its own."""
        if self.embedding_only:
            added = [_embedded_alone(self.spaces[0].embeddings[0], rows.frame) for rows in new]
        else:
            own = () if self.shared else new
            added = [self._fit(rows.frame, rows.inputs, self.embedders) for rows in own]
        return replace(self, spaces=(*self.spaces, *added)) if added else self

    def take_tasks(self, order: Ints) -> Self:
        if self.shared and not self.embedding_only:
            return self
        return replace(self, spaces=tuple(self.spaces[t] for t in order))

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        spaces, arrays = [], dict[str, Array]()
        for k, features in enumerate(self.spaces):
            settings, tables = features.dump()
            spaces.append(settings)
            arrays |= prefixed(f"encoder_{k}", tables)
        settings = {"shared": self.shared, "preprocess": self.preprocess, "spaces": spaces}
        return settings | {
            "encoding": asdict(self.encoding),
            "embedding_only": self.embedding_only,
        }, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        groups, encoding = grouped(arrays), Encoding(**settings["encoding"])
        spaces = tuple(
            FeatureSet.restore(space, groups[f"encoder_{k}"])
            for k, space in enumerate(settings["spaces"])
        )
        shared, embedding_only = settings["shared"], settings["embedding_only"]
        return cls(spaces, shared, settings["preprocess"], encoding, embedding_only)

    def _fit(
        self,
        frame: Frame,
        inputs: FeatureColumns,
        embedders: Sequence[TextEncoder],
        layouts: Sequence[Ints] = (),
        views: Sequence[Ints] = (),
    ) -> FeatureSet:
        encoding = self.encoding
        if self.preprocess == "auto" and frame.width:
            held = _held(layouts or [np.arange(inputs.width)], inputs)[:, inputs.n_numbers :]
            texts: list[ColumnEncoder] = [
                Embedding.fit(embedder, [(frame, columns)], encoding.nonnegative)
                for embedder in sorted(embedders, key=lambda embedder: embedder.info.modality)
                for columns in alternatives(columns_of(embedder.info.modality, frame), held)
            ]
            if terms := {WORDS: Text, CHARACTERS: Characters}.get(encoding.text):
                texts += [terms.fit(frame.strings[k], k) for k in columns_of("text", frame)]
            if encoding.raw:
                return FeatureSet.fit_raw(frame, inputs, texts)
            features = FeatureSet.fit(
                frame,
                inputs,
                texts,
                nonnegative=encoding.nonnegative,
                unit_rows=not self.shared,
                logarithms=encoding.logarithms,
                views=views,
            )
            return replace(features, text_weight=encoding.text_weight)
        if frame.strings:
            name = quoted(frame.strings[0].name)
            raise InputError(
                f"`preprocess: none` takes numbers alone, and column {name} is not that."
            )
        return FeatureSet()


def _embedded_alone(embedding: Embedding, frame: Frame) -> FeatureSet:
    """The frame's texts in the space of `embedding`, without its other columns."""
    own = replace(embedding, columns=columns_of("text", frame))
    return FeatureSet((own,), np.empty(0), np.empty(0))


def _aligns(dataset: Dataset, frame: Frame, schema: Schema) -> bool:
    """Beside a table an empty text tells something, so it stays empty unless a task has none."""
    if len(views := schema.views.values()) < 2:
        return False
    if schema.options.views or columns_of("image", frame):
        return True
    return not all(np.bincount(dataset.row_task, holds_view(frame, view)).all() for view in views)


def _held(layouts: Sequence[Ints], inputs: FeatureColumns) -> Array:
    """(layouts, columns) which columns each layout holds."""
    held = np.zeros((len(layouts), inputs.width), dtype=bool)
    for row, layout in zip(held, layouts, strict=True):
        row[layout[layout >= 0]] = True
    return held


def _absent_as_missing(dataset: Dataset, inputs: FeatureColumns) -> Frame:
    """In a table, the columns that a task lacks are missing in its rows, and not zero."""
    frame = dataset.frames[0]
    assert dataset.task_layout is not None
    if holds_counts(frame, inputs) or not is_dense(frame.numbers):
        return frame
    held = _held(dataset.layouts, inputs)
    return _masked(frame, held[dataset.task_layout[dataset.row_task]], True)


def _masked(frame: Frame, held: Array, impute: bool) -> Frame:
    """Only what `held` (1 or n × columns) marks; the other numbers become missing, or zero."""
    X, d = frame.numbers, frame.numbers.shape[1]
    if sparse.issparse(X) and not impute:
        X = with_indices(X, np.where(held[0, X.indices], X.indices, -1), d)
    else:
        X = np.where(held[:, :d], X.toarray() if sparse.issparse(X) else X, np.nan if impute else 0)
    strings = tuple(
        replace(column, codes=np.where(held[:, d + k], column.codes, -1))
        for k, column in enumerate(frame.strings)
    )
    return replace(frame, numbers=X, strings=strings)
