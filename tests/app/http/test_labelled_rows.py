"""Files for a model are read as its own were, with no option given again."""

from jointfit import Client
from tests.support.api import problem

OPTIONS = {"decimal": ",", "date_order": "dmy", "unlabelled_value": "-1", "task_column": "town"}


def rents(first, path):
    lines = (
        f"{'ab'[k % 2]};0{k % 9 + 1}/02/2024;{first}.{k}50;{2 * first + 1}.{k}50" for k in range(10)
    )
    path.write_text("\n".join(["town;day;size;rent", *lines, "a;01/02/2024;1.000;-1"]))
    return path


def test_like_outlives_the_training_data_set(embedded, tmp_path):
    with Client(embedded.url) as client:
        file = rents(1, tmp_path / "old.csv")
        dataset = client.upload(file, label_columns=["rent"], problem="regression", **OPTIONS)
        model = client.train(dataset, method="pooled", params={"ridge": 1e-6}, report=False)
        client.delete_dataset(dataset)
        options = embedded.call("GET", f"/v1/models/{model.id}/inputs")["upload_options"]
        assert OPTIONS.items() <= options.items()
        newer = rents(2, tmp_path / "new.csv")
        for rows in (newer, client.upload(newer, like=model), client.upload(newer, **options)):
            assert round(client.evaluate(model, rows).overall["rmse"]) == 1000
    problem(embedded.http.post("/v1/datasets?like=none", json={"tasks": []}), 404)
