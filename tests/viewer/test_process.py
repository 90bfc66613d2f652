import ast
import os
import re
from pathlib import Path
from pkgutil import resolve_name

import child_jobs
import psutil
import pytest

import napari_moozy.viewer
from napari_moozy import MoozyError
from napari_moozy.records import no_progress
from napari_moozy.viewer.background.process import WorkerCall


@pytest.fixture(autouse=True)
def jobs_are_importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(child_jobs.__file__).parent), prepend=os.pathsep)


def test_a_callback_is_passed_back():
    heard = []
    call = WorkerCall("child_jobs:telling", "first", callbacks={"tell": heard.append}, second=[2])
    assert call(no_progress) == "done"
    assert heard == ["first", [2]]


def test_progress_and_the_result_come_back_whatever_is_printed():
    seen = []
    assert WorkerCall("child_jobs:chatter")(lambda *step: seen.append(step)) == "done"
    assert ("working", 1, 2) in seen


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("die", "ended suddenly"),
        ("give_what_cannot_be_read", "ZeroDivisionError"),
        ("give_what_cannot_be_sent", "cannot pickle"),
        ("absent", "has no attribute 'absent'"),
    ],
)
def test_however_the_worker_fails_the_wait_ends_with_the_cause(job, words):
    with pytest.raises(MoozyError, match=words):
        WorkerCall(f"child_jobs:{job}")(no_progress)


def test_an_unexpected_error_brings_its_traceback():
    with pytest.raises(MoozyError, match="Unexpected KeyError") as caught:
        WorkerCall("child_jobs:fail")(no_progress)
    assert "in fail" in caught.value.details


@pytest.mark.slow
def test_a_job_that_never_reports_again_is_still_stopped():
    children = []

    def stop(what, pid, total):
        if what == "hanging":
            children.append(pid)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        WorkerCall("child_jobs:hang")(stop)
    assert not psutil.pid_exists(children[0])


def test_every_function_that_the_viewer_names_exists():
    named = [
        node.value
        for path in Path(napari_moozy.viewer.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and re.fullmatch(r"napari_moozy\S+:\w+", str(node.value))
    ]
    assert len(named) > 5
    assert all(callable(resolve_name(name)) for name in named)
