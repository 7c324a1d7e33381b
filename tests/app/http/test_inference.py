import gzip
import json
from contextlib import closing

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.api import QUICK, ROW, problem, store_model, tasks

X = np.array([ROW, [1, 0, 3], [-2, 2, 0]])
NAMES = ["Zürich", "b"]
ONE_ROW = {"name": "X", "shape": [1, 3], "datatype": "FP64", "data": ROW}
ONE_TASK = {"name": "task", "shape": [1], "datatype": "BYTES", "data": ["a"]}


@pytest.fixture
def client(embedded):
    with closing(triton.InferenceServerClient(embedded.url.removeprefix("http://"))) as client:
        yield client


def inputs(rows, task, binary):
    arrays = {"X": rows, "task": np.array([name.encode() for name in task], dtype=object)}
    tensors = []
    for name, array in arrays.items():
        tensors.append(triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
        tensors[-1].set_data_from_numpy(array, binary_data=binary)
    return tensors


@pytest.mark.parametrize("labels", [None, ["nö", "yes"], [-1, 1], [False, True], [0.5, 2]])
def test_tritons_client_gets_the_numbers_of_v1(embedded, client, labels):
    model_id = embedded.train(embedded.upload(tasks(NAMES, labels)), **QUICK)
    metadata = client.get_model_metadata(model_id)
    assert metadata["inputs"][0] == {"name": "X", "datatype": "FP64", "shape": [-1, 3]}
    for task in (["b"], ["b", "Zürich", "b"]):
        body = {"X": X.tolist(), "task": task if len(task) > 1 else task[0]}
        expected = embedded.call("POST", f"/v1/models/{model_id}/predict", json=body)
        for binary in (True, False):
            names = [output["name"] for output in metadata["outputs"]]
            asked = [triton.InferRequestedOutput(name, binary_data=binary) for name in names]
            result = client.infer(model_id, inputs(X, task, binary), outputs=asked)
            predictions = result.as_numpy("predictions").tolist()
            decoded = [p.decode() if isinstance(p, bytes) else p for p in predictions]
            assert decoded == expected["predictions"]
            assert ("data" in result.get_output("predictions")) is not binary
            if labels:
                assert result.as_numpy("probabilities").tolist() == expected["probabilities"]


def test_defaults_versions_datatypes_and_compression(embedded, client, name):
    first = store_model(embedded.db, name, seed=0)
    store_model(embedded.db, name, seed=1)
    embedded.call("PUT", f"/v1/models/{name}/aliases/live", json={"version": 1})
    whole = X.round()
    body = {"X": whole.tolist()}
    expected = embedded.call("POST", f"/v1/models/{first.id}/tasks/a/predict", json=body)
    for ref, dtype, options in [
        (f"{name}@live", np.float64, {}),
        (name, np.float32, {"model_version": "1"}),
        (f"{name}@1", np.int32, {"request_compression_algorithm": "gzip"}),
        (first.id, np.float16, {"request_compression_algorithm": "deflate"}),
    ]:
        result = client.infer(
            ref, inputs(whole.astype(dtype), "a", True), request_id="7", **options
        )
        assert result.as_numpy("predictions").tolist() == expected["predictions"]
        reply = result.get_response()
        assert (reply["model_name"], reply["model_version"], reply["id"]) == (name, "1", "7")


def test_health_metadata_and_errors(embedded, client, name):
    store_model(embedded.db, name)
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready(name, "1")
    assert not client.is_model_ready(name, "2")
    with pytest.raises(InferenceServerException, match=r"\[404\].*stranger"):
        client.infer(name, inputs(X, ["stranger"], True))
    shared = client.infer(
        name, inputs(X, ["stranger"], True), parameters={"unknown_task": "shared"}
    )
    assert shared.as_numpy("predictions").shape == (3,)


@pytest.mark.parametrize(
    ("tensors", "tail", "cause"),
    [
        ([ONE_ROW], b"", "`task` is required"),
        ([ONE_ROW | {"shape": [2, 3]}, ONE_TASK], b"", "needs 6"),
        ([ONE_ROW | {"shape": [3]}, ONE_TASK], b"", "rows, features"),
        ([ONE_ROW | {"data": [1, "2", None]}, ONE_TASK], b"", "only numbers"),
        ([ONE_ROW | {"data": [[1, 2], [3], 4]}, ONE_TASK], b"", "only numbers"),
        ([ONE_ROW | {"data": None}, ONE_TASK], b"", "neither"),
        ([ONE_ROW, ONE_TASK | {"data": [1]}], b"", "only strings"),
        ([ONE_ROW, ONE_TASK | {"shape": [2], "data": ["a", "b"]}], b"", "2 values for 1 rows"),
        ([ONE_ROW, ONE_TASK], b"extra", "5 follow"),
        ([ONE_ROW | {"parameters": {"binary_data_size": 8}}, ONE_TASK], bytes(8), "needs 24"),
        ([ONE_ROW | {"parameters": {"binary_data_size": 24}}, ONE_TASK], b"\xff" * 24, "X"),
        ([ONE_ROW, ONE_TASK | {"parameters": {"binary_data_size": 5}}], b"\t\0\0\0a", "middle"),
        ([ONE_ROW, ONE_TASK | {"parameters": {"binary_data_size": 2}}], b"\1\0", "BYTES"),
    ],
)
def test_bad_tensors_are_refused(embedded, tensors, tail, cause):
    head = json.dumps({"inputs": tensors}).encode()
    reply = embedded.http.post(
        f"/v2/models/{store_model(embedded.db).id}/infer",
        content=head + tail,
        headers={"Inference-Header-Content-Length": str(len(head))},
    )
    assert cause in problem(reply, 422)
    assert reply.json()["error"] == reply.json()["detail"]


def test_a_compressed_bomb_is_refused(embedded):
    reply = embedded.http.post(
        f"/v2/models/{store_model(embedded.db).id}/infer",
        content=gzip.compress(bytes(embedded.settings.max_json_bytes + 1), 1),
        headers={"Content-Encoding": "gzip"},
    )
    problem(reply, 413)


def test_a_body_may_name_the_model_as_kserves_client_does(embedded):
    path, body = f"/v2/models/{store_model(embedded.db).id}/infer", {"inputs": [ONE_ROW, ONE_TASK]}
    named = embedded.call("POST", path, json=body | {"model_name": "any"})
    assert named == embedded.call("POST", path, json=body)
