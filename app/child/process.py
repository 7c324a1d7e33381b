"""The parent's side: call a function in a child, under limits of memory and time."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Pipe
from typing import Any

import psutil

from jointfit import errors
from jointfit.errors import LimitError
from jointfit.types import Progress, no_progress

_CHECK_SECONDS = 0.05
#: A child that has grown by more than this is replaced, to give the memory back.
_SPARE_BYTES = 256 * 2**20
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class ChildDiedError(Exception):
    """The child ended without an answer."""


class ChildFailedError(Exception):
    """The function raised something other than a `JointfitError`; its traceback is a note."""


class Child:
    """One interpreter, kept between calls and started again when it has ended.

    One thread at a time may use it. It exits when this process does, however that happens.

    Args:
        preload: modules to import before the first call.
        threads: the size of its BLAS and OpenMP pools; by default, as inherited.
        environment: variables besides this process's.
    """

    def __init__(
        self,
        preload: Sequence[str] = (),
        *,
        threads: int | None = None,
        niceness: int = 0,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._arguments = [str(niceness), *preload]
        self._environment = dict.fromkeys(_THREAD_VARIABLES, str(threads)) if threads else {}
        self._environment.update(environment or {})
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Begin warming up, unless the child is already alive."""
        if self._process and self._process.poll() is None:
            return
        self.close()
        self._channel, theirs = Pipe()
        with theirs:
            # -P: the working directory may hold an app.py of the user's own.
            command = [sys.executable, "-P", "-m", "jointfit_app.child.main", str(theirs.fileno())]
            self._process = subprocess.Popen(
                [*command, *self._arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | self._environment,
                # Ctrl-C is for the parent to act on. Not a new session, which Linux may schedule
                # as a group of its own, where niceness counts for nothing.
                process_group=0,
            )
        self._usage = psutil.Process(self._process.pid)
        self._warm_bytes: int | None = None
        self._kept_bytes = 0

    def call(
        self,
        function: str,
        arguments: Mapping[str, Any],
        *,
        memory_limit: int | None = None,
        timeout: float | None = None,
        watch: Progress = no_progress,
    ) -> Any:
        """Return `function(**arguments)`, where `function` is "package.module:name".

        Arguments and result travel as JSON, and a `JointfitError` is raised again here. `watch`
        is called many times a second with the latest progress; if it raises, the child is killed.

        Raises:
            LimitError: with the code `memory_limit` or `time_limit`.
        """
        self.start()
        try:
            self._await_warmth(watch)
            request = json.dumps({"function": function, "arguments": arguments}).encode()
            with self._noticing_death():
                self._channel.send_bytes(request)
            reply = self._await_reply(memory_limit, timeout, watch)
        except BaseException:
            self.close()
            raise
        if "result" in reply:
            return reply["result"]
        if "error" in reply:
            raise getattr(errors, reply["error"])(reply["message"], code=reply["code"])
        failure = ChildFailedError(reply["message"])
        failure.add_note(reply["traceback"])
        raise failure

    def refresh(self) -> None:
        """Get ready for unrelated work: replace a child that has ended or grown large."""
        if self._process and self._warm_bytes:
            grown = self._resident() - self._warm_bytes - self._kept_bytes
            if grown > _SPARE_BYTES:
                self.close()
        self.start()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with process, self._channel:
                process.kill()

    def _await_warmth(self, watch: Progress) -> None:
        while self._warm_bytes is None:
            if self._receive():
                self._warm_bytes = self._resident()
            watch(0.0)

    def _await_reply(
        self, memory_limit: int | None, timeout: float | None, watch: Progress
    ) -> dict[str, Any]:
        started, progress = time.monotonic(), 0.0
        while True:
            message = self._receive()
            if message.keys() - {"progress", "kept"}:
                return message
            self._kept_bytes = message.get("kept", self._kept_bytes)
            progress = message.get("progress", progress)
            # Resident memory, not RLIMIT_AS: BLAS and Arrow reserve far more than they touch,
            # and abort instead of raising when they are refused.
            if memory_limit and self._resident() > memory_limit:
                raise LimitError(
                    f"This needs more than the memory limit of {memory_limit / 2**20:,.0f} MiB.",
                    code="memory_limit",
                )
            if timeout is not None and time.monotonic() - started > timeout:
                raise LimitError("This takes longer than the time limit.", code="time_limit")
            watch(progress)

    def _receive(self) -> dict[str, Any]:
        with self._noticing_death():
            ready = self._channel.poll(_CHECK_SECONDS)
            return json.loads(self._channel.recv_bytes()) if ready else {}

    def _resident(self) -> int:
        with suppress(psutil.NoSuchProcess):
            return self._usage.memory_info().rss
        return 0

    @contextmanager
    def _noticing_death(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            status = self._process.wait() if self._process else 0
            if status == -signal.SIGKILL:
                cause = "was killed, which the system does when memory runs out"
            else:
                cause = f"ended with signal {-status}" if status < 0 else f"exited with {status}"
            raise ChildDiedError(f"the child process {cause}") from None


class ChildPool:
    """Children for any number of threads to share. Each starts when it is first needed."""

    def __init__(self, size: int, preload: Sequence[str] = (), **options: Any) -> None:
        self._children = [Child(preload, **options) for _ in range(size)]
        # Last in, first out: the child that has just finished is the warmest.
        self._idle = self._children[::-1]
        self._returned = threading.Condition()
        #: The child that urgent work goes to, and other work only if no other is idle.
        self._reserved: Child | None = None
        self._closed = False

    def warm(self, count: int | None = None) -> None:
        """Start the first `count` children, or all, before any is borrowed."""
        for child in self._children[:count]:
            child.start()

    def reserve(self) -> None:
        """Start a child for urgent work, unless one is kept for it already."""
        if self._reserved is None:
            with self.borrow(urgent=True):
                pass

    @contextmanager
    def borrow(self, urgent: bool = False) -> Iterator[Child]:
        """Wait for an idle child, and have it until the block ends.

        The first child that `urgent` work gets is kept for such work, which so finds it warm.
        """
        with self._returned:
            self._returned.wait_for(lambda: self._idle)
            child = max(reversed(self._idle), key=lambda idle: (idle is self._reserved) == urgent)
            self._idle.remove(child)
            if urgent and self._reserved is None:
                self._reserved = child
        try:
            yield child
        finally:
            self._give_back(child)

    def _give_back(self, child: Child) -> None:
        try:
            child.close() if self._closed else child.refresh()
        finally:
            with self._returned:
                self._idle.append(child)
                self._returned.notify()

    def close(self) -> None:
        """End the idle children now, and each busy one when it is given back."""
        self._closed = True
        for child in list(self._idle):
            child.close()
