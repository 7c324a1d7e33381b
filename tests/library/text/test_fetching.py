"""Reading an encoder from a folder or the hub, and what it then computes."""

import json
import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit import InputError, JointfitError, fetch_encoder
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.embedding.text_runtime import TextRuntime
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


def modules(*kinds):
    return [
        {"type": f"sentence_transformers.models.{kind}", "path": f"{k}_{kind}"}
        for k, kind in enumerate(kinds)
    ]


def test_modules_are_read_from_where_modules_json_says(tmp_path):
    encoder_folder(tmp_path / "0_Transformer")
    listed = [*modules("Transformer"), {"type": "models.Pooling", "path": "pool"}]
    (tmp_path / "modules.json").write_text(json.dumps(listed))
    with pytest.raises(InputError, match=r"no pooling's config\.json.*--pooling"):
        fetch_encoder(tmp_path)
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert_allclose(fetch_encoder(tmp_path).embed([f"{A} {B}"])[0], unit(word_vectors()[A]), 1e-5)


def test_without_a_stated_pooling_the_mean_is_taken_and_said(tmp_path, recwarn):
    (encoder_folder(tmp_path) / "1_Pooling" / "config.json").unlink()
    assert (fetch_encoder(tmp_path, pooling="cls").info.pooling, len(recwarn)) == ("cls", 0)
    with pytest.warns(UserWarning, match="the mean of its tokens.*--pooling"):
        assert fetch_encoder(tmp_path).info.pooling == "mean"


@pytest.mark.parametrize("closing", [False, True])
def test_a_prompt_is_left_out_of_the_pooling_if_asked(tmp_path, closing):
    files = {"1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False}}
    path = encoder_folder(tmp_path, True, files) / "tokenizer.json"
    if closing:
        marks = {"type": "BertProcessing", "cls": ["[UNK]", 0], "sep": ["[UNK]", 0]}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"post_processor": marks}))
    encoder, table = fetch_encoder(tmp_path, prefix=f"{C} {C} "), word_vectors()
    expected = table[A] + table[B] + closing * table["[UNK]"]
    assert_allclose(encoder.embed([f"{A} {B}"])[0], unit(expected), atol=1e-6)

    # An encoder that was stored without the field goes on pooling its prefix.
    fields = encoder.info.model_dump(exclude={"include_prompt", "output", "revision"})
    stored = TextEncoder(type(encoder.info)(**fields), encoder.store)
    expected += 2 * table[C] + closing * table["[UNK]"]
    assert_allclose(stored.embed([f"{A} {B}"])[0], unit(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("output", "config"),
    [
        ("logits", {}),
        ("start_logits", {}),
        ("output_0", {"architectures": ["BertForTokenClassification"]}),
        ("output_0", {"hidden_size": 384}),
    ],
)
def test_a_classifier_is_refused(tmp_path, output, config):
    with pytest.raises(InputError, match="a classifier, not an encoder"):
        fetch_encoder(encoder_folder(tmp_path, True, {"config.json": config}, output))


@pytest.mark.parametrize(
    ("folder", "given", "prefix"),
    [
        ("e5-small-v2", None, "query: "),
        ("multilingual-e5-base", None, "query: "),
        ("e5-small-v2", "", ""),
        ("multilingual-e5-large-instruct", None, ""),
        ("base5", None, ""),
    ],
)
def test_e5_gets_its_prefix(tmp_path, folder, given, prefix):
    assert fetch_encoder(encoder_folder(tmp_path / folder), prefix=given).info.prefix == prefix


@pytest.mark.parametrize("threads", ["2,1", " 1 ", "", "all"])
def test_any_setting_of_threads_works(tmp_path, monkeypatch, threads):
    files = fetch_encoder(encoder_folder(tmp_path)).files()
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert TextRuntime(files).outputs == ["last_hidden_state"]


def test_offline_the_hubs_cache_is_used_and_the_revision_recorded(tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(JointfitError, match="Unset HF_HUB_OFFLINE"):
        fetch_encoder("maker/toy")
    commit, cached = "ab" * 20, tmp_path / "models--maker--toy"
    encoder_folder(cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    info = fetch_encoder("maker/toy").info
    assert (info.name, info.source, info.revision) == ("toy", "maker/toy", commit)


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
        ("modules.json", json.dumps(modules("Transformer", "Normalize", "Pooling")), {}, "layer"),
        ("modules.json", json.dumps(modules("Transformer")), {}, "no pooling"),
        ("1_Pooling/config.json", '{"pooling_mode_mean_tokens": false}', {}, "pooling 'none'"),
        ("README.md", "", {"pooling": "median"}, "'median' is not one of"),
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
    assert len(info.revision) == 40
    texts = ["Where is my parcel?", "The package has not arrived.", "Please refund the fee."]
    vectors = encoder.embed(texts)
    # As sentence-transformers computes them, with the PyTorch weights.
    assert_allclose((vectors @ vectors.T)[0, 1:], [0.4585, 0.2069], atol=1e-3)
