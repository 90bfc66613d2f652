"""Be a worker: read requests from standard input, and answer each on standard output."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from inspect import signature
from io import BufferedReader
from pkgutil import resolve_name
from typing import IO, cast

import psutil

from napari_moozy.errors import MoozyError, UnexpectedError
from napari_moozy.pipeline.kept_networks import keep_networks
from napari_moozy.viewer.background.worker.messages import PROGRESS, Message, Request, send

_REPORT_EVERY_S = 0.1
_OUT_OF_MEMORY = (
    "The computation ran out of memory. Close other programs and try again; the patches done so "
    "far are kept."
)


class _Stopped(BaseException):
    """The window has cancelled the call. As no Exception, this passes every handler on the way."""


def serve(window_pid: int) -> None:
    """Answer requests until the window closes the pipe, or is gone."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the pipe.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C at a terminal is for the window.
    threading.Thread(target=_end_with, args=(window_pid,), daemon=True).start()
    keep_networks()
    while _has_more():
        _answer(answers)
        _look_again_for_a_failed_gpu()
        gc.collect()  # This closes slides, which Windows would not let the user move.


def _end_with(window_pid: int) -> None:
    """End this process once the window has gone, even if that was killed in mid-computation."""
    with suppress(psutil.NoSuchProcess):
        window = psutil.Process(window_pid)
        while window.is_running() and window.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    psutil.Process().kill()


def _answer(answers: IO[bytes]) -> None:
    try:
        result = _call(pickle.load(sys.stdin.buffer), answers)
        send(answers, Message("result", result, _holds_gpu()))
    except _Stopped:
        send(answers, Message("stopped", None, _holds_gpu()))
    except MemoryError:
        send(answers, Message("error", MoozyError(_OUT_OF_MEMORY), is_spoilt=True))
    except MoozyError as error:  # After an error, a GPU may refuse all further work.
        send(answers, Message("error", error, is_spoilt=_holds_gpu()))
    except Exception as error:
        send(answers, Message("error", UnexpectedError.of(error), is_spoilt=True))


def _call(request: Request, answers: IO[bytes]) -> object:
    reported, reported_at = "", 0.0
    one_at_a_time = threading.Lock()

    def call_back(name: str, *values: object) -> object:
        with one_at_a_time:
            send(answers, Message("callback", (name, values)))
            reply = pickle.load(sys.stdin.buffer) if _has_more() else None
        if reply is None or reply.should_stop:
            raise _Stopped
        return reply.value

    def progress(what: str, done: int, total: int) -> None:
        nonlocal reported, reported_at
        if what != reported or time.monotonic() - reported_at >= _REPORT_EVERY_S:
            reported, reported_at = what, time.monotonic()
            call_back(PROGRESS, what, done, total)

    for name in os.environ.keys() - request.environment.keys():
        del os.environ[name]
    os.environ.update(request.environment)
    if request.folder is not None:
        os.chdir(request.folder)
    function = resolve_name(request.function)
    keywords = request.keywords | {name: partial(call_back, name) for name in request.callbacks}
    if PROGRESS in signature(function).parameters:
        keywords[PROGRESS] = progress
    return function(*request.arguments, **keywords)


def _holds_gpu() -> bool:
    """Tell whether this process may have memory on a GPU, without importing torch to find out."""
    torch = sys.modules.get("torch")
    return torch is not None and (torch.cuda.is_initialized() or torch.backends.mps.is_available())


def _look_again_for_a_failed_gpu() -> None:
    """Forget that a GPU could not be used, as another program may only have filled it."""
    gpus = sys.modules.get("napari_moozy.models.gpus")
    if gpus and gpus.find_gpu.cache_info().currsize and gpus.find_gpu().problem:
        gpus.find_gpu.cache_clear()


def _has_more() -> bool:
    """Wait for the window's next message, and give False if it has closed the pipe."""
    return bool(cast(BufferedReader, sys.stdin.buffer).peek(1))
