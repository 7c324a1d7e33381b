"""The commands in the README and the tutorials, and the code in the client's page, as printed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from jointfit.wording import ADD_ENCODER, ADD_IMAGE_ENCODER
from tests.support import deployment
from tests.support.commands import ROOT
from tests.support.fixtures import SLOTS
from tests.support.images import image_encoder_folder
from tests.support.needs import need
from tests.support.text import MINILM, minilm

PRINTED_URL = re.compile(r"(http://)?(127\.0\.0\.1|localhost):8000")
#: Installing and starting have tests of their own; here the server already runs.
SET_UP = re.compile(
    r"^(make|pip|git|docker|uv|source|python3? -m venv|jointfit (serve|worker|migrate|demo))\b.*",
    re.M,
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Not the shared one: the pages count on model names that nobody else has used."""
    with deployment.embedded(tmp_path_factory.mktemp("docs"), **SLOTS) as running:
        yield running


@pytest.fixture
def run(server, tmp_path):
    return runner(server, tmp_path)


def runner(server, tmp_path):
    """Runs a page's blocks of one language as one script, beside a copy of the examples."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = server.env | {
        "JOINTFIT_URL": server.url,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "NO_PROXY": "127.0.0.1",
    }

    def run_page(page, language, *program, blocks=slice(None), with_notes=False):
        found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
        script = SET_UP.sub("", PRINTED_URL.sub(server.url, "".join(found[blocks])))
        script = script.replace(ADD_ENCODER, f"jointfit encoders add {MINILM}")  # A fifth the size.
        script = script.replace(ADD_IMAGE_ENCODER, "jointfit encoders add eye")
        done = subprocess.run(
            [*program, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert '"request_id"' not in done.stdout, "curl was refused"
        return done.stdout + done.stderr * with_notes

    return run_page


def shell(run, page):
    need(shutil.which("curl"), "curl is not installed")
    return run(page, "sh", "bash", "-euo", "pipefail")


def test_the_readme(run):
    out = shell(run, "README.md")
    assert '"probabilities":[[' in out


def test_the_tutorial(run, tmp_path):
    out = shell(run, "docs/tutorial.md")
    assert "Sharing helped." in out
    assert "Added stirling. Model gym@2 has 31 tasks." in out
    assert '"probabilities":[[' in out
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 5


def test_the_tutorial_for_a_dated_table(run, tmp_path):
    out = " ".join(shell(run, "docs/tutorial-dated.md").split())
    assert "last period" in out
    assert "Updated to loaves@2" in out
    assert "added 52 rows, and task 'stirling'. It left out 8 rows" in out
    assert "this model beats the other" in out
    assert "group,time,prediction,lower,upper all,2024-01-01," in out
    assert len((tmp_path / "forecast.csv").read_text().splitlines()) == 1 + 8 * 6
    assert len((tmp_path / "later.csv").read_text().splitlines()) == 1 + 9 * 6


def test_the_tutorial_for_several_outcomes(run, tmp_path):
    out = shell(run, "docs/tutorial-targets.md")
    assert "Given each row's other labels" in " ".join(out.split())
    header, *rows = (tmp_path / "outcomes.csv").read_text().splitlines()
    assert {"lower_height", "probability_diabetes_yes"} < set(header.split(","))
    assert len(rows) == 5
    assert run("docs/tutorial-targets.md", "python", sys.executable).count("\n") == 5


def test_the_tutorial_for_several_keys(run, tmp_path):
    out = run("docs/tutorial-keys.md", "sh", "bash", "-e", with_notes=True)
    assert "crossed with 'product'" in out
    predicted = pd.read_csv(tmp_path / "cider.csv").prediction
    assert (predicted - pd.read_csv(ROOT / "examples/new-shelves.csv").units).abs().mean() < 5


def test_the_page_on_images(run, tmp_path):
    image_encoder_folder(tmp_path / "eye")
    shell(run, "docs/images.md")
    assert list(pd.read_csv(tmp_path / "fruit.csv").prediction) == ["lemon", "plum", "tomato"]


def test_the_tutorial_for_different_features(run):
    minilm()
    out = shell(run, "docs/tutorial-different-features.md")
    words, encoder, joint, alone = map(float, re.findall(r"^  accuracy +([\d.]+)$", out, re.M))
    assert encoder > words
    assert out.count("\njapanese,") == 3
    assert joint > alone
    assert "Added spanish." in out
    assert '"features":[[' in out


def test_the_page_on_intervals_and_explanations(run):
    out = shell(run, "docs/trust.md")
    assert ",probability_yes,set" in out
    assert ",contribution_task" in out
    assert "Gain in log_loss over the other model" in out


def test_the_page_on_batches(run, tmp_path):
    shell(run, "docs/batches.md")
    assert (tmp_path / "answers.parquet").read_bytes().startswith(b"PAR1")


def test_the_page_on_production(tmp_path):
    """On a service of its own, which its keys lock."""
    with deployment.embedded(tmp_path, **SLOTS) as server:
        out = shell(runner(server, tmp_path), "docs/production.md")
    assert "mistakes cost" in " ".join(out.split())
    assert out.count("\nyork,") == 2
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 599
    assert len(re.findall(r"monthly_fee +(1\.000|0\.99\d*) +true", out)) == 2
    assert "600 rows served" in out
    assert "leavers@production is now leavers@1." in out


def test_the_clients_page(run):
    out = run("docs/client.md", "python", sys.executable)
    assert "probability_yes" in out
    assert re.search(r"unknown_task .*york", out)


@pytest.mark.parametrize("page", sorted(path.name for path in ROOT.glob("docs/methods/*.md")))
def test_the_example_that_opens_a_methods_page(run, page):
    assert "tasks" in run(f"docs/methods/{page}", "sh", "bash", "-e", blocks=slice(1))


def test_the_page_on_task_sizes(run):
    metric, predictions = run("docs/task-sizes.md", "python", sys.executable).splitlines()
    assert metric == "relative_rmse"
    assert [float(x) for x in predictions.strip("[]").split()] == pytest.approx([20, 2e6], rel=0.1)
