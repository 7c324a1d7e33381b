"""Stored encoders, from the command that adds one to a model's export."""

import base64
import io
import shutil

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sqlalchemy import func, select

from jointfit import load
from jointfit.errors import ConflictError
from jointfit_app.encoders import store as encoders
from jointfit_app.storage.blobs import Blob
from tests.support import deployment
from tests.support.api import own_api, problem
from tests.support.commands import run_process
from tests.support.images import image_encoder_folder, picture, zip_of
from tests.support.text import TOPICS, encoder_folder, requests, toy_encoder


def n_blobs(db):
    with db.session() as session:
        return session.scalar(select(func.count()).select_from(Blob))


def test_files_are_stored_once_and_a_name_keeps_its_meaning(db):
    assert [encoders.add(db, toy_encoder(name)) for name in "aab"] == [True, False, True]
    with pytest.raises(ConflictError, match="Another encoder is named 'a'"):
        encoders.add(db, toy_encoder("a", meaningful=False))
    assert n_blobs(db) == 1
    encoders.remove(db, "a")
    assert encoders.files_in(db)(sha256 := toy_encoder().info.sha256).sha256() == sha256
    encoders.remove(db, "b")
    assert n_blobs(db) == 0


def test_a_queued_job_keeps_the_encoders_that_it_may_try(store):
    with own_api(store) as api:
        encoders.add(api.db, toy_encoder())
        data = api.upload([requests("a"), requests("b")])
        body = {"dataset_id": data, "text_encoder": "e5"}
        assert "'toy'" in problem(api.http.post("/v1/jobs", json=body), 422, "unknown_encoder")
        job = api.submit(data)
        api.submit(data, text_encoder="none")
        assert job in problem(api.http.delete("/v1/encoders/toy"), 409, "encoder_in_use")
        api.call("POST", f"/v1/jobs/{job}/cancel")
        api.call("DELETE", "/v1/encoders/toy")
        problem(api.http.delete("/v1/encoders/toy"), 404)


def test_deployed_with_the_encoder_in_the_database_alone(tmp_path, postgres, redis):
    with deployment.deployed(tmp_path, postgres, redis, worker_concurrency=2) as service:

        def jointfit(*words):
            return run_process(*words, env=service.env | {"JOINTFIT_URL": service.url})

        def saved(*tasks):
            frames = [pd.DataFrame(t["X"]).assign(task=t["name"], y=t["y"]) for t in tasks]
            pd.concat(frames).to_csv(path := tmp_path / f"{tasks[0]['name']}.csv", index=False)
            return path

        rows = saved(*map(requests, "abc"))
        assert "no ONNX file" in jointfit("encoders", "add", tmp_path).err
        plain = jointfit("train", rows, "--method", "pooled", "--report", "false").ok()
        assert "jointfit encoders add sentence-transformers/" in plain.out
        added = jointfit("encoders", "add", encoder_folder(tmp_path / "toy")).ok()
        assert ("toy is stored" in added.out, added.err) == (True, "")
        shutil.rmtree(tmp_path / "toy")
        assert [own["name"] for own in jointfit("encoders", "list", "--json").json()] == ["toy"]

        data = service.upload_files(rows, feature_space="per_task")
        job = service.submit(data, name="topics")
        service.model_of(job)
        assert "The text encoder 'toy' carries" in service.job(job)["warnings"][-1]
        new, model = requests("d", 30, seed=1), "/v1/models/topics"
        reply = service.call(
            "POST", f"{model}/tasks/d/predict?unknown_task=shared", json={"X": new["X"]}
        )
        assert reply["predictions"] == new["y"]
        export = load(io.BytesIO(service.http.get(f"{model}/export").content))
        assert export.text_encoders[0].files().sha256() == toy_encoder().info.sha256
        offline = export.predict_proba(new["X"], "d", unknown_task="shared")
        assert_allclose(offline, reply["probabilities"], atol=1e-6)

        body = {"tasks": [requests("d", 6)]}
        service.model_of(service.call("POST", f"{model}/tasks", json=body)["id"])
        from_file = service.call(
            "POST", f"{model}/predict", files={"files": saved(new).read_text()}
        )
        assert from_file["predictions"] == new["y"]
        scores = service.call("POST", f"{model}/evaluate", json={"dataset_id": data})
        assert scores["overall"]["accuracy"] == 1

        refused = jointfit("encoders", "delete", "toy")
        assert (refused.code, "'topics@1' and 'topics@2'" in refused.err) == (4, True)
        for _ in range(2):
            service.call("DELETE", model)
        jointfit("encoders", "delete", "toy").ok()
        assert service.call("GET", "/v1/encoders")["items"] == []


def test_images_deployed_with_no_common_disk(tmp_path, postgres, redis):
    with deployment.deployed(tmp_path, postgres, redis, worker_concurrency=1) as service:
        (photos := tmp_path / "photos.zip").write_bytes(
            zip_of(
                {
                    f"{task}/{TOPICS[k % 3]}/{k}.jpg": picture(k % 3, 10 * seed + k, "JPEG")
                    for seed, task in enumerate("ab")
                    for k in range(9)
                }
            )
        )
        data = service.upload_files(photos)
        photos.unlink()
        refusal = service.http.post("/v1/jobs", json={"dataset_id": data})
        assert "jointfit encoders add" in problem(refusal, 422)
        folder = image_encoder_folder(tmp_path / "eye")
        run_process("encoders", "add", folder, env=service.env).ok()
        shutil.rmtree(folder)
        assert service.call("GET", "/v1/encoders")["items"][0]["modality"] == "image"

        model = f"/v1/models/{service.model_of(service.submit(data))}"
        new = [picture(topic, 99) for topic in range(3)]
        X = [{"image": base64.b64encode(content).decode()} for content in new]
        reply = service.call("POST", f"{model}/tasks/b/predict", json={"X": X})
        assert reply["predictions"] == TOPICS
        sent = {"files": ("new.zip", zip_of({f"b/{k}.png": png for k, png in enumerate(new)}))}
        assert service.call("POST", f"{model}/predict", files=sent)["predictions"] == TOPICS
        export = load(io.BytesIO(service.http.get(f"{model}/export").content))
        assert_allclose(export.predict_proba(X, "b"), reply["probabilities"], atol=1e-6)
