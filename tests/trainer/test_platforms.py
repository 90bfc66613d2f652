"""Runs under what Windows does differently, imitated here, and processes that end badly."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch.distributed as dist

from moozy_trainer import processes
from moozy_trainer.engine.ranks import Ranks, joined_ranks
from moozy_trainer.rank import train_rank
from napari_moozy import MoozyError
from napari_moozy.store.files import atomic
from napari_moozy.store.training_run.folder import RunFolder

# As sitecustomize.py, this reaches every rank.
AT_UPDATE_2 = """
import os, signal, time
from moozy_trainer.engine.update import Updater

update = Updater.update

def disturbed(self, step, indices, samples, stop):
    if step == 2 and os.environ["RANK"] == "1":
        {}
    return update(self, step, indices, samples, stop)

Updater.update = disturbed
"""
ONLY_POSIX = pytest.mark.skipif(os.name == "nt", reason="Windows has no such signal")


@contextmanager
def held_open(monkeypatch, is_held):
    """Refuse, as Windows does, to replace or delete a file while ``is_held(path)``."""
    replace, unlink = Path.replace, Path.unlink

    def check(path):
        if path.exists() and is_held(path):
            raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr(atomic, "_IS_WINDOWS", True)
        patch.setattr(atomic.time, "sleep", lambda seconds: None)
        patch.setattr(Path, "replace", lambda path, to: check(to) or replace(path, to))
        patch.setattr(Path, "unlink", lambda path, **how: check(path) or unlink(path, **how))
        yield


def test_a_write_waits_for_a_reader_and_names_one_that_stays(tmp_path, monkeypatch):
    file, refusals = tmp_path / "model.pt", [True] * 3
    file.write_bytes(b"old")
    with held_open(monkeypatch, lambda path: refusals and refusals.pop()):
        atomic.write_file(file, b"new")
    assert (file.read_bytes(), refusals) == (b"new", [])
    with (
        held_open(monkeypatch, lambda path: path == file),
        pytest.raises(MoozyError, match=r"another program has it open.*Close that program"),
    ):
        atomic.write_file(file, b"newer")
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (b"new", [file])


def test_a_run_outlives_readers_that_never_let_go(trainer, command, tmp_path, monkeypatch):
    watched = ("status.json", "metrics.jsonl", "step-00000001.pt")
    with held_open(monkeypatch, lambda path: path.name in watched):
        run = trainer(*command("stage1", tmp_path, "runtime.keep_checkpoints=1"))
    assert run.status == 0, run.err
    assert RunFolder(tmp_path).status().state == "finished"
    assert [row["step"] for row in RunFolder(tmp_path).metrics()] == [1, 2, 3, 4, 5, 6]
    assert "validation" in RunFolder(tmp_path).metrics()[-1]


@pytest.mark.parametrize(
    ("names", "chosen"), [(["eth0", "lo"], "lo"), (["lo0", "en0"], "lo0"), (["loopback_0"], None)]
)
def test_gloo_is_given_only_an_interface_that_exists(monkeypatch, names, chosen):
    monkeypatch.setattr(socket, "if_nameindex", lambda: list(enumerate(names)))
    assert processes._loopback_interface() == chosen


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "nccl"), (False, "gloo")])
def test_cards_talk_through_gloo_where_there_is_no_nccl(machine, monkeypatch, has_nccl, backend):
    machine("A, 581.29, 8.9", "B, 581.29, 8.9", is_reported=True, failure=None)
    backends = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(dist, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(dist, "init_process_group", lambda name, **_: backends.append(name))
    monkeypatch.setattr(Ranks, "any", lambda *_: True)
    monkeypatch.setattr(dist, "new_group", lambda **_: None)
    monkeypatch.setattr(dist, "destroy_process_group", lambda: None)
    with joined_ranks("auto", "auto") as ranks:
        assert (ranks.compute.device, backends) == ("cuda", [backend])


def test_a_slurm_job_whose_gpus_are_unusable_records_why(
    trainer, command, machine, tmp_path, monkeypatch
):
    assert "Training on " in trainer(*command("stage1", tmp_path, steps=1)).err
    machine("NVIDIA A100, 535.104.05, 8.0")
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(MoozyError):
        train_rank(tmp_path, job="7")
    status = RunFolder(tmp_path).recorded_status()
    assert status.state == "failed"
    assert "driver, version 535, is too old" in status.message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("disturbance", "exit_status", "state", "said"),
    [
        ("os._exit(1)", 2, "failed", "Process 1 ended suddenly, with status 1."),
        ("{}['key']", 2, "failed", "in disturbed\n"),
        pytest.param(
            f"os.kill(os.getppid(), {signal.SIGTERM:d}); [time.sleep(0.01) for _ in "
            "iter(stop.file.exists, True)]",
            130,
            "stopped",
            "The same command resumes it.",
            marks=ONLY_POSIX,
        ),
    ],
    ids=["killed", "raising", "asked to stop"],
)
def test_processes_never_end_silently(command, tmp_path, disturbance, exit_status, state, said):
    (tmp_path / "sitecustomize.py").write_text(AT_UPDATE_2.format(disturbance))
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    arguments = [*command("stage1", tmp_path / "run", "runtime.device=cpu"), "--processes=2"]
    done = subprocess.run(
        [sys.executable, "-m", "moozy_trainer", *arguments],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert said in done.stderr + done.stdout
    assert (done.returncode, RunFolder(tmp_path / "run").status().state) == (exit_status, state)
