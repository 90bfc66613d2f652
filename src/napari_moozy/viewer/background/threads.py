"""Run slow work in threads, and hand its progress and outcome back to the main thread."""

import atexit
import threading
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

from psygnal import Signal

from napari_moozy.errors import MoozyError, UnexpectedError
from napari_moozy.records import Progress, no_progress

Result = TypeVar("Result")
Action = Callable[[], object]
Post = Callable[[Action], object]
"""This is called from any thread, and has the main thread carry out an action soon."""
_REPORT_EVERY_S = 0.1
_WAIT_AT_EXIT_S = 30


class _Stopped(BaseException):
    """This is not an Exception, so that no handler on the way takes it for a failure."""


class _JobThread(threading.Thread):
    def __init__(self, body: Action) -> None:
        super().__init__(target=body, daemon=True)
        self.stop = threading.Event()


class Jobs:
    """This runs at most one job under each key. A stopped or replaced job's outcome is dropped."""

    changed = Signal()  # A job has started or ended.
    failed = Signal(str)

    def __init__(self, post: Post) -> None:
        self._post = post
        self._running: dict[Hashable, _JobThread] = {}
        atexit.unregister(_finish_all)
        atexit.register(_finish_all)

    def is_running(self, *keys: Hashable) -> bool:
        """Tell whether a job runs under any of these keys."""
        return any(key in self._running for key in keys)

    @property
    def is_idle(self) -> bool:
        """No job is running."""
        return not self._running

    def start(
        self,
        key: Hashable,
        work: Callable[[Progress], Result],
        on_done: Callable[[Result], object] = lambda _: None,
        on_progress: Progress = no_progress,
    ) -> None:
        """Run ``work`` in a thread. Both callbacks are called on the main thread.

        ``work`` is given a progress callback, which ends the job by raising once it is stopped.
        """
        if earlier := self._running.get(key):
            earlier.stop.set()
        self._running[key] = _JobThread(partial(self._run, key, work, on_done, on_progress))
        self._running[key].start()
        self.changed.emit()

    def on_main_thread(self, action: Action) -> None:
        """Call this from a job. The action is dropped if the job is stopped meanwhile."""
        stop = _own_stop()
        if not stop.is_set():
            self._post(lambda: stop.is_set() or action())

    def stop(self, key: Hashable) -> None:
        """Stop the job under this key, if there is one."""
        if thread := self._running.pop(key, None):
            thread.stop.set()
            self.changed.emit()

    def stop_all(self, *but: Hashable) -> None:
        """Stop every job, except those under these keys."""
        for key in [key for key in self._running if key not in but]:
            self.stop(key)

    def abandon(self) -> None:
        """Stop every job and tell no one, since the window or the widget is gone."""
        with self.changed.blocked():
            self.stop_all()

    def _run(
        self,
        key: Hashable,
        work: Callable[[Progress], Result],
        on_done: Callable[[Result], object],
        on_progress: Progress,
    ) -> None:
        reported, reported_at = "", 0.0

        def progress(what: str, done: int, total: int) -> None:
            nonlocal reported, reported_at
            if stop.is_set():
                raise _Stopped
            if what != reported or time.monotonic() - reported_at > _REPORT_EVERY_S:
                reported, reported_at = what, time.monotonic()
                self.on_main_thread(partial(on_progress, what, done, total))

        stop = _own_stop()
        try:
            outcome: Action = partial(on_done, work(progress))
        except _Stopped:
            return
        except Exception as error:
            if not threading.main_thread().is_alive():  # Python is ending, and refuses new work.
                return
            failure = error if isinstance(error, MoozyError) else UnexpectedError.of(error)
            if isinstance(failure, UnexpectedError):
                failure.log()
            outcome = partial(self.failed.emit, str(failure))
        self.on_main_thread(partial(self._finish, key, outcome))

    def _finish(self, key: Hashable, outcome: Action) -> None:
        del self._running[key]
        try:
            outcome()
        finally:
            self.changed.emit()


def _own_stop() -> threading.Event:
    thread = threading.current_thread()
    assert isinstance(thread, _JobThread)
    return thread.stop


def _finish_all() -> None:
    """Let jobs end their processes and tidy their files before the interpreter goes."""
    threads = [thread for thread in threading.enumerate() if isinstance(thread, _JobThread)]
    for thread in threads:
        thread.stop.set()
    for thread in threads:
        thread.join(_WAIT_AT_EXIT_S)
