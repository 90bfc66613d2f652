"""Run slow work off the GUI thread. Progress callbacks become Qt signals here and nowhere else."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

from qtpy.QtCore import QObject, Qt, Signal

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress, no_progress

Result = TypeVar("Result")
ANALYSIS, OPENING, SAVING, EXPORT = "analysis", "open", "save", "export"
_REPORT_EVERY_S = 0.1
_WAIT_AT_EXIT_S = 30


class _Stopped(BaseException):
    """Not an Exception, so that no handler on the way takes it for a failure."""


class _Task(threading.Thread):
    def __init__(self, body: Callable[["_Task"], None]) -> None:
        super().__init__(target=partial(body, self), daemon=True)
        self.stop = threading.Event()


class Tasks(QObject):
    """At most one task under each key. A stopped or replaced task's outcome is dropped."""

    failed = Signal(str)
    changed = Signal()
    _call = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._running: dict[Hashable, _Task] = {}
        self._call.connect(self._act, Qt.ConnectionType.QueuedConnection)
        self.destroyed.connect(partial(_stop, self._running))
        atexit.unregister(_finish_all)
        atexit.register(_finish_all)

    def is_running(self, key: Hashable) -> bool:
        return key in self._running

    @property
    def is_idle(self) -> bool:
        return not self._running

    def start(
        self,
        key: Hashable,
        work: Callable[[Progress], Result],
        on_done: Callable[[Result], object],
        on_progress: Progress = no_progress,
    ) -> None:
        if earlier := self._running.get(key):
            earlier.stop.set()
        self._running[key] = _Task(partial(self._run, key, work, on_done, on_progress))
        self._running[key].start()
        self.changed.emit()

    def on_gui_thread(self, action: Callable[[], object]) -> None:
        """Called from a task. Dropped if that is stopped meanwhile."""
        task = threading.current_thread()
        assert isinstance(task, _Task)
        self._post(task, action)

    def stop(self, key: Hashable) -> None:
        if task := self._running.pop(key, None):
            task.stop.set()
            self.changed.emit()

    def stop_all(self, *but: Hashable) -> None:
        for key in [key for key in self._running if key not in but]:
            self.stop(key)

    def _run(
        self,
        key: Hashable,
        work: Callable[[Progress], Result],
        on_done: Callable[[Result], object],
        on_progress: Progress,
        task: _Task,
    ) -> None:
        reported, reported_at = "", 0.0

        def progress(what: str, done: int, total: int) -> None:
            nonlocal reported, reported_at
            if task.stop.is_set():
                raise _Stopped
            if what != reported or time.monotonic() - reported_at > _REPORT_EVERY_S:
                reported, reported_at = what, time.monotonic()
                self._post(task, partial(on_progress, what, done, total))

        outcome: Callable[[], object]
        try:
            outcome = partial(on_done, work(progress))
        except _Stopped:
            return
        except MoozyError as error:
            outcome = partial(self._fail, str(error))
        except Exception as error:
            logging.getLogger(__name__).exception("A background task failed")
            outcome = partial(self._fail, f"Unexpected {type(error).__name__}: {error}")
        self._post(task, partial(self._finish, key, outcome))

    def _post(self, task: _Task, action: Callable[[], object]) -> None:
        if not task.stop.is_set():
            self._call.emit(lambda: task.stop.is_set() or action())

    def _act(self, action: Callable[[], object]) -> None:
        action()

    def _fail(self, message: str) -> None:
        self.failed.emit(message)

    def _finish(self, key: Hashable, outcome: Callable[[], object]) -> None:
        del self._running[key]
        try:
            outcome()
        finally:
            self.changed.emit()


def _stop(running: dict[Hashable, _Task], *_: object) -> None:
    for task in running.values():
        task.stop.set()


def _finish_all() -> None:
    """Let tasks end their processes and tidy their files before the interpreter goes."""
    tasks = [thread for thread in threading.enumerate() if isinstance(thread, _Task)]
    for task in tasks:
        task.stop.set()
    for task in tasks:
        task.join(_WAIT_AT_EXIT_S)
