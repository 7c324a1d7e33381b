"""MLServer and MLflow, each in an environment of its own and serving one model."""

import json
import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from benchmarks.environments import install
from benchmarks.load import Endpoint
from tests.support.servers import Process, free_port

#: Both get jointfit's event loop, and an HTTP parser in C.
_FAST = ["uvloop", "httptools"]
PACKAGES = {
    "mlserver": ["mlserver==1.7.1", "mlserver-sklearn==1.7.1", "mlserver-lightgbm==1.7.1", *_FAST],
    "mlflow": ["mlflow==3.18.2", "scikit-learn", *_FAST],
}
#: MLServer's adaptive batching, for as many requests as are ever in flight.
_BATCHING = {"max_batch_size": 16, "max_batch_time": 0.001}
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
    connections: int = 16


@dataclass(frozen=True)
class Linear:
    """A model, and the row to ask it about."""

    weights: list[float]
    intercept: float
    row: list[float]


def mlserver(folder: Path, model: Linear) -> AbstractContextManager[Server]:
    programs = install("mlserver", PACKAGES["mlserver"])
    _save(programs, folder, model, "import joblib; joblib.dump(model, 'model')")
    return _mlserver(folder, "MLServer", "mlserver_sklearn.SKLearnModel", model.row)


def mlserver_lightgbm(
    folder: Path, trees: str, row: list[float], batching: bool
) -> AbstractContextManager[Server]:
    """`trees` is LightGBM's text format, and `row` holds its categories as codes."""
    folder.mkdir()
    (folder / "model").write_text(trees)
    name, own = (
        ("MLServer, LightGBM, batching", _BATCHING) if batching else ("MLServer, LightGBM", {})
    )
    return _mlserver(folder, name, "mlserver_lightgbm.LightGBMModel", row, **own)


@contextmanager
def _mlserver(
    folder: Path, name: str, runtime: str, row: list[float], **own: float
) -> Iterator[Server]:
    """Tuned: no inference pool, access log, metrics or compression, each of which slows it."""
    programs, port = install("mlserver", PACKAGES["mlserver"]), free_port()
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": free_port(),
        "parallel_workers": 0,
        "debug": False,
        "metrics_endpoint": None,
        "gzip_enabled": False,
    }
    described = {"name": "m", "implementation": runtime, "parameters": {"uri": "model"}, **own}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(described))
    tensor = {"name": "X", "shape": [1, len(row)], "datatype": "FP64", "data": row}
    endpoint = Endpoint(f"http://127.0.0.1:{port}/v2/models/m/infer", {"inputs": [tensor]})
    with _running(programs, folder, "mlserver start .", endpoint) as process:
        yield Server(name, process, endpoint, lambda reply: reply["outputs"][0]["data"][0])


@contextmanager
def mlflow(folder: Path, model: Linear) -> Iterator[Server]:
    """With no access log, and no signature to enforce."""
    programs, port = install("mlflow", PACKAGES["mlflow"]), free_port()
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
        # For one row, LightGBM's threads only spin against the load generator.
        "OMP_NUM_THREADS": "1",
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
