"""A live owner keeps others out and a dead one does not, also where the disk has no locks."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from disk_mocks import environment_on, failing

from napari_moozy import MoozyError, load_case
from napari_moozy.store import case as stored_case
from napari_moozy.store.files import lease
from napari_moozy.store.files.locks import is_locked, locked
from napari_moozy.store.files.transaction import LOCK

HOLD = """
import pathlib, sys
from napari_moozy.store.files import lease, locks
lease._BEAT_S = 0.02
with locks.locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""
ANOTHER_HOST = "import socket; socket.gethostname = lambda: 'node-2'"


@pytest.fixture
def holder(tmp_path):
    """Calling it starts a process that holds a lock on NFS."""
    started = []

    def start(file, more=""):
        process = subprocess.Popen(
            [sys.executable, "-c", HOLD, file],
            env=environment_on("NFS", tmp_path / "site", more),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        started.append(process)
        assert process.stdout.readline()
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def no_expiry(monkeypatch):
    """A test that waited for a beat to stop would now never end."""
    monkeypatch.setattr(lease, "_DEAD_AFTER_S", float("inf"))


def assert_keeps_out(file):
    assert is_locked(file)
    with pytest.raises(MoozyError, match="Another program is saving"), locked(file, wait_s=0):
        pass


def assert_free(file):
    with locked(file, wait_s=0):
        assert is_locked(file)
    assert not is_locked(file)
    assert {path.name for path in file.parent.iterdir()} <= {file.name}


@pytest.mark.parametrize("is_reaped", [True, False])
def test_a_killed_owner_on_this_machine_frees_the_lock_at_once(
    nfs, holder, no_expiry, tmp_path, is_reaped
):
    process = holder(file := tmp_path / "run/lock")
    assert_keeps_out(file)
    process.kill()
    process.wait() if is_reaped else process.stdout.read()
    assert_free(file)


def test_an_owner_on_another_machine_holds_the_lock_while_it_beats(holder, tmp_path, monkeypatch):
    process = holder(file := tmp_path / "run/lock", ANOTHER_HOST)
    assert_keeps_out(file)  # This machine's own flock works, and tells it nothing.
    process.kill()
    process.wait()
    assert is_locked(file)
    monkeypatch.setattr(lease, "_DEAD_AFTER_S", 0.2)
    monkeypatch.setattr(lease, "_LEAST_WATCH_S", 0.1)
    assert_free(file)


def test_a_machine_whose_clock_is_behind_is_not_taken_for_dead(holder, tmp_path, monkeypatch):
    holder(file := tmp_path / "run/lock", ANOTHER_HOST)
    pulse = lease._pulse
    monkeypatch.setattr(lease, "_pulse", lambda claim: (pulse(claim)[0], 0))
    with pytest.raises(MoozyError, match="Another program"), locked(file, wait_s=0):
        pass


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signal")
def test_a_suspended_owner_keeps_the_lock(nfs, holder, tmp_path, monkeypatch):
    process = holder(file := tmp_path / "run/lock")
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    monkeypatch.setattr(lease, "_DEAD_AFTER_S", 0)
    monkeypatch.setattr(lease, "_LEAST_WATCH_S", 0)
    assert_keeps_out(file)


def test_an_earlier_release_keeps_this_one_out(tmp_path):
    from filelock import FileLock

    with FileLock(tmp_path / "lock"):
        assert_keeps_out(tmp_path / "lock")


@pytest.mark.parametrize("litter", [[], [".DS_Store"], ["@eaDir/a@SynoEAStream", "._a"]])
def test_what_is_left_of_a_lease_holds_nothing(nfs, no_expiry, tmp_path, litter):
    (tmp_path / "lock.lease").mkdir()
    for name in litter:
        (tmp_path / "lock.lease" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "lock.lease" / name).touch()
    assert_free(tmp_path / "lock")


@pytest.fixture(params=[errno.EBUSY, errno.EACCES])
def stuck_lock(request, nfs, tmp_path, monkeypatch):
    """This lock's lease holds a file that cannot be removed."""
    (tmp_path / "lock.lease").mkdir()
    (tmp_path / "lock.lease/.nfs0001").touch()
    unlink = Path.unlink

    def unless_stuck(path, **options):
        (failing(request.param) if path.name == ".nfs0001" else unlink)(path, **options)

    monkeypatch.setattr(Path, "unlink", unless_stuck)
    return tmp_path / "lock"


def test_litter_that_will_not_go_keeps_nobody_out(stuck_lock):
    def write(_):
        with locked(stuck_lock) as hold:
            hold.renew()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(16)))
    assert not is_locked(stuck_lock)


def test_a_lease_that_stays_busy_is_not_waited_for_for_ever(stuck_lock, monkeypatch):
    monkeypatch.setattr(Path, "rename", failing(errno.EBUSY))
    monkeypatch.setattr(lease, "_GIVE_UP_AFTER_S", 0.1)
    with pytest.raises(MoozyError, match="Try again later"), locked(stuck_lock, wait_s=0):
        pass


def test_two_dead_claims_do_not_pass_for_a_live_one(nfs, tmp_path, monkeypatch):
    (tmp_path / "lock.lease").mkdir()
    for pid in (1, 2):
        (tmp_path / f"lock.lease/farawayy-{pid}-00000000-00000000-00000000").touch()
    monkeypatch.setattr(lease, "_DEAD_AFTER_S", 0.2)
    monkeypatch.setattr(lease, "_LEAST_WATCH_S", 0.1)
    with locked(tmp_path / "lock", wait_s=0) as hold:
        assert list(hold.claim.parent.iterdir()) == [hold.claim]


def test_of_many_writers_one_at_a_time_takes_over_from_a_dead_one(nfs, holder, tmp_path):
    process = holder(file := tmp_path / "run/lock")
    process.kill()
    process.wait()
    only_one = threading.Lock()

    def is_alone(_):
        with locked(file):
            had_it = only_one.acquire(blocking=False)
            (tmp_path / "work").write_text("which lets other threads run")
            only_one.release()
        return had_it

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_alone, range(80)))


def test_a_case_copied_during_a_save_opens_and_saves_at_once(
    shared_disk, no_expiry, saved, tmp_path
):
    with locked(saved / LOCK):
        copy = shutil.copytree(saved, tmp_path / "copy")
        replace(load_case(copy), case_id="copied").save(copy)
    assert load_case(copy).case_id == "copied"


def test_opening_a_case_waits_for_no_lock_and_writes_nothing(saved, holder):
    holder(saved / LOCK, ANOTHER_HOST)
    (saved / LOCK).unlink(missing_ok=True)
    before = set(saved.iterdir())
    assert load_case(saved).case_id == "patient 1"
    assert set(saved.iterdir()) == before


def test_a_case_that_is_saved_while_it_is_read_is_read_again(result, saved, monkeypatch):
    newer = [replace(result, case_id="new", embedding=result.embedding + 1)]
    read_slide = stored_case._read_slide

    def save_meanwhile(*arguments):
        if newer:
            newer.pop().save(saved)
        return read_slide(*arguments)

    monkeypatch.setattr(stored_case, "_read_slide", save_meanwhile)
    case = load_case(saved)
    assert case.case_id == "new"
    np.testing.assert_array_equal(case.embedding, result.embedding + 1)
