"""Training on two nodes, which are two network namespaces joined by a virtual cable."""

import os
import socket
import subprocess
import sys
import time
from datetime import timedelta

import psutil
import pytest
import torch

from moozy_trainer.engine import ranks
from napari_moozy.cohort.workers import worker_environments
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.store.training_run.folder import RunFolder

ADDRESSES = "192.0.2.1", "192.0.2.2"  # These are for examples, and exist only in the namespaces.


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


@pytest.fixture
def nodes():
    names = [f"moozy-{os.getpid()}-{number}" for number in range(2)]
    try:
        for name in names:
            ip("netns", "add", name)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("Network namespaces need Linux, iproute2 and root.")
    try:
        ip(
            "-n",
            names[0],
            "link",
            "add",
            "cable",
            "type",
            "veth",
            "peer",
            "cable",
            "netns",
            names[1],
        )
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            for link in ("cable", "lo"):
                ip("-n", name, "link", "set", link, "up")
        yield names
    finally:
        for name in names:
            for pid in subprocess.check_output(["ip", "netns", "pids", name]).split():
                psutil.Process(int(pid)).kill()
            ip("netns", "delete", name)


@pytest.mark.slow
def test_two_nodes_give_the_weights_of_one_process_even_after_a_kill(
    nodes, trainer, command, tmp_path
):
    def arguments(name):
        return command(
            "stage2", tmp_path / name, "runtime.save_every=3", "runtime.device=cpu", steps=40
        )

    def start():
        meeting = "--nnodes=2", f"--master-addr={ADDRESSES[0]}", "--master-port=29500"
        torchrun = sys.executable, "-m", "torch.distributed.run", *meeting
        return [
            subprocess.Popen(
                [
                    "ip",
                    "netns",
                    "exec",
                    name,
                    *torchrun,
                    f"--node-rank={rank}",
                    "-m",
                    "moozy_trainer",
                    *arguments("two"),
                ],
                env=os.environ | {"GLOO_SOCKET_IFNAME": "cable"},
            )
            for rank, name in enumerate(nodes)
        ]

    run, (first, second) = RunFolder(tmp_path / "two"), start()
    while len(run.metrics()) < 4:
        assert (first.poll(), second.poll()) == (None, None)
        time.sleep(0.005)
    for process in (*psutil.Process(second.pid).children(recursive=True), second):
        process.kill()
    assert (first.wait(120) != 0, second.wait() != 0, run.status().state) == (True, True, "failed")
    assert [node.wait(240) for node in start()] == [0, 0]
    status = run.status()
    assert (status.state, 3 <= status.resumed_from < 40, len(status.ranks)) == ("finished", True, 2)
    assert trainer(*arguments("one")).status == 0
    two, one = (read_tensors(max(tmp_path.glob(f"{it}/checkpoints/*.pt"))) for it in ("two", "one"))
    torch.testing.assert_close(two["stage"], one["stage"], atol=1e-5, rtol=0)


@pytest.mark.slow
def test_a_rank_that_is_left_alone_says_so_before_it_reads_anything(trainer, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for name, value in {
        "RANK": 0,
        "WORLD_SIZE": 2,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(ranks, "_MEETING", timedelta(seconds=1))
    done = trainer("run", "stage1-tiny", "-o", tmp_path / "run", "--features", tmp_path / "none")
    assert (done.status, f"cannot reach the other 1 at 127.0.0.1:{port}" in done.err) == (2, True)


def test_workers_share_the_cores_that_slurm_gave(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert [it["OMP_NUM_THREADS"] for it in worker_environments(2, [])] == ["4", "4"]
