"""A sentence encoder's tokenizer and graph, and the pooling of its tokens' vectors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jointfit.api_types import Pooling, TextEncoderInfo
from jointfit.data.tasks import groups_of
from jointfit.embedding.runtime import EncoderFiles, Runtime, invalid_encoder, unit_rows, unusable
from jointfit.errors import InputError
from jointfit.extras import extra_module
from jointfit.types import Array

#: The output of a graph that goes from the tokens' vectors to the text's by itself.
POOLED_OUTPUT = "sentence_embedding"
#: Tokens in one run of the graph. More are no faster, and attention's memory grows with them.
_BATCH_TOKENS = 1024
#: So many texts are held as tokens at a time.
_BLOCK_TEXTS = 4096
#: A text is cut to so many characters for each token wanted, before it is tokenized.
_CHARACTERS_A_TOKEN = 32
_POOLINGS: dict[Pooling, Callable[[Array], Array]] = {
    "mean": lambda states: states.mean(axis=1),
    "max": lambda states: states.max(axis=1),
    "cls": lambda states: states[:, 0],
    "lasttoken": lambda states: states[:, -1],
}


class TextRuntime(Runtime):
    def __init__(self, files: EncoderFiles) -> None:
        self._tokenizers = extra_module("tokenizers")
        super().__init__(files)
        try:
            tokenizer = self._tokenizers.Tokenizer.from_str(files.preprocessor.tobytes().decode())
            self._tokenizer = tokenizer.compile()
        except Exception as error:  # The library's errors have no narrower class.
            raise unusable(error) from error

    def try_out(self, info: TextEncoderInfo) -> int:
        length = info.max_tokens
        dimension: int = self._run(self._tokens("a", length)[None], info).shape[1]
        try:
            self._run(self._tokens("a " * length, length)[None], info)
        except InputError as error:
            message = f"The encoder cannot take {length:,} tokens. Give a smaller `max_tokens`."
            raise invalid_encoder(message) from error
        return dimension

    def _content(self, cell: str, info: TextEncoderInfo) -> str:
        text = info.prefix + cell.strip()[: _CHARACTERS_A_TOKEN * info.max_tokens]
        # JSON can carry half of a surrogate pair, which the tokenizer refuses.
        return (text.lower() if info.lowercase else text).encode(errors="replace").decode()

    def _cost(self, cell: str, info: TextEncoderInfo) -> int:
        return 1 + min(len(cell), 4 * info.max_tokens)

    def _batches(
        self, cells: Sequence[str], info: TextEncoderInfo
    ) -> Iterator[tuple[Array, Array]]:
        """Texts of one length at a time: no work goes to padding, and none sways another."""
        for start in range(0, len(cells), _BLOCK_TEXTS):
            block = cells[start : start + _BLOCK_TEXTS]
            ids = [self._tokens(self._content(text, info), info.max_tokens) for text in block]
            for group in groups_of(np.array([len(of_text) for of_text in ids])):
                step = max(_BATCH_TOKENS // len(ids[group[0]]), 1)
                for batch in np.split(group, range(step, len(group), step)):
                    yield start + batch, self._run(np.stack([ids[k] for k in batch]), info)

    def _tokens(self, text: str, max_tokens: int) -> Array:
        cut = self._tokenizers.Truncation(max_tokens)
        ids = self._tokenizer.encode(text, padding=None, truncation=cut).ids
        return np.array(ids or [0], np.int32)

    def _run(self, ids: Array, info: TextEncoderInfo) -> Array:
        """Unit vectors for the (texts, tokens) `ids`, which hold no padding."""
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.broadcast_to(np.arange(ids.shape[1]), ids.shape),
        }
        usual = POOLED_OUTPUT if POOLED_OUTPUT in self.outputs else self.outputs[0]
        states = self._evaluate(output := info.output or usual, given)
        if states.ndim != (2 if output == POOLED_OUTPUT else 3):
            raise unusable(f"its output {output!r} is not a vector for each token")
        if states.ndim == 2:
            return unit_rows(states)
        first = min(self._unpooled_tokens(info), states.shape[1] - 1)
        return unit_rows(_POOLINGS[info.pooling](states[:, first:].astype(np.float64)))

    def _unpooled_tokens(self, info: TextEncoderInfo) -> int:
        """How many leading tokens belong to a prefix that the pooling leaves out."""
        if info.include_prompt or not info.prefix:
            return 0
        prefix = self._content("", info)
        ids = self._tokens(prefix, info.max_tokens)
        # A closing token such as [SEP] follows the text, not the prefix.
        return len(ids) - int(ids[-1] == self._tokens(prefix + " a", info.max_tokens)[-1])
