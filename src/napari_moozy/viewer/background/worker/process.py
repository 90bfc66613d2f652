"""Start one worker process, talk to it, and tell why it died."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from napari_moozy.errors import MoozyError, UnexpectedError
from napari_moozy.records import Progress, no_progress
from napari_moozy.viewer.background.worker.messages import PROGRESS, Message, Reply, Request, send

Callbacks = Mapping[str, Callable[..., object]]
STARTING = "Starting"
_POLL_S = 0.1
_TIME_TO_EXIT_S = 5.0
_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5)  # Only Windows has classes.
_SERVE = f"from {__package__}.serving import serve; serve({{}})"
_KILLED = -9  # by SIGKILL, which is how Linux and macOS end a process when memory runs out
_LARGE_BYTES = 3 * 10**9
_TRY_AGAIN = "Try again; the patches done so far are kept."


class WorkerProcess:
    """This is a worker, which does one call at a time and leaves the window the processor first."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", _SERVE.format(os.getpid())]
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
        assert self._child.stdin is not None
        self._requests = self._child.stdin
        with suppress(psutil.Error):
            psutil.Process(self._child.pid).nice(_LOW_PRIORITY)
        self.started_at = time.monotonic()
        self.is_at_work = False  # It has a request whose outcome has not been taken.
        self._is_spoilt = self._holds_gpu = False
        self._last_words = ""
        self._messages: queue.Queue[Message | None] = queue.Queue()
        threading.Thread(target=self._listen, args=(self._child.stdout,), daemon=True).start()
        self._echo = threading.Thread(target=self._pass_on, args=(self._child.stderr,), daemon=True)
        self._echo.start()

    @property
    def is_sound(self) -> bool:
        """It is alive, and has had no failure that could have left it in a bad state."""
        return not self._is_spoilt and self._child.poll() is None

    @property
    def holds_much(self) -> bool:
        """It holds a GPU, or the memory of a large slide, which other programs may want."""
        with suppress(psutil.Error):
            resident_bytes = psutil.Process(self._child.pid).memory_info().rss
            return self._holds_gpu or resident_bytes > _LARGE_BYTES
        return False

    def begin(
        self,
        function: str,
        arguments: tuple[object, ...],
        keywords: dict[str, object],
        callbacks: Callbacks,
    ) -> None:
        """Send a request, and do not wait for its outcome."""
        self._last_words, folder = "", None
        with suppress(OSError):
            folder = Path.cwd()
        request = Request(function, arguments, keywords, [*callbacks], dict(os.environ), folder)
        send(self._requests, request)
        self.is_at_work = True

    def outcome(self, callbacks: Callbacks, progress: Progress) -> Any:
        """Wait for the result, or raise the error. ``progress`` is called ten times a second."""
        latest = (STARTING, 0, 0)
        while True:
            progress(*latest)
            if (message := self._next()) is None:
                continue
            if message.kind == "error":
                raise message.content
            if message.kind != "callback":
                return message.content
            name, values = message.content
            reply = Reply(should_stop=True)
            try:
                if name == PROGRESS:
                    latest = values
                    progress(*latest)
                reply = Reply(None if name == PROGRESS else callbacks[name](*values))
            finally:
                send(self._requests, reply)

    def wind_up(self, progress: Progress = no_progress, most_s: float = float("inf")) -> None:
        """Wait for the end of work that nobody wants. It stops at its next report, if any."""
        deadline = time.monotonic() + most_s
        while self.is_at_work and time.monotonic() < deadline:
            progress(STARTING, 0, 0)
            if (message := self._next()) and message.kind == "callback":
                send(self._requests, Reply(should_stop=True))

    def end(self) -> None:
        """Kill the process."""
        self._child.kill()
        self._child.wait()
        with suppress(OSError):
            self._requests.close()

    def _next(self) -> Message | None:
        """Wait a moment for a message. If the worker has died, give one that says why."""
        try:
            message = self._messages.get(timeout=_POLL_S)
        except queue.Empty:
            return None
        message = message or Message("error", MoozyError(self._cause_of_death()), is_spoilt=True)
        if message.kind != "callback":
            self.is_at_work, self._holds_gpu = False, message.holds_gpu
            self._is_spoilt |= message.is_spoilt
        return message

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_TIME_TO_EXIT_S)
        self._echo.join(1)
        status = self._child.returncode
        if status == _KILLED:
            return (
                "The computation was killed, which the system does when memory runs out. Close "
                f"other programs. {_TRY_AGAIN}"
            )
        how = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
        words = f' Its last words were "{self._last_words}".' if self._last_words else ""
        return f"The computation crashed ({how}).{words} {_TRY_AGAIN}"

    def _listen(self, pipe: IO[bytes]) -> None:
        """Queue the worker's messages, and then None once there are no more."""
        try:
            with pipe:
                while True:
                    self._messages.put(pickle.load(pipe))
        except (EOFError, pickle.UnpicklingError):
            self._messages.put(None)
        except BaseException as error:  # A result may not fit in memory, or fail to unpickle.
            self._messages.put(Message("error", UnexpectedError.of(error), is_spoilt=True))

    def _pass_on(self, pipe: IO[bytes]) -> None:
        """Echo what the worker prints. A library that aborts gives its reason only there."""
        with pipe:
            for line in pipe:
                self._last_words = line.decode(errors="replace").strip() or self._last_words
                with suppress(OSError):  # A window may have no terminal.
                    os.write(2, line)
