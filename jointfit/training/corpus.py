"""A job's texts and images: embedded once for all its steps, and what the user is told of them."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from jointfit.api_types import TrainSpec
from jointfit.archive import read_archive, write_archive
from jointfit.data.dataset import Dataset
from jointfit.data.summary import DatasetSummary
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.features.text import MOST_CHARACTERS, columns_of, distinct_cells
from jointfit.model.blend import Blend
from jointfit.selection.text_forms import TextForms
from jointfit.training.request import encoders_used
from jointfit.types import NO_TEXT, Progress, within
from jointfit.wording import ADD_ENCODER, listed, megabytes, quoted

_EMBEDDINGS = "jointfit embeddings"
#: Past either, embedding takes hours or gigabytes, so an encoder is tried only if it is named.
_MOST_ROWS, _MOST_EMBEDDED_CHARACTERS = 100_000, 20_000_000
#: Past this, character n-grams would take most of a search, and words have enough to go on.
_MOST_NGRAM_CHARACTERS = 400_000
#: Embedding so many characters takes about as long as a small search.
_CHARACTERS_A_SEARCH = 60_000
#: And an image takes about as long as so many characters.
_CHARACTERS_AN_IMAGE = 2000


class Corpus:
    """A data set's texts and images, and the encoders that the checked request `spec` will use."""

    def __init__(
        self,
        dataset: Dataset,
        summary: DatasetSummary,
        spec: TrainSpec,
        encoders: Sequence[TextEncoder],
    ) -> None:
        self._dataset, self._cells = dataset, _cells(dataset)
        stored = {encoder.info.name: encoder for encoder in encoders}
        self._size = sum(min(len(text), MOST_CHARACTERS) for text in self._cells["text"])
        forms = TextForms.of(spec, summary, modalities(encoders))
        self.forms = replace(forms, characters=self._size <= _MOST_NGRAM_CHARACTERS)
        names = encoders_used(spec, self.forms)
        self._skipped = False
        if dataset.n_rows > _MOST_ROWS or self._size > _MOST_EMBEDDED_CHARACTERS:
            fewer = replace(self.forms, encoders=[forms.named] if forms.named else [])
            if forms.shared or spec.method == "auto":
                self.forms, self._skipped = fewer, encoders_used(spec, fewer) != names
                names = encoders_used(spec, fewer)
        # Copies, as each comes to hold this job's vectors.
        self.encoders = {name: deepcopy(stored[name]) for name in names}
        images = (name for name in names if forms.stored[name] == "image")
        self.usual_image = next(images, NO_TEXT)

    @property
    def share(self) -> float:
        """About the part of the job that embedding takes."""
        work = sum(_work(encoder, self._cells) for encoder in self.encoders.values())
        return min(work / (work + _CHARACTERS_A_SEARCH), 0.85)

    def embed(self, progress: Progress) -> None:
        _embed(list(self.encoders.values()), self._cells, progress)

    def dump(self) -> bytes:
        """The embeddings, for the processes that take the job's other steps."""
        if not self.encoders:
            return b""
        encoders = self.encoders.items()
        vectors = {
            f"of {name}": encoder.embed(self._cells[encoder.info.modality])
            for name, encoder in encoders
        }
        write_archive(file := io.BytesIO(), _EMBEDDINGS, 1, {}, vectors)
        return file.getvalue()

    def restore(self, dumped: bytes) -> None:
        vectors = read_archive(io.BytesIO(dumped), _EMBEDDINGS, 1)[1] if dumped else {}
        for name, encoder in self.encoders.items():
            cells = self._cells[encoder.info.modality]
            encoder.known.update(zip(cells, vectors[f"of {name}"], strict=True))

    def warnings(self, blend: Blend) -> Iterator[str]:
        for info in (
            encoder.info for encoder in blend.text_encoders if encoder.info.modality == "text"
        ):
            weight = sum(m.weight for m in blend.members if m.encoder.encoding.text == info.name)
            role = f"carries {weight:.0%} of this model" if weight else "did not help"
            yield (
                f"The text encoder {quoted(info.name)} {role}. It adds {megabytes(info.size)} to "
                "an export and to each process that predicts, and slows predictions. To do without "
                "it, train with `text_encoder: none`."
            )
        yield from lacking_text(blend, self._dataset)
        if self._skipped:
            yield (
                "No text encoder was tried, as there is so much text that embedding it would take "
                "very long. To try one all the same, name it in `text_encoder`."
            )

    def advice(self, blend: Blend) -> str:
        """For the report's summary: what might let the tasks share more."""
        sentences, forms = [], self.forms
        if maps := blend.view_maps:
            sentences.append(
                f"Up to {max(m.n_pairs for m in maps):,} rows that hold two views align them, so "
                "labels in either teach both."
            )
        elif forms.has_images and forms.has_text and forms.shared:
            sentences.append(
                "Texts and images are not aligned. Rows that hold both, labelled or not, let "
                "labels in either teach the other: add a few hundred."
            )
        elif self._shares_no_column and not blend.text_encoders:
            names = "the same name in each" + (
                "" if forms.shared else ", in a shared feature space"
            )
            encoder = " A text encoder would give their texts one space." * (
                forms.has_text and not self.encoders
            )
            sentences.append(
                "The tasks have no column in common, so they can share little. Where columns mean "
                f"the same in several tasks, give them {names}.{encoder}"
            )
        if forms.has_text and not forms.stored_for("text") and forms.asked == "auto":
            sentences.append(f"A pretrained encoder often does better on text: `{ADD_ENCODER}`.")
        return "".join(f" {sentence}" for sentence in sentences)

    @cached_property
    def _shares_no_column(self) -> bool:
        data = self._dataset
        if len(data.task_names) < 2 or data.task_layout is None:
            return len(data.task_names) > 1 and data.feature_space == "per_task"
        if len(set(data.task_layout.tolist())) < len(data.task_names):
            return False
        return bool(np.bincount(np.concatenate(data.layouts)).max() < 2)


def lacking_text(blend: Blend, dataset: Dataset) -> Iterator[str]:
    """A warning of the tasks that have columns of their own, and none for the model to embed."""
    if any(encoder.embedding_only for encoder in blend.encoders):
        frames = enumerate(dataset.task_names)
        if bare := [name for t, name in frames if not columns_of("text", dataset.own_frame(t))]:
            yield (
                f"There is no text column in {listed(bare, 'task')}, so the text encoder is of no "
                "help there. If short texts were read as categories, name them in `text_columns`."
            )


@contextmanager
def embedded(blend: Blend, dataset: Dataset, progress: Progress) -> Iterator[None]:
    """While the block lasts, the model's encoders know the data set's texts and images."""
    encoders = blend.text_encoders
    try:
        _embed(encoders, _cells(dataset) if encoders else {}, progress)
        yield
    finally:
        for encoder in encoders:
            encoder.known.clear()


def modalities(encoders: Sequence[TextEncoder]) -> dict[str, str]:
    return {encoder.info.name: encoder.info.modality for encoder in encoders}


def _cells(dataset: Dataset) -> dict[str, list[str]]:
    return {kind: distinct_cells(kind, dataset.frames) for kind in ("text", "image")}


def _work(encoder: TextEncoder, cells: dict[str, list[str]]) -> int:
    if encoder.info.modality == "image":
        return _CHARACTERS_AN_IMAGE * len(cells["image"])
    return sum(min(len(text), MOST_CHARACTERS) for text in cells["text"])


def _embed(
    encoders: Sequence[TextEncoder], cells: dict[str, list[str]], progress: Progress
) -> None:
    ends = np.cumsum([0, *(1 + _work(encoder, cells) for encoder in encoders)]).tolist()
    for encoder, (start, end) in zip(encoders, pairwise(ends), strict=True):
        of_modality = cells[encoder.info.modality]
        vectors = encoder.embed(of_modality, within(progress, start, end - start, ends[-1]))
        encoder.known.update(zip(of_modality, vectors, strict=True))
