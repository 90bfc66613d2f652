"""Run a job in a process of its own, with its progress and its outcome passed back.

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
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress

Result = TypeVar("Result")
_POLL_S = 0.1
_TIME_TO_TIDY_S = 3.0


def in_process(
    job: Callable[..., Result], progress: Progress, hear: Callable[[Any], None] | None = None
) -> Result:
    """``progress`` is called ten times a second, and stops the process by raising.

    The job is given its own. With ``hear``, it is also given a function that passes values there.
    """
    command = [sys.executable, "-P", "-m", __name__]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert child.stdin is not None
    messages: queue.Queue[tuple[str, Any]] = queue.Queue()
    threading.Thread(target=_listen, args=(child.stdout, messages), daemon=True).start()
    latest = ("Starting", 0, 0)
    try:
        _send(child.stdin, (job, hear is not None))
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
            if kind == "told" and hear:
                hear(content)
                continue
            latest = content
            _send(child.stdin, "go on")
    finally:
        with suppress(OSError):
            child.stdin.close()  # The job stops at its next report, and saves what it has.
        with suppress(subprocess.TimeoutExpired):
            child.wait(_TIME_TO_TIDY_S)
        child.kill()
        child.wait()


def _send(pipe: IO[bytes], message: object) -> None:
    with suppress(OSError):  # The other end has gone, which whoever reads will find.
        pickle.dump(message, pipe)
        pipe.flush()


def _listen(pipe: IO[bytes], messages: "queue.Queue[tuple[str, Any]]") -> None:
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(pipe))
    problem = (
        "The computation ended suddenly, most likely for lack of memory. Close other programs "
        "and try again; the patches done so far are kept."
    )
    messages.put(("error", MoozyError(problem)))


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the pipe.
    reported, reported_at = "", 0.0

    def progress(what: str, done: int, total: int) -> None:
        nonlocal reported, reported_at
        if what == reported and time.monotonic() - reported_at < _POLL_S:
            return
        reported, reported_at = what, time.monotonic()
        _send(answers, ("progress", (what, done, total)))
        try:
            pickle.load(sys.stdin.buffer)
        except EOFError:
            sys.exit()

    def tell(value: object) -> None:
        _send(answers, ("told", value))

    try:
        job, is_heard = pickle.load(sys.stdin.buffer)
        _send(answers, ("result", job(progress, tell) if is_heard else job(progress)))
    except MoozyError as error:
        _send(answers, ("error", error))
    except Exception as error:
        traceback.print_exc()
        _send(answers, ("error", RuntimeError(f"{type(error).__name__}: {error}")))


if __name__ == "__main__":
    _serve()
