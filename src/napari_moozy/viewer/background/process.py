"""Call a function in a worker process, with its progress and its outcome passed back.

There it cannot hold the GUI's interpreter lock, Cancel always ends it, its memory is given back,
and running out of memory does not take the window along. multiprocessing would run the user's
script again in the child, so this uses a plain subprocess and pickles over its pipes.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from typing import IO, Any, Literal, NamedTuple

import psutil

from napari_moozy.errors import MoozyError, UnexpectedError
from napari_moozy.records import Progress

_POLL_S = 0.1
_TIME_TO_TIDY_S = 3.0
_HUMBLE = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5)  # Only Windows has classes.
_ENDED_SUDDENLY = (
    "The computation ended suddenly, most likely for lack of memory. Close other programs and try "
    "again; the patches done so far are kept."
)


class _Message(NamedTuple):
    kind: Literal["progress", "callback", "result", "error"]
    content: Any


class WorkerCall:
    """This is a job whose work is one call in a worker process.

    The function is named as ``"module:function"``, so that the window never imports what it needs,
    such as torch. It gets ``progress`` if it takes that. ``callbacks`` are keyword arguments too,
    whose calls are passed back to the job's thread. A worker that ``is_humble`` lets the window
    have the processor first.
    """

    def __init__(
        self,
        function: str,
        *arguments: object,
        callbacks: Mapping[str, Callable[[Any], object]] | None = None,
        is_humble: bool = False,
        **keywords: object,
    ) -> None:
        self._is_humble = is_humble
        self._callbacks = callbacks or {}
        self._request = function, arguments, keywords, list(self._callbacks)

    def __call__(self, progress: Progress) -> Any:
        """Wait for the result. ``progress`` is called ten times a second, and stops by raising."""
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert child.stdin is not None
        if self._is_humble:
            with suppress(psutil.Error):
                psutil.Process(child.pid).nice(_HUMBLE)
        messages: queue.Queue[_Message] = queue.Queue()
        threading.Thread(target=_listen, args=(child.stdout, messages), daemon=True).start()
        try:
            _send(child.stdin, self._request)
            return self._follow(messages, child.stdin, progress)
        finally:
            with suppress(OSError):
                child.stdin.close()  # The work stops at its next report, and saves what it has.
            with suppress(subprocess.TimeoutExpired):
                child.wait(_TIME_TO_TIDY_S)
            child.kill()
            child.wait()

    def _follow(self, messages: queue.Queue[_Message], pipe: IO[bytes], progress: Progress) -> Any:
        latest = ("Starting", 0, 0)
        while True:
            progress(*latest)
            try:
                kind, content = messages.get(timeout=_POLL_S)
            except queue.Empty:
                continue
            if kind == "error":
                raise content
            if kind == "result":
                return content
            if kind == "callback":
                name, value = content
                self._callbacks[name](value)
            else:
                latest = content
                _send(pipe, "go on")


def _send(pipe: IO[bytes], message: object) -> None:
    whole = pickle.dumps(message)  # What cannot be pickled must leave nothing in the pipe.
    with suppress(OSError):  # The other end has gone, which whoever reads will find.
        pipe.write(whole)
        pipe.flush()


def _listen(pipe: IO[bytes], messages: queue.Queue[_Message]) -> None:
    """Pass the worker's messages on. However reading ends, the last one is an error."""
    try:
        with pipe:
            while True:
                messages.put(pickle.load(pipe))
    except (EOFError, pickle.UnpicklingError):
        messages.put(_Message("error", MoozyError(_ENDED_SUDDENLY)))
    except BaseException as error:  # A result may not fit in memory, or fail to unpickle.
        messages.put(_Message("error", UnexpectedError.of(error)))


def serve() -> None:
    """Be the worker: read one request from standard input, and answer on standard output."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the pipe.
    reported, reported_at = "", 0.0

    def progress(what: str, done: int, total: int) -> None:
        nonlocal reported, reported_at
        if what == reported and time.monotonic() - reported_at < _POLL_S:
            return
        reported, reported_at = what, time.monotonic()
        _send(answers, _Message("progress", (what, done, total)))
        try:
            pickle.load(sys.stdin.buffer)
        except EOFError:
            sys.exit()

    def call_back(name: str, value: object) -> None:
        _send(answers, _Message("callback", (name, value)))

    try:
        name, arguments, keywords, callbacks = pickle.load(sys.stdin.buffer)
        function = resolve_name(name)
        keywords |= {keyword: partial(call_back, keyword) for keyword in callbacks}
        if "progress" in signature(function).parameters:
            keywords["progress"] = progress
        _send(answers, _Message("result", function(*arguments, **keywords)))
    except Exception as error:
        failure = error if isinstance(error, MoozyError) else UnexpectedError.of(error)
        _send(answers, _Message("error", failure))
