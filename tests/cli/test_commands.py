import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jointfit import load
from tests.support.commands import ENDLESS, compared, saved, table, unique
from tests.support.servers import free_port

QUICK = ["--method", "mtfl", "-p", "gamma=0.1"]


@pytest.fixture
def data(tmp_path):
    return saved(table(), tmp_path / "data.csv")


@pytest.fixture
def model(jointfit, data):
    return jointfit("train", data, *QUICK, "--name", unique("m"), "--json").json()["name"]


def read(text):
    return pd.read_csv(io.StringIO(text), dtype={"task": str}, float_precision="round_trip")


def test_train_prints_the_comparison_and_commands_that_work(jointfit, tmp_path):
    file = saved(table(n=6), tmp_path / "it's $(my) data.csv")
    name = unique("a; b 'c'")
    out = jointfit("train", file, "--method", "mtfl", "--name", name).ok().out
    report = jointfit("report", name, "--json").json()

    sides = [report[name] for name in ("model", "independent", "pooled", "boosted")]
    scores = [side["overall"]["rmse"] for side in sides if side]
    assert compared(out) == pytest.approx(scores, rel=1e-3)
    best = max(report["versus_independent"]["tasks"], key=lambda task: task["gain"])
    assert out.split("gained most")[1].splitlines()[2].split()[0] == best["name"]

    predict, details = (shlex.split(line) for line in out.split("Next\n")[1].splitlines())
    jointfit(*predict[1:]).ok()
    assert len(pd.read_csv("predictions.csv")) == 18
    assert "Search" in jointfit(*details[1:]).ok().out


def test_a_blend_shows_its_members_beside_the_boosted_baseline(jointfit, data):
    members = [
        {"method": "pooled", "params": {"ridge": 2}, "weight": 1},
        {"method": "mtfl", "params": {"gamma": 0.5}, "weight": 3},
    ]
    flags = ["--method", "blend", "-p", f"members={json.dumps(members)}", "--report", "true"]
    out = jointfit("train", data, *flags, "--name", name := unique("m")).ok().out
    assert "blend (75% mtfl + 25% pooled)" in out
    boosted = jointfit("report", name, "--json").json()["boosted"]["overall"]["rmse"]
    assert compared(out)[3] == pytest.approx(boosted, rel=1e-3)
    for command in "show", "report":
        listed = jointfit(command, name).ok().out.split("Members of the blend")[1]
        assert re.search(r"75.0% +mtfl .*gamma=0.5.*\n +25.0% +pooled .*ridge=2", listed)


def test_predictions_keep_order_and_precision_and_equal_the_exports(jointfit, model, tmp_path):
    rows = table(seed=1).sample(frac=1, random_state=0)
    file = saved(rows, tmp_path / "rows.csv")
    out = jointfit("predict", model, file).ok().out
    jointfit("export", model, "-o", "model.npz").ok()

    answer = read(out)
    assert list(answer) == ["task", "prediction"]
    assert list(answer.task) == list(rows.task)
    north = rows[rows.task == "north"]
    expected = load("model.npz").predict(north[["a", "b", "c"]], task="north")
    np.testing.assert_allclose(answer.prediction[answer.task == "north"], expected, rtol=1e-13)
    assert jointfit("predict", "model.npz", file).ok().out == out
    assert jointfit("predict", model, file, "--json").json()["predictions"] == [*answer.prediction]


def test_predict_for_a_named_or_unknown_task(jointfit, model, tmp_path):
    file = saved(table(n=1).drop(columns="task"), tmp_path / "rows.csv")
    assert (
        list(read(jointfit("predict", model, file, "--task", "east").ok().out).task) == ["east"] * 3
    )
    refused = jointfit("predict", model, file, "--task", "west")
    assert refused.code == 3
    assert "--unknown-task shared" in refused.err
    jointfit("predict", model, file, "--task", "west", "--unknown-task", "shared").ok()
    both = jointfit("predict", model, file, file, "--task-names", "north", "--task-names", "east")
    assert list(read(both.ok().out).task) == ["north"] * 3 + ["east"] * 3


def test_predict_never_overwrites_its_input(jointfit, model, data):
    before = data.read_bytes()
    assert jointfit("predict", model, data, "-o", data.name).code == 2
    assert data.read_bytes() == before


def test_users_text_stays_text(jointfit, tmp_path):
    names = ["[bold red]x[/]", "\x1b[2Jwipe", "=1+1"]
    frame = table(names).assign(y=lambda rows: np.where(rows.y > 0, "@yes", "no"))
    file = saved(frame, tmp_path / "odd.csv")
    trained = jointfit("train", file, *QUICK, "--report", "true", "--json").json()
    for words in ["report", trained["id"], "--all"], ["show", trained["dataset_id"]]:
        out = jointfit(*words).ok().out
        assert "[bold red]x[/]" in out
        assert r"\x1b[2Jwipe" in out
    answer = read(jointfit("predict", trained["id"], file).ok().out)
    assert set(answer.task) == {*names[:2], "'=1+1"}
    assert set(answer.prediction) == {"'@yes", "no"}


def test_an_ambiguous_problem_names_its_flag_and_stores_nothing(jointfit, tmp_path):
    file = saved(table().assign(y=np.arange(60) % 5), tmp_path / f"{unique('rated')}.csv")
    refused = jointfit("train", file, *QUICK)
    assert (refused.code, refused.out) == (2, "")
    assert "--problem" in refused.err.splitlines()[-1]
    assert file.name not in jointfit("datasets").ok().out
    jointfit("train", file, *QUICK, "--problem", "regression").ok()
    assert file.name in jointfit("datasets").ok().out


def test_a_folder_of_ambiguous_svmlight_files_names_its_flag(jointfit, tmp_path):
    folder = tmp_path / "inboxes"
    folder.mkdir()
    (folder / ".DS_Store").write_bytes(b"\0\1")
    for name, last in ("ann", 7), ("bob", 9):
        (folder / f"{name}.svm").write_text(f"1 1:2 {last}:1\n-1 2:1 3:4\n" * 5)
    refused = jointfit("train", folder, *QUICK)
    assert refused.code == 2
    assert "--feature-space" in refused.err
    trained = jointfit("train", folder, *QUICK, "--feature-space", "shared", "--json").json()
    assert trained["tasks"] == ["ann", "bob"]
    answer = read(jointfit("predict", trained["id"], folder / "bob.svm").ok().out)
    assert list(answer.prediction) == [1, -1] * 5
    assert jointfit("evaluate", trained["id"], folder, "--json").json()["overall"]["accuracy"] == 1


def test_flags_reach_the_service(jointfit, tmp_path):
    frame = table().rename(columns={"task": "shop", "y": "sold"})
    file = saved(frame.assign(sold=np.where(frame.sold > 0, 1, 0)), tmp_path / "shops.csv")
    trained = jointfit(
        *["train", file, *QUICK, "--task-column", "shop", "--label-column", "sold", "--json"],
        *["--ignore-column", "b", "--ignore-columns", "c", "--seed", 7],
        *["--positive-class", 0, "--threshold", 0.3],
    ).json()
    assert (trained["positive_class"], trained["threshold"], trained["seed"]) == (0, 0.3, 7)
    weights = jointfit("coefficients", trained["id"], "north", "--json").json()
    assert list(weights["outputs"][0]["weights"]) == ["a"]


def test_edges_and_order_come_from_files(jointfit, tmp_path):
    file, relations = saved(table(), tmp_path / "data.csv"), tmp_path / "relations.csv"
    words = ["train", file, "-p", "lambda_smooth=1", "-p", "ridge=1", "--json", "--method"]
    relations.write_text("from;to;weight\nnorth;east;0,5\n")
    graph = jointfit(*words, "graph", "-p", "lambda_sparse=0", "--edges", relations).json()
    assert graph["params"]["edges"] == [["north", "east", 0.5]]
    relations.write_text("east\nnorth\nsouth\n")
    temporal = jointfit(*words, "temporal", "-p", "lambda_group=0", "--order", relations).json()
    assert temporal["params"]["order"] == ["east", "north", "south"]


def test_evaluate_scores_a_file_and_keeps_no_copy(jointfit, model, tmp_path):
    rows = table(seed=2)
    file = saved(rows, tmp_path / f"{unique('test')}.csv")
    errors = read(jointfit("predict", model, file).ok().out).prediction - rows.y
    scores = jointfit("evaluate", model, file, "--json").json()
    assert scores["overall"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert "north" in jointfit("evaluate", model, file).ok().out
    assert file.name not in jointfit("datasets").ok().out


def test_versions_aliases_and_deletion(jointfit, model, tmp_path):
    west = saved(table(["west"]), tmp_path / "west.csv")
    jointfit("alias", "set", model, "production").ok()
    assert f"{model}@2 has 4 tasks" in jointfit("add-tasks", model, west).ok().out
    again = jointfit("add-tasks", model, west)
    assert again.code == 4
    assert "--replace" in again.err
    assert "update" in again.err
    assert jointfit("show", f"{model}@production", "--json").json()["version"] == 1

    jointfit("alias", "set", model, "production", 2).ok()
    assert [at["version"] for at in jointfit("alias", "list", model, "--json").json()] == [2]
    assert jointfit("models", model).ok().out.splitlines()[1].split()[:2] == [
        f"{model}@2",
        "production",
    ]
    assert f"is now {model}@1" in jointfit("alias", "undo", model, "production").ok().out
    assert " undo " in jointfit("alias", "history", model, "production").ok().out.splitlines()[1]
    jointfit("alias", "delete", model, "production").ok()

    assert jointfit("delete", model).code == 2
    jointfit("delete", f"{model}@1").ok()
    assert [item["version"] for item in jointfit("models", model, "--json").json()] == [2]


def test_upload_then_queue_then_wait(jointfit, data):
    dataset = jointfit("upload", data, "--json").json()["id"]
    job = jointfit("train", "--dataset", dataset, *QUICK, "--no-wait", "--json").json()["id"]
    trained = jointfit("wait", job, "--json").json()
    assert (trained["job_id"], trained["dataset_id"]) == (job, dataset)
    assert "succeeded" in jointfit("show", job).ok().out
    assert '"gamma": 0.1' in jointfit("show", trained["id"]).ok().out
    assert job in jointfit("jobs", "--status", "succeeded").ok().out
    assert "(intercept)" in jointfit("coefficients", trained["id"], "east").ok().out
    jointfit("delete", dataset).ok()
    assert jointfit("show", dataset).code == 3


def test_cancel(jointfit, data):
    flags = ["--method", ENDLESS["method"], "--params", json.dumps(ENDLESS["params"])]
    job = jointfit("train", data, *flags, "--no-wait", "--json").json()["id"]
    jointfit("cancel", job).ok()
    waited = jointfit("wait", job)
    assert waited.code == 1
    assert "cancelled" in waited.err


def test_methods_come_from_the_service(jointfit):
    assert "mtnmf" in jointfit("methods").ok().out
    gamma = [line.split() for line in jointfit("methods", "mtfl").ok().out.splitlines()]
    assert ["gamma", "searched"] in [words[:2] for words in gamma]


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["train"], 2, "Name the files"),
        (["train", "absent.csv"], 2, "absent.csv: No such file"),
        (["train", "data.csv", "--method", "mtfl", "-p", "gama=1"], 2, "gama"),
        (["train", "data.csv", "--label-map", "{"], 2, "--label-map"),
        (["train", "data.csv", "--metric", "best"], 2, "--metric"),
        (["train", "--dataset", "x", "--task-column", "a"], 2, "--task-column applies to files"),
        (["predict", "absent", "data.csv"], 3, "absent"),
        (["predict", "./data.csv", "data.csv"], 2, "model"),
        (["predict", "./absent.npz", "data.csv"], 2, "No such file"),
        (["show", ""], 2, "empty"),
        (["methods", "best"], 2, "mtfl"),
    ],
)
def test_failures_have_a_cause_and_an_exit_code(jointfit, data, words, code, cause):
    failed = jointfit(*words)
    assert (failed.code, failed.out) == (code, "")
    assert failed.err.splitlines()[-1].startswith("Error: ")
    assert cause in failed.err
    assert not Path("predictions.csv").exists()


def test_an_absent_server_is_an_error_in_json(jointfit, monkeypatch):
    monkeypatch.setattr("jointfit.client.transport.sleep", lambda seconds: None)
    monkeypatch.setenv("JOINTFIT_URL", f"http://127.0.0.1:{free_port()}")
    failed = jointfit("models", "--json")
    assert failed.code == 6
    assert json.loads(failed.err)["code"] == "unreachable"


def test_intervals_explanations_and_comparisons(jointfit, data, model):
    jointfit("export", model, "-o", "model.npz").ok()
    for ref in model, "model.npz":
        out = read(jointfit("predict", ref, data, "--interval", 0.8, "--keep-column", "y").ok().out)
        assert out["y"].equals(pd.read_csv(data, float_precision="round_trip")["y"])
        assert out["y"].between(out["lower"], out["upper"]).mean() >= 0.8
        parts = read(jointfit("explain", ref, data).ok().out)
        total = parts["base"] + parts.filter(like="contribution_").sum(axis=1)
        assert np.allclose(total, out["prediction"])
    out = jointfit("evaluate", model, data, "--versus", model).ok().out
    assert "No column has drifted" in out
    assert "cannot be told apart from the other" in out


def test_a_partitioned_folder_in_and_parquet_out(jointfit, model, tmp_path):
    table().to_parquet(tmp_path / "rows", partition_cols=["task"])
    (tmp_path / "rows" / "_SUCCESS").touch()
    jointfit("predict", model, tmp_path / "rows", "-o", "out.parquet").ok()
    expected = read(jointfit("predict", model, tmp_path / "rows").ok().out)
    assert sorted(expected.task) == sorted(table().task)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)


def test_a_flag_of_one_value_refuses_two(jointfit, data):
    said = jointfit("upload", data, "--time-column", "a", "--time-column=b").err
    assert "--time-column takes one value" in said
