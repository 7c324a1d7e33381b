"""Call the service with outside programs that are too slow to install for the tests.

python -m benchmarks.interop [--old-sqlite LIBRARY] [--tiny]

It needs a JDK, and installs KServe's client. The tests cover PgBouncer, nginx and Triton's client.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.environments import install
from benchmarks.results import print_table, require
from tests.support.api import QUICK, ROW, tasks
from tests.support.deployment import Deployment, embedded

KSERVE = "kserve==0.21.0"
#: With its defaults, it offers an upgrade to HTTP/2. Its arguments are a URL and a body.
_JAVA = """
import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.*;

class Post {
    public static void main(String[] words) throws Exception {
        var client = HttpClient.newHttpClient();
        var request = HttpRequest.newBuilder(URI.create(words[0]))
            .header("Content-Type", "application/json");
        var whole = HttpRequest.BodyPublishers.ofString(words[1]);
        var chunked = HttpRequest.BodyPublishers.ofInputStream(
            () -> new ByteArrayInputStream(words[1].getBytes()));
        for (var body : java.util.List.of(whole, chunked, whole)) {
            var text = HttpResponse.BodyHandlers.ofString();
            var reply = client.send(request.POST(body).build(), text);
            System.out.println(reply.body());
        }
    }
}
"""
_KSERVE = """
import asyncio, json, sys, numpy
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main(url, model, row):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, model)
    for binary in False, True:
        X, task = InferInput("X", [1, 3], "FP64"), InferInput("task", [1], "BYTES")
        X.set_data_from_numpy(numpy.array([json.loads(row)]), binary)
        task.set_data_from_numpy(numpy.array([b"a"], object), binary)
        request = InferRequest(model, [X, task], parameters={"binary_data_output": binary})
        reply = await client.infer(url, request, model_name=model)
        print(json.dumps({"predictions": reply.outputs[0].as_numpy().tolist()}))

asyncio.run(main(*sys.argv[1:]))
"""


def predictions(*command: object) -> list[float]:
    """Run a program that prints a JSON reply on each line."""
    env = os.environ | {"NO_PROXY": "127.0.0.1"}
    lines = subprocess.check_output(list(map(str, command)), env=env, text=True).splitlines()
    return [json.loads(line).get("predictions", [np.nan])[0] for line in lines]


def on_old_sqlite(folder: Path, library: Path) -> tuple[str, list[float]]:
    """The version of that library, and a prediction from a service that runs on it."""
    with Deployment(folder, worker_concurrency=1) as service:
        service.env["LD_PRELOAD"] = str(library.resolve())
        asked = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
        version = subprocess.check_output(asked, env=service.env, text=True).strip()
        service.add_api().wait()
        path = f"/v1/models/{service.train(service.upload(tasks()), **QUICK)}/tasks/a/predict"
        return f"SQLite {version}", service.call("POST", path, json={"X": [ROW]})["predictions"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old-sqlite", type=Path, help="a libsqlite3.so to run the service on")
    parser.add_argument("--tiny", action="store_true", help="only curl, which needs no install")
    given = parser.parse_args()
    require(given.tiny or bool(shutil.which("javac")), "This needs a JDK: default-jdk-headless")
    with tempfile.TemporaryDirectory() as name, embedded(folder := Path(name)) as service:
        model, body = service.train(service.upload(tasks()), **QUICK), {"X": [ROW]}
        path = f"/v1/models/{model}/tasks/a/predict"
        (expected,) = service.call("POST", path, json=body)["predictions"]
        (source := folder / "Post.java").write_text(_JAVA)
        url, sent = service.url + path, json.dumps(body)
        found = {"curl": predictions("curl", "-sS", "--http2", "-w", "\n", "--json", sent, url)}
        if not given.tiny:
            python = install("kserve", [KSERVE]) / "python"
            found["Java's HttpClient"] = predictions("java", source, url, sent)
            found[KSERVE] = predictions(python, "-c", _KSERVE, service.url, model, json.dumps(ROW))
        if library := given.old_sqlite:
            found.update([on_old_sqlite(folder / "old", library)])
    right = {name: int(np.isclose(values, expected).sum()) for name, values in found.items()}
    print_table(
        ["Program", "Right predictions"], [[n, f"{right[n]} of {len(found[n])}"] for n in found]
    )
    require(all(0 < right[name] == len(found[name]) for name in found), "Some were wrong.")


if __name__ == "__main__":
    main()
