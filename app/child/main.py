"""The child's side: answer the parent's calls until the parent is gone."""

import fcntl
import gc
import importlib
import json
import os
import pkgutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from jointfit import errors
from jointfit_app.child import progress
from jointfit_app.storage.disk import STORAGE_UNAVAILABLE, disk_failed


def main(descriptor: str, niceness: str, *preload: str) -> None:
    _end_with_parent()
    # A service manager signals every process of the service; the parent decides what stops.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.nice(int(niceness))
    with suppress(OSError):  # If Linux must kill something for memory, let it be this process.
        Path("/proc/self/oom_score_adj").write_text("1000")
    gc.disable()  # Collections would walk the imported modules again and again, and free nothing.
    for module in preload:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()

    channel, sending = Connection(int(descriptor)), threading.Lock()

    def send(text: str) -> None:
        with sending:
            channel.send_bytes(text.encode())

    progress.listener = lambda news: send(json.dumps(news))
    with suppress(EOFError, ConnectionError):
        send(json.dumps({"ready": True}))
        while True:
            send(_answer(**json.loads(channel.recv_bytes())))


def _answer(function: str, arguments: dict[str, Any]) -> str:
    try:
        return json.dumps({"result": pkgutil.resolve_name(function)(**arguments)})
    except errors.JointfitError as error:
        kind = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
        reply = {"error": kind.__name__, "code": error.code, "message": str(error)}
    except MemoryError as error:
        message = f"This needs more memory than there is. {error}".strip()
        reply = {"error": "LimitError", "code": "memory_limit", "message": message}
    except Exception as error:
        reply = {"message": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}
        if disk_failed(error):
            message = f"The server's storage failed: {error.args[1]}."
            reply = {"error": "JointfitError", "code": STORAGE_UNAVAILABLE, "message": message}
    return json.dumps(reply)


def _end_with_parent() -> None:
    """Exit when standard input closes. Only the parent holds its other end, and never writes."""
    # On Linux the SIGIO that this asks for is fatal, even while native code holds the GIL.
    # PR_SET_PDEATHSIG would fire when the parent's spawning thread ends, which is too soon.
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)

    def wait() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
