"""Starting jointfit's processes by forking an interpreter that has already imported them.

Importing takes a server or a child one to three seconds, and the tests start hundreds. On Linux,
after `install`, `subprocess` runs `python -P -m jointfit…` and `python -P -m benchmarks…` in such
a fork. It is a real child of its caller, with its own arguments, environment, folder and
descriptors. Its hash seed and BLAS pool are the template's, and so is its command line: its name is
its last argument instead.
The tests of the child runner, of the wheel and of the compose file start new interpreters.
"""

import ctypes
import fcntl
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

ColdPopen = subprocess.Popen
_PRELOAD = [
    "jointfit_cli.main",
    "jointfit_cli.hosting",
    "jointfit_worker.celery_worker",
    "jointfit_worker.steps",
    "jointfit_app.child.file_work",
    "jointfit.client",
    "jointfit.io.formats.delimited",
    "alembic.command",
    "celery.apps.worker",
    "lightgbm",
    "pandas",
    "sqlalchemy.dialects.postgresql.psycopg",
    "psycopg",
]
_FORKED = tuple(f"{sys.executable} -P -m {package}" for package in ("jointfit", "benchmarks"))
_PR_SET_CHILD_SUBREAPER = 36


def install():
    if sys.platform == "linux":
        subprocess.Popen = WarmPopen


class WarmPopen(ColdPopen):
    template, turn = None, threading.Lock()

    def _execute_child(self, *given):
        words, _, preexec_fn, _, pass_fds, cwd, env, _, _, _, *pipes = given[:16]
        words = [str(word) for word in words] if isinstance(words, list) else []
        if preexec_fn or not " ".join(words).startswith(_FORKED):
            return super()._execute_child(*given)
        streams = {0: pipes[0], 1: pipes[3], 2: pipes[5]}
        fds = {n: n if fd == -1 else fd for n, fd in streams.items()} | {n: n for n in pass_fds}
        request = {
            "words": words[3:],
            "cwd": str(cwd or Path.cwd()),
            "env": dict(os.environ if env is None else env),
            "numbers": list(fds),
            "own_group": given[-1] == 0,
        }
        with self.turn:
            WarmPopen.template = template = self.template or _start_template()
            # The fork's parent exits at once, and Linux hands the orphan to this process.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            socket.send_fds(template, [json.dumps(request).encode()], list(fds.values()))
            self.pid, self._child_created = int(template.recv(32)), True
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        return self._close_pipe_fds(*pipes)


def _start_template():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", __file__]
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        WarmPopen.process = ColdPopen(command, stdin=theirs, env=env)
    return ours


def _fork_on_request(requests):
    """Return only in a fork, as its request and descriptors. Exit when the caller has."""
    while True:
        message, fds, *_ = socket.recv_fds(requests, 2**20, 16)
        if not message:
            os._exit(0)
        answer, tell = os.pipe()
        if (middle := os.fork()) == 0:
            if (pid := os.fork()) == 0:
                # Only this process takes the name: a test that kills by name must spare `middle`.
                request = json.loads(message)
                Path("/proc/self/comm").write_text(request["words"][-1] or "-")
                requests.close()
                os.close(tell)
                return request, fds
            os.write(tell, str(pid).encode())
            os._exit(0)
        for fd in tell, *fds:
            os.close(fd)
        os.waitpid(middle, 0)
        with os.fdopen(answer, "rb") as pipe:  # It ends when the fork has its name.
            requests.send(pipe.read())


def _become(request, fds):
    """Take on the request's descriptors and surroundings."""
    high = [fcntl.fcntl(fd, fcntl.F_DUPFD, max(request["numbers"]) + 16) for fd in fds]
    os.closerange(3, min(high))
    for number, fd in zip(request["numbers"], high, strict=True):
        os.dup2(fd, number)
        os.close(fd)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    if request["own_group"]:
        os.setpgid(0, 0)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv, tempfile.tempdir = request["words"], None


def _main():
    gc.disable()
    for module in _PRELOAD:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    install()
    # As in a terminal. A shell's background job ignores SIGINT, and its children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _become(*_fork_on_request(socket.socket(fileno=os.dup(0))))
    # These start children, so they need a template of their own.
    while sys.argv[0].startswith(("jointfit_cli", "benchmarks")):
        WarmPopen.template, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if os.fork():
            theirs.close()
            break
        WarmPopen.template.close()
        _become(*_fork_on_request(theirs))
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _main()
