"""jointfit as a user installs it. Its dependencies are borrowed, so nothing is downloaded."""

import re
import shutil
import site
import subprocess
import venv
from pathlib import Path

import pytest

from tests.support import deployment, workloads
from tests.support.commands import ROOT, compared, run_process
from tests.support.needs import need

OFFLINE = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]


def run(*words, **options):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.bin = folder / "bin"
        [self.packages] = folder.glob("lib/*/site-packages")
        # A plain path: the .pth files in it, one of which points at the checkout, are not read.
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    def pip(self, *words):
        run(self.bin / "python", "-P", "-m", "pip", *words, *OFFLINE)

    def install(self, source):
        self.pip("install", "--ignore-installed", "--no-compile", source)
        return self

    def files(self):
        found = (path for path in self.packages.glob("*/**/*") if ".dist-info" not in str(path))
        return {
            path.relative_to(self.packages): path.read_bytes()
            for path in found
            if path.is_file() and path.suffix != ".pyc"
        }


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it would be committed."""
    need(shutil.which("git") and (ROOT / ".git").exists(), "this is not a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in ["init", "-q"], ["add", "."], ["commit", "-qm", "test", "--no-gpg-sign"]:
        run(*git, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    installed = Environment(folder / "venv")
    installed.pip("wheel", "--wheel-dir", folder, repository)
    return installed.install(*folder.glob("*.whl"))


def test_the_demo_runs_from_a_wheel_and_a_git_url_installs_the_same(
    from_wheel, repository, tmp_path_factory, tmp_path
):
    from_git = Environment(tmp_path_factory.mktemp("git")).install(f"git+{repository.as_uri()}")
    assert from_git.files() == from_wheel.files()
    assert Path("jointfit_app/console/static/index.html") in from_git.files()
    assert "jointfit" in run(from_git.bin / "jointfit", "--version", cwd=tmp_path)

    own = [tmp_path / "app.py", tmp_path / "worker.py"]
    for file in own:
        file.write_text("raise SystemExit('the file of the user was imported')")
    env = deployment.environment(
        database_url=f"sqlite:///{tmp_path}/mine.db", data_dir=tmp_path / "mine"
    )
    env = env | {"TMPDIR": str(tmp_path), "PYTHONPATH": ""}
    out = run_process("demo", program=[from_wheel.bin / "jointfit"], env=env, cwd=tmp_path).ok().out
    assert sorted(tmp_path.iterdir()) == own

    mtfl, auto, mtnmf = out.split("\n--- ")[1:]
    for part in mtfl, auto:
        own, *baselines = compared(part)
        tested = float(re.search(r"test rows: rmse ([\d.]+)", part)[1])
        assert tested < min(baselines[:2])
        assert tested == pytest.approx(own, rel=0.25)
    assert float(re.search(r"test rows: .*\baccuracy ([\d.]+)", mtnmf)[1]) > 0.7
    assert "Predictions for new tickets" in mtnmf


def test_the_wheel_works_beside_the_app_worker_and_migrations_of_a_user(
    from_wheel, redis, tmp_path, monkeypatch
):
    installed = {path.name for path in from_wheel.packages.iterdir()} - {"borrowed.pth"}
    assert [name for name in installed if not name.startswith("jointfit")] == []

    for name in "app", "worker", "migrations":
        (tmp_path / "own" / name).mkdir(parents=True)
        (tmp_path / "own" / name / "__init__.py").write_text("raise SystemExit('imported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "own"))
    monkeypatch.setattr(deployment, "JOINTFIT", [from_wheel.bin / "jointfit"])
    stores = {"database_url": f"sqlite:///{tmp_path}/db", "broker_url": redis.create_database()}
    with deployment.Deployment(tmp_path, **stores, worker_concurrency=1) as service:
        run_process("migrate", program=deployment.JOINTFIT, env=service.env).ok()
        service.add_api(), service.add_worker()
        assert service.wait().train(service.upload(workloads.tasks()), **workloads.PLAIN)
