"""Pictures of coloured things, and a tiny but real ONNX encoder for them."""

import io
import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from jointfit import fetch_encoder
from tests.support.text import TOPICS, requests

COLOURS = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200]])
SIDE = 8
PREPROCESSOR = {
    "do_resize": True,
    "size": {"shortest_edge": 10},
    "do_center_crop": True,
    "crop_size": {"height": SIDE, "width": SIDE},
    "do_normalize": True,
    "image_mean": [0.5, 0.4, 0.3],
    "image_std": [0.2, 0.25, 0.3],
    "resample": 3,
}


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def picture(topic, seed=0, kind="PNG", size=(24, 16)):
    """A file's bytes: blotches about the colour of one of three topics."""
    rng = np.random.default_rng([topic, seed])
    blotches = np.clip(COLOURS[topic] + 35 * rng.normal(size=(4, 4, 3)), 0, 255).astype(np.uint8)
    return saved(Image.fromarray(blotches).resize(size), kind)


def photos(name, n=9, seed=0, labelled=True, language=None):
    """A task for an upload. With a `language`, each photo has a text on its topic."""
    texts = requests(language, n, seed + 100)["X"] if language else [{}] * n
    X = [{"image": picture(k % 3, 1000 * seed + k), **text} for k, text in enumerate(texts)]
    return {"name": name, "X": X, "y": [TOPICS[k % 3] if labelled else None for k in range(n)]}


def zip_of(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def image_encoder_folder(folder, preprocessor=PREPROCESSOR, output="last_hidden_state", shape=None):
    """Its embedding is the mean of each channel in each quarter of the input."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    half = [SIDE // 2] * 2
    nodes = [
        helper.make_node(
            "AveragePool", ["pixel_values"], ["means"], kernel_shape=half, strides=half
        ),
        helper.make_node("Reshape", ["means", "shape"], [output]),
    ]
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, ["n", 3, SIDE, SIDE])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(shape or [-1, 1, 12]), "shape")],
    )
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "onnx" / "model.onnx")
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return folder


def toy_image_encoder(name="eye"):
    with tempfile.TemporaryDirectory() as parent:
        return fetch_encoder(image_encoder_folder(Path(parent, name)))
