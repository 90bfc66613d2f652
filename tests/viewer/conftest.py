import threading
from pkgutil import resolve_name

import pytest

from napari_moozy.viewer.background.worker.call import WorkerCall
from napari_moozy.viewer.background.worker.standby import close_workers


@pytest.fixture
def new_workers():
    """Start workers anew, for a test that sets what they read only as they start."""
    close_workers()
    yield
    close_workers()


@pytest.fixture
def hold_worker(monkeypatch):
    """Hold each worker's job at the first step that passes a test, until the job is stopped.

    It gives an event that is set once a job is held, so that no test needs to outrun the worker.
    """

    def hold(is_the_step=lambda what: True):
        call, held = WorkerCall.__call__, threading.Event()

        def call_and_hold(self, progress):
            def holding(what, done, total):
                progress(what, done, total)
                while is_the_step(what):
                    held.set()
                    threading.Event().wait(0.01)
                    progress(what, done, total)  # It raises once the job is stopped.

            return call(self, holding)

        monkeypatch.setattr(WorkerCall, "__call__", call_and_hold)
        return held

    return hold


@pytest.fixture
def worker_in_thread(monkeypatch):
    """Do the worker's work in its job's thread, which spares each run the import of torch.

    It gives the names of the functions that were called.
    """
    made = []

    def call(self, progress):
        name, arguments, keywords = self._request
        made.append(name)
        return resolve_name(name)(*arguments, **keywords, **self._callbacks, progress=progress)

    monkeypatch.setattr(WorkerCall, "__call__", call)
    return made


@pytest.fixture
def no_projection(monkeypatch):
    """Spare the test the UMAP's process, for it does not look at the plot."""
    monkeypatch.setattr("napari_moozy.viewer.session.search.Search.project", lambda self: None)
