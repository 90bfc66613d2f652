"""Keep a worker warm between calls, and replace it when it cannot or should not stay."""

import atexit
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from napari_moozy.records import Progress
from napari_moozy.viewer.background.worker.process import STARTING, WorkerProcess

_TIME_TO_TIDY_S = 3.0
_IDLE_S = 120.0
_LOOK_EVERY_S = 0.1


class Standby:
    """This keeps one idle worker for one kind of work.

    ``warm_up`` names a function that readies a new worker. A call waits for a busy worker for
    ``patience_s``, and then starts another. Work that is cancelled and does not stop is killed,
    unless it is ``worth_finishing``.
    """

    def __init__(self, warm_up: str, patience_s: float, worth_finishing: bool = False) -> None:
        self._warm_up = warm_up
        self._patience_s = patience_s
        self._worth_finishing = worth_finishing
        self._changed = threading.Condition()
        self._idle: WorkerProcess | None = None
        self._lent: set[WorkerProcess] = set()
        self._resting: threading.Timer | None = None

    def warm(self) -> None:
        """Have a worker get ready in the background, unless the one there is has other work."""
        with self._changed:
            if self._idle is None and not self._lent:
                self._idle = WorkerProcess()
            if self._idle is not None and not self._idle.is_at_work:
                self._idle.begin(self._warm_up, (), {}, {})

    @contextmanager
    def worker(self, progress: Progress) -> Iterator[WorkerProcess]:
        """Lend a worker that is ready for a request."""
        while True:
            progress(STARTING, 0, 0)  # A job that has been stopped must start no process.
            worker = self._take(progress)
            try:
                worker.wind_up(progress)  # It may still be warming up.
            except BaseException:
                self._take_back(worker)
                raise
            if worker.is_sound:
                break
            self._take_back(worker, is_replaced=False)
        try:
            yield worker
        finally:
            if not self._worth_finishing:
                worker.wind_up(most_s=_TIME_TO_TIDY_S)  # It saves what it has.
                if worker.is_at_work:
                    worker.end()
            self._take_back(worker)

    def close(self) -> None:
        """End the idle worker now, and each busy one as its call ends."""
        with self._changed:
            self._lent.clear()
            self._keep(None)

    def _take(self, progress: Progress) -> WorkerProcess:
        deadline = time.monotonic() + self._patience_s
        with self._changed:
            while self._idle is None and self._lent and time.monotonic() < deadline:
                progress(STARTING, 0, 0)
                self._changed.wait(_LOOK_EVERY_S)
            worker, self._idle = self._idle or WorkerProcess(), None
            self._lent.add(worker)
            return worker

    def _take_back(self, worker: WorkerProcess, is_replaced: bool = True) -> None:
        with self._changed:
            is_wanted = worker in self._lent
            self._lent.discard(worker)
            # Of two, the older is kept: the younger was started for some lesser work beside it.
            other = self._idle
            if other is not None and other.is_sound and other.started_at < worker.started_at:
                worker.end()
            elif is_wanted and worker.is_sound:
                self._keep(worker)
            else:
                worker.end()
                if is_wanted and is_replaced:
                    self.warm()
            self._changed.notify_all()

    def _keep(self, worker: WorkerProcess | None) -> None:
        """Put a worker in the idle one's place."""
        if self._resting is not None:
            self._resting.cancel()
        if self._idle is not None:
            self._idle.end()
        self._idle = worker
        if worker is not None and worker.holds_much:
            self._resting = threading.Timer(_IDLE_S, self._renew, [worker])
            self._resting.daemon = True
            self._resting.start()

    def _renew(self, worker: WorkerProcess) -> None:
        """Replace a worker that is still idle. Only its end gives all of a GPU's memory back."""
        with self._changed:
            if self._idle is worker:
                self._keep(None)
                self.warm()


FOR_MODELS = Standby("napari_moozy.viewer.background.worker.use_cases:warm_up", patience_s=1.0)
# UMAP reports no progress, and a worker that was killed would have to compile it again.
FOR_UMAP = Standby("napari_moozy.heatmaps.umap_layout:warm_up", math.inf, worth_finishing=True)


@atexit.register
def close_workers() -> None:
    """Leave no worker behind."""
    FOR_MODELS.close()
    FOR_UMAP.close()
