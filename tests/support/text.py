"""Requests in invented languages, and a tiny but real ONNX encoder that knows them all."""

import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from jointfit import JointfitError, fetch_encoder
from tests.support.needs import need

#: The small public encoder that tests take from the hub.
MINILM = "Xenova/all-MiniLM-L6-v2"
TOPICS = ["billing", "delivery", "repair"]
#: Each language has letters of its own, so that two have not even an n-gram in common.
LETTERS = {"a": "abcdef", "b": "ghijkl", "c": "mnopqr", "d": "stuvwx"}
DIMENSION, MOST_TOKENS = 12, 64
_WORDS_A_TOPIC = 40


@cache
def words(language):
    """(topics + 1, words); the last row is about nothing."""
    rng = np.random.default_rng(ord(language))
    spelt = ["".join(rng.choice(list(LETTERS[language]), 9)) for _ in range(4 * _WORDS_A_TOPIC)]
    return np.reshape(spelt, (4, _WORDS_A_TOPIC))


def requests(language, n=9, seed=0, column="text"):
    """A task for an upload. Each text has two words of its topic, and two others."""
    rng, own = np.random.default_rng([seed, ord(language)]), words(language)
    texts = [" ".join([*rng.choice(own[k % 3], 2), *rng.choice(own[3], 2)]) for k in range(n)]
    labels = [TOPICS[k % 3] for k in range(n)]
    return {"name": language, "X": [{column: text} for text in texts], "y": labels}


def word_vectors(meaningful=True):
    """By token. A word lies near its topic's axis whatever its language, if it is `meaningful`."""
    rng, vectors = np.random.default_rng(0), {"[UNK]": np.full(DIMENSION, 0.1)}
    for language in LETTERS:
        for topic, row in enumerate(words(language).tolist()):
            centre = meaningful * np.eye(DIMENSION)[topic]
            vectors |= {word: centre + 0.2 * rng.normal(size=DIMENSION) for word in row}
    return vectors


def encoder_folder(folder, meaningful=True, configuration=None, output="last_hidden_state"):
    """Write the encoder in the hub's layout. `configuration` is further JSON files, by name."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    vectors = word_vectors(meaningful)
    constants = {
        "table": np.array(list(vectors.values()), np.float32),
        # Like a transformer's table of positions, it makes a text that is too long fail.
        "positions": np.zeros((MOST_TOKENS, DIMENSION), np.float32),
        "zero": np.array([0]),
    }
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["words"]),
        helper.make_node("Shape", ["input_ids"], ["length"], start=1),
        helper.make_node("Slice", ["positions", "zero", "length"], ["places"]),
        helper.make_node("Add", ["words", "places"], [output]),
    ]
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["n", "tokens"])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    vocabulary = {word: k for k, word in enumerate(vectors)}
    files = {
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "Whitespace"},
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
        },
        "sentence_bert_config.json": {"max_seq_length": 32},
        "1_Pooling/config.json": {"pooling_mode": "mean"},
    }
    for name, content in (files | (configuration or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    (folder / "onnx").mkdir(exist_ok=True)
    onnx.save(model, folder / "onnx" / "model.onnx")
    return folder


def minilm():
    try:
        return fetch_encoder(MINILM)
    except JointfitError as error:
        need(error.code != "hub_unreachable", str(error))
        raise


def toy_encoder(name="toy", meaningful=True):
    with tempfile.TemporaryDirectory() as parent:
        return fetch_encoder(encoder_folder(Path(parent, name), meaningful))
