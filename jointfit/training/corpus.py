"""A job's texts: embedded once for all of its steps, and what the user is told about them."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cached_property

import numpy as np

from jointfit.api_types import TrainSpec
from jointfit.archive import read_archive, write_archive
from jointfit.data.dataset import Dataset
from jointfit.data.summary import DatasetSummary
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.features.text import MOST_CHARACTERS, distinct_texts, text_columns
from jointfit.model.blend import Blend
from jointfit.selection.text_forms import TextForms
from jointfit.training.request import encoders_used
from jointfit.types import Progress, within
from jointfit.wording import ADD_ENCODER, listed, megabytes, quoted

_EMBEDDINGS = "jointfit embeddings"
#: Past either, embedding takes hours or gigabytes, so an encoder is tried only if it is named.
_MOST_ROWS, _MOST_EMBEDDED_CHARACTERS = 100_000, 20_000_000
#: Past this, character n-grams would take most of a search, and words have enough to go on.
_MOST_NGRAM_CHARACTERS = 400_000
#: Embedding so many characters takes about as long as a small search.
_CHARACTERS_A_SEARCH = 60_000


class Corpus:
    """The texts of a data set, and the encoders that the checked request `spec` will use."""

    def __init__(
        self,
        dataset: Dataset,
        summary: DatasetSummary,
        spec: TrainSpec,
        encoders: Sequence[TextEncoder],
    ) -> None:
        self._dataset, self._texts = dataset, distinct_texts(dataset.frames)
        stored = {encoder.info.name: encoder for encoder in encoders}
        self._size = sum(min(len(text), MOST_CHARACTERS) for text in self._texts)
        forms = TextForms.of(spec, summary, list(stored))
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

    @property
    def share(self) -> float:
        """About the part of the job that embedding takes."""
        work = self._size * len(self.encoders)
        return min(work / (work + _CHARACTERS_A_SEARCH), 0.85)

    def embed(self, progress: Progress) -> None:
        _embed(list(self.encoders.values()), self._texts, progress)

    def dump(self) -> bytes:
        """The embeddings, for the processes that take the job's other steps."""
        if not self.encoders:
            return b""
        vectors = {f"of {name}": own.embed(self._texts) for name, own in self.encoders.items()}
        write_archive(file := io.BytesIO(), _EMBEDDINGS, 1, {}, vectors)
        return file.getvalue()

    def restore(self, dumped: bytes) -> None:
        vectors = read_archive(io.BytesIO(dumped), _EMBEDDINGS, 1)[1] if dumped else {}
        for name, encoder in self.encoders.items():
            encoder.known.update(zip(self._texts, vectors[f"of {name}"], strict=True))

    def warnings(self, blend: Blend) -> Iterator[str]:
        for info in (encoder.info for encoder in blend.text_encoders):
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
        if self._shares_no_column and not blend.text_encoders:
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
        if forms.has_text and not forms.stored and forms.asked == "auto":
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
        if bare := [name for t, name in frames if not text_columns(dataset.own_frame(t))]:
            yield (
                f"There is no text column in {listed(bare, 'task')}, so the text encoder is of no "
                "help there. If short texts were read as categories, name them in `text_columns`."
            )


@contextmanager
def embedded(blend: Blend, dataset: Dataset, progress: Progress) -> Iterator[None]:
    """While the block lasts, the model's encoders know the texts that they have columns for."""
    encoders = blend.text_encoders
    try:
        _embed(encoders, distinct_texts(dataset.frames) if encoders else [], progress)
        yield
    finally:
        for encoder in encoders:
            encoder.known.clear()


def _embed(encoders: Sequence[TextEncoder], texts: Sequence[str], progress: Progress) -> None:
    for k, encoder in enumerate(encoders):
        vectors = encoder.embed(texts, within(progress, k, 1, len(encoders)))
        encoder.known.update(zip(texts, vectors, strict=True))
