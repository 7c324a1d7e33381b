"""Reading an encoder from a folder or the hub, and what it then computes."""

import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit import InputError, JointfitError, fetch_encoder
from tests.support.text import MINILM, encoder_folder, minilm, word_vectors, words

A, B, C = words("a")[0, :3].tolist()


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(
    ("configuration", "pool"),
    [
        (None, lambda states: states.mean(axis=0)),
        ({"pooling_mode_cls_token": True, "include_prompt": True}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
    ],
)
def test_pooling_follows_the_configuration(tmp_path, configuration, pool):
    files = configuration and {"1_Pooling/config.json": configuration}
    encoder, table = fetch_encoder(encoder_folder(tmp_path, True, files)), word_vectors()
    texts = [f"{A} {B} {C}", B, f"{C} {A}", B]
    expected = [unit(pool(np.array([table[word] for word in text.split()]))) for text in texts]
    assert_allclose(encoder.embed(texts), expected, atol=1e-6)


def test_the_prefix_and_the_length_apply(tmp_path):
    plain = fetch_encoder(encoder_folder(tmp_path))
    cut = fetch_encoder(tmp_path, prefix=f"{C} ", max_tokens=8)
    assert (plain.info.max_tokens, cut.info.sha256) == (32, plain.info.sha256)
    text = f"{A} " * 7 + f"{B} " * 10**6
    assert_allclose(cut.embed([text]), plain.embed([f"{C} " + f"{A} " * 7]), atol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(cut)).embed([A]), cut.embed([A]))


def test_any_text_has_a_finite_embedding(tmp_path):
    encoder = fetch_encoder(encoder_folder(tmp_path))
    assert np.isfinite(encoder.embed(["", "  ", "\ud83d", "\0", "東京 🙂"])).all()
    assert encoder.embed([]).shape == (0, encoder.info.dimension)


@pytest.mark.parametrize(
    ("file", "content", "options", "message"),
    [
        ("onnx/model.onnx", None, {}, "no ONNX file.*optimum-cli"),
        ("onnx/model.onnx", "version https://git-lfs", {}, "cannot be run"),
        ("tokenizer.json", None, {}, "no tokenizer.json"),
        ("tokenizer.json", "{", {}, "cannot be run"),
        ("sentence_bert_config.json", "[1]", {}, "configuration of .* cannot be read"),
        ("sentence_bert_config.json", '{"max_seq_length": "x"}', {}, "cannot be read"),
        ("modules.json", '[{"type": "models.Dense"}]', {}, "Dense layer"),
        ("1_Pooling/config.json", '{"pooling_mode": "weightedmean"}', {}, "weightedmean"),
        ("README.md", "", {"max_tokens": 100}, "cannot take 100 tokens"),
        ("README.md", "", {"max_tokens": 0}, "must be from 8"),
        ("README.md", "", {"name": "words"}, "cannot be named"),
        ("README.md", "", {"name": "a/b"}, "cannot be named"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, file, content, options, message):
    path = encoder_folder(tmp_path) / file
    path.parent.mkdir(exist_ok=True)
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(InputError, match=message):
        fetch_encoder(tmp_path, **options)


def test_a_mistyped_folder_is_not_looked_for_on_the_hub():
    with pytest.raises(InputError, match="neither a folder nor a name"):
        fetch_encoder("./models/e5")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(JointfitError, match=r"pip install '\.\[text\]'"):
        fetch_encoder(MINILM)


def test_an_unreachable_hub_gets_a_remedy(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "NO_PROXY": "*"}
        # The hub's client reads its address once, and sleeps between attempts.
        code = f"import jointfit, time; time.sleep = id; jointfit.fetch_encoder({MINILM!r})"
        env = os.environ | hub | {"HF_HOME": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert "download the model elsewhere and add its folder" in done.stderr.splitlines()[-1]


def test_a_public_encoder_from_the_hub():
    info = (encoder := minilm()).info
    assert (info.name, info.dimension, info.pooling) == ("all-MiniLM-L6-v2", 384, "mean")
    texts = ["Where is my parcel?", "The package has not arrived.", "Please refund the fee."]
    vectors = encoder.embed(texts)
    # As sentence-transformers computes them, with the PyTorch weights.
    assert_allclose((vectors @ vectors.T)[0, 1:], [0.4585, 0.2069], atol=1e-3)
