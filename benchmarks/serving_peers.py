"""MLServer and MLflow, each in an environment of its own and serving one linear model."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from benchmarks.data import OUT
from benchmarks.load import Endpoint
from tests.support.servers import Process, free_port

#: Both get the event loop and the HTTP parser that jointfit has.
_FAST = ["uvloop", "httptools"]
PACKAGES = {
    "mlserver": ["mlserver==1.7.1", "mlserver-sklearn==1.7.1", *_FAST],
    "mlflow": ["mlflow==3.18.2", "scikit-learn", *_FAST],
}
_MODEL = """
import json, sys, numpy, sklearn.linear_model
weights, intercept = json.loads(sys.argv[1])
model = sklearn.linear_model.LinearRegression()
model.coef_, model.intercept_, model.n_features_in_ = numpy.array(weights), intercept, len(weights)
"""


@dataclass(frozen=True)
class Server:
    name: str
    process: Process
    endpoint: Endpoint
    #: Finds the prediction in a reply.
    prediction: Callable[[Any], float]


@dataclass(frozen=True)
class Linear:
    """A model, and the row to ask it about."""

    weights: list[float]
    intercept: float
    row: list[float]


def install(peer: str) -> Path:
    """Make the peer's environment unless it is there, and return its folder of programs."""
    folder, wanted = OUT / "peers" / peer, " ".join(PACKAGES[peer])
    installed = folder / "installed"
    if not (installed.exists() and installed.read_text() == wanted):
        print(f"Installing {wanted} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = [folder / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *PACKAGES[peer]], check=True)
        installed.write_text(wanted)
    return folder / "bin"


@contextmanager
def mlserver(folder: Path, model: Linear) -> Iterator[Server]:
    """Tuned: no inference pool, access log, metrics or compression, each of which slows it."""
    programs, port = install("mlserver"), free_port()
    _save(programs, folder, model, "import joblib; joblib.dump(model, 'model.joblib')")
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": free_port(),
        "parallel_workers": 0,
        "debug": False,
        "metrics_endpoint": None,
        "gzip_enabled": False,
    }
    described = {
        "name": "linear",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "model.joblib"},
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(described))
    tensor = {"name": "X", "shape": [1, len(model.row)], "datatype": "FP64", "data": model.row}
    endpoint = Endpoint(f"http://127.0.0.1:{port}/v2/models/linear/infer", {"inputs": [tensor]})
    with _running(programs, folder, "mlserver start .", endpoint) as process:
        yield Server("MLServer", process, endpoint, lambda reply: reply["outputs"][0]["data"][0])


@contextmanager
def mlflow(folder: Path, model: Linear) -> Iterator[Server]:
    """With no access log, and no signature to enforce."""
    programs, port = install("mlflow"), free_port()
    save = "import mlflow.sklearn; mlflow.sklearn.save_model(model, 'model', pip_requirements=[])"
    _save(programs, folder, model, save)
    command = f"mlflow models serve -m model --env-manager local -w 1 -h 127.0.0.1 -p {port}"
    endpoint = Endpoint(f"http://127.0.0.1:{port}/invocations", {"inputs": [model.row]})
    with _running(programs, folder, command, endpoint) as process:
        yield Server("MLflow", process, endpoint, lambda reply: reply["predictions"][0])


def _environment(programs: Path) -> dict[str, str]:
    return os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "UVICORN_ACCESS_LOG": "false",
    }


def _save(programs: Path, folder: Path, model: Linear, statement: str) -> None:
    """Build the model with the peer's own scikit-learn, and run `statement` on it."""
    folder.mkdir()
    numbers = json.dumps([model.weights, model.intercept])
    command = [programs / "python", "-c", _MODEL + statement, numbers]
    subprocess.run(command, cwd=folder, env=_environment(programs), check=True)


@contextmanager
def _running(programs: Path, folder: Path, command: str, endpoint: Endpoint) -> Iterator[Process]:
    # A process group of its own, because MLflow's server is a grandchild of its command.
    options = {"cwd": folder, "env": _environment(programs), "process_group": 0}
    process = Process(command.split(), folder / "log", **options).start()
    try:
        process.wait_for(endpoint.ask, [httpx.HTTPError])
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.popen.pid, signal.SIGKILL)
        process.popen.wait()
