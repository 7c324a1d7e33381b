"""The commands as processes of their own, on the embedded store."""

import json
import re
import signal
import subprocess

from tests.support.commands import ENDLESS, run_process, saved, table, unique
from tests.support.deployment import JOINTFIT, environment


def test_commands_share_a_store_with_a_running_server(embedded, tmp_path):
    file, name = saved(table(), tmp_path / "data.csv"), unique("beside")
    run_process("train", file, "--method", "pooled", "--name", name, env=embedded.env).ok()
    piped = run_process("predict", name, "-", "--json", env=embedded.env, input=file.read_text())
    served = embedded.call("POST", f"/v1/models/{name}/predict", files={"files": file.read_bytes()})
    assert piped.json() == served
    assert piped.err == ""


def test_ctrl_c_cancels_the_job_even_in_a_store_with_keys(tmp_path):
    env = environment(data_dir=tmp_path / "store")
    run_process("keys", "create", "someone", env=env).ok()
    file = saved(table(), tmp_path / "data.csv")
    flags = ["--method", ENDLESS["method"], "--params", json.dumps(ENDLESS["params"])]
    with subprocess.Popen(
        [*JOINTFIT, "train", file, *flags],
        env=env,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert any(line.startswith("Training") for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert re.fullmatch(r"Interrupted: job \w+ is cancelled.\n", process.stderr.read())
        finally:
            process.kill()
    assert [job["status"] for job in run_process("jobs", "--json", env=env).json()] == ["cancelled"]
