import ast
import itertools
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from pkgutil import resolve_name

import child_jobs
import psutil
import pytest
from support import SMALL

import napari_moozy.viewer
from napari_moozy import MoozyError, load_model
from napari_moozy.pipeline import kept_networks
from napari_moozy.records import no_progress
from napari_moozy.viewer.background.worker import standby
from napari_moozy.viewer.background.worker.call import WorkerCall


@pytest.fixture(autouse=True)
def jobs_are_importable(monkeypatch, new_workers):
    monkeypatch.setenv("PYTHONPATH", str(Path(child_jobs.__file__).parent), prepend=os.pathsep)
    monkeypatch.setattr(standby.FOR_MODELS, "_warm_up", "child_jobs:nothing")


def worker_pid(**how):
    return WorkerCall("child_jobs:who", **how)(no_progress)[0]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stopped_at(step, call):
    """Stop a call once it has gone on from reporting a step, and give the step's number."""
    sightings = itertools.count()

    def stop(what, done, total):
        if what == step and next(sightings):
            raise InterruptedError(done)

    with pytest.raises(InterruptedError) as stopped:
        call(stop)
    return stopped.value.args[0]


def test_one_worker_serves_call_after_call_with_the_latest_preferences(monkeypatch):
    first = worker_pid()
    monkeypatch.setenv("A_PREFERENCE", "new")
    with pytest.raises(MoozyError, match="no slide"):
        WorkerCall("child_jobs:refuse")(no_progress)
    assert WorkerCall("child_jobs:who")(no_progress) == (first, "new")
    monkeypatch.delenv("A_PREFERENCE")
    assert WorkerCall("child_jobs:who")(no_progress) == (first, None)


def test_a_worker_gets_answers_and_outlives_a_cancel():
    until_three = {"is_enough": lambda count: count == 3}
    assert WorkerCall("child_jobs:count_until", callbacks=until_three)(no_progress) == 3
    endless = WorkerCall("child_jobs:count_until", callbacks={"is_enough": lambda _: False})
    assert stopped_at("counting", endless) == worker_pid()


def test_a_call_does_not_wait_long_for_a_busy_worker():
    others = []
    ask = {"is_enough": lambda _: others.append(worker_pid()) or True}
    first = worker_pid()
    WorkerCall("child_jobs:count_until", callbacks=ask)(no_progress)
    assert others != [first]
    assert (worker_pid(), psutil.pid_exists(others[0])) == (first, False)


def test_work_that_is_worth_finishing_is_not_killed_by_a_cancel(tmp_path):
    patient = standby.Standby("child_jobs:nothing", math.inf, worth_finishing=True)
    first, reports = worker_pid(standby=patient), itertools.count()
    call = WorkerCall("child_jobs:work_silently", tmp_path / "done", standby=patient)
    with pytest.raises(ZeroDivisionError):
        call(lambda *_: 1 / (next(reports) < 2))
    assert worker_pid(standby=patient) == first == int((tmp_path / "done").read_text())
    patient.close()


def test_an_idle_worker_that_holds_a_gpu_gives_way_to_a_new_one(monkeypatch):
    monkeypatch.setattr(standby, "_IDLE_S", 0.05)
    without_gpu = worker_pid()
    time.sleep(0.3)
    assert WorkerCall("child_jobs:use_gpu")(no_progress) == without_gpu
    wait_for(lambda: not psutil.pid_exists(without_gpu))
    assert worker_pid() != without_gpu


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize(
    ("name", "said", "words"),
    [
        ("SIGKILL", "", "killed, which the system does when memory runs out"),
        ("SIGSEGV", "", r"crashed \(Segmentation fault.*\)\. Try again"),
        ("SIGABRT", "libgomp: Thread creation failed", "crashed .*libgomp: Thread creation failed"),
    ],
)
def test_a_death_is_told_by_its_cause_and_the_next_call_works(name, said, words):
    first = worker_pid()
    with pytest.raises(MoozyError, match=words):
        WorkerCall("child_jobs:end_by", getattr(signal, name), said)(no_progress)
    assert worker_pid() != first


def test_a_worker_that_died_while_idle_costs_no_call():
    first = psutil.Process(worker_pid())
    first.kill()
    wait_for(lambda: not first.is_running() or first.status() == psutil.STATUS_ZOMBIE)
    time.sleep(0.1)
    assert worker_pid() != first.pid


@pytest.mark.slow
def test_a_worker_ends_with_a_window_that_is_killed_in_mid_computation():
    script = (
        "from napari_moozy.viewer.background.worker.call import WorkerCall\n"
        "WorkerCall('child_jobs:hang')(lambda _, pid, __: pid and print(pid, flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as window:
        worker = psutil.Process(int(window.stdout.readline()))
        window.kill()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_kept_network_is_loaded_once_and_again_when_its_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_networks, "_kept", None)
    file = shutil.copy(SMALL, tmp_path / "model.pt")

    def networks():
        return load_model(file).slide_model.networks

    assert networks() is not networks()
    kept_networks.keep_networks()
    assert (first := networks()) is networks()
    shutil.copy(SMALL.with_name("options.pt"), file)
    assert networks().slide_encoder.config != first.slide_encoder.config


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
        ("die", r"crashed \(exit status 9\)"),
        ("run_out_of_memory", "ran out of memory"),
        ("give_what_cannot_be_read", "ZeroDivisionError"),
        ("give_what_cannot_be_sent", "cannot pickle"),
        ("absent", "has no attribute 'absent'"),
    ],
)
def test_however_the_worker_fails_the_wait_ends_with_the_cause(job, words):
    first = worker_pid()
    with pytest.raises(MoozyError, match=words):
        WorkerCall(f"child_jobs:{job}")(no_progress)
    assert worker_pid() != first


def test_an_unexpected_error_brings_its_traceback():
    with pytest.raises(MoozyError, match="Unexpected KeyError") as caught:
        WorkerCall("child_jobs:fail")(no_progress)
    assert "in fail" in caught.value.details


@pytest.mark.slow
def test_a_job_that_never_reports_again_is_still_stopped():
    assert not psutil.pid_exists(stopped_at("hanging", WorkerCall("child_jobs:hang")))
    assert WorkerCall("child_jobs:chatter")(no_progress) == "done"


def test_every_function_that_the_viewer_names_exists():
    named = [
        node.value
        for path in Path(napari_moozy.viewer.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and re.fullmatch(r"napari_moozy\S+:\w+", str(node.value))
    ]
    assert len(named) > 5
    assert all(callable(resolve_name(name)) for name in named)
