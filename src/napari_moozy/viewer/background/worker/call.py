"""Call a function in a worker process, with its progress and its outcome passed back."""

from typing import Any

from napari_moozy.records import Progress
from napari_moozy.viewer.background.worker.process import Callbacks
from napari_moozy.viewer.background.worker.standby import FOR_MODELS, Standby


class WorkerCall:
    """This is a job whose work is one call in a worker process.

    The function is named as ``"module:function"``, so that the window never imports what it needs,
    such as torch. It gets ``progress`` if it takes that. ``callbacks`` are keyword arguments too,
    whose calls are made in the job's thread, and their values sent back.
    """

    def __init__(
        self,
        function: str,
        *arguments: object,
        callbacks: Callbacks | None = None,
        standby: Standby = FOR_MODELS,
        **keywords: object,
    ) -> None:
        self._standby = standby
        self._callbacks = callbacks or {}
        self._request = function, arguments, keywords

    def __call__(self, progress: Progress) -> Any:
        """Wait for the result. ``progress`` is called ten times a second, and stops by raising."""
        with self._standby.worker(progress) as worker:
            worker.begin(*self._request, self._callbacks)
            return worker.outcome(self._callbacks, progress)
