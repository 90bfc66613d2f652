from pathlib import Path

import child_jobs
import psutil
import pytest

from napari_moozy import MoozyError
from napari_moozy.records import no_progress
from napari_moozy.viewer.background.process import in_process


@pytest.fixture(autouse=True)
def jobs_are_importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(child_jobs.__file__).parent))


def test_a_job_can_tell_more_than_its_progress():
    heard = []
    assert in_process(child_jobs.telling, no_progress, heard.append) == "done"
    assert heard == ["first", [2]]


def test_progress_and_the_result_come_back_whatever_is_printed():
    seen = []
    assert in_process(child_jobs.chatter, lambda *step: seen.append(step)) == "done"
    assert ("working", 1, 2) in seen


def test_a_process_that_dies_gives_a_message():
    with pytest.raises(MoozyError, match="ended suddenly"):
        in_process(child_jobs.die, no_progress)


def test_a_job_that_never_reports_again_is_still_stopped():
    children = []

    def stop(what, pid, total):
        if what == "hanging":
            children.append(pid)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        in_process(child_jobs.hang, stop)
    assert not psutil.pid_exists(children[0])
