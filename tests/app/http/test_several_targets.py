"""A model of several label columns, through the service and its client."""

import io

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import jointfit
from jointfit import Client
from tests.support.api import problem
from tests.support.patients import LABELS, patients


def test_a_mixed_model_from_upload_to_update(embedded, tmp_path):
    rows = patients(clinics=3).assign(grade=np.arange(300) % 4)
    new, labels = rows[["task", "a", "b", "ill"]][:4], [*LABELS, "grade"]
    with Client(embedded.url) as client:
        data = client.upload(rows, label_columns=labels, problem={"grade": "classification"})
        # With trees the search has a race, and so two rounds of trials for the workers.
        fields = {"method": "boost", "params": {"n_leaves": 2, "levels": "hidden"}}
        model = client.train(data, known_labels=True, report=False, **fields)
        assert [own.problem[0] for own in model.targets.values()] == list("rrccc")
        local = jointfit.load(client.export(model, tmp_path / "model.npz"))
        expected = local.answer(new, interval=0.8).to_frame()
        pd.testing.assert_frame_equal(client.predict(model, new, interval=0.8).to_frame(), expected)
        assert_allclose(
            client.predict(model, new, "mg/dl").predictions, expected["prediction_mg/dl"]
        )
        assert client.explain(model, new).to_frame().equals(local.explain(new).to_frame())
        assert list(client.evaluate(model, rows).targets) == labels
        more = patients(30, seed=5, clinics=3).drop(columns=["height", "type"])
        newer = client.update(model, client.upload(more, like=model))
        assert client.report(newer).update.n_new == 2 * 30

    path, body = f"/v1/models/{model.id}", {"X": new.replace({np.nan: None}).to_dict("records")}
    reply = embedded.call("POST", f"{path}/predict", json=body)
    assert reply.keys() == {"model_id", "targets", "tasks", "warnings"}
    assert reply["targets"]["ill"].keys() == {"predictions", "classes", "probabilities"}
    text = embedded.http.post(f"{path}/predict", json=body, headers={"Accept": "text/csv"}).text
    table = pd.read_csv(io.StringIO(text))
    assert_allclose(table["probability_ill_yes"], expected["probability_ill_yes"])
    one = embedded.call("POST", f"{path}/tasks/c0%2Ftype/predict", json=body)
    assert one["classes"] == ["A", "B", "C"]
    assert embedded.call("GET", f"{path}/inputs?task=c1%2Fill")["width"] == 2
    assert embedded.call("POST", f"{path}/drift", json=body)["n_rows"] == 4
    refused = embedded.http.post("/v1/jobs", json={"dataset_id": data.id, "method": "tsvm"})
    assert "'height'" in problem(refused, 422)
