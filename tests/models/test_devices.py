"""The choice of a device, on mock cards and drivers."""

import logging

import distributed
import pytest
import torch
from gpu_mocks import forget_gpu
from support import CONFORMANCE_CASE, SMALL

from moozy_trainer.engine.devices import choose_for_rank
from napari_moozy import MoozyError
from napari_moozy.cohort.workers import Workers, _local_cluster
from napari_moozy.models import gpus
from napari_moozy.models.device import Compute, choose_compute, compute_as_before
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import no_progress

V100 = "Tesla V100, 580.65.06, 7.0"
A100_OLD_DRIVER = "NVIDIA A100, 535.104.05, 8.0"
RTX = "GeForce RTX 4060, 581.29, 8.9"
CPU = Compute("cpu", "fp32")


@pytest.mark.parametrize(
    ("card", "cuda", "is_reported", "cause", "fix"),
    [
        (V100, "13.0", True, "V100 (compute capability 7.0) is too old", "whl/cu126'"),
        (A100_OLD_DRIVER, "13.0", False, "driver, version 535, is too old", "whl/cu126'"),
        (RTX, None, False, "built without CUDA", "whl/cu130'"),
        ("GTX 1080, 581.29, 6.1", None, False, "built without CUDA", "whl/cu126'"),
        ("RTX 4060, 560.94, 8.9", None, False, "built without CUDA", "whl/cu126'"),
        ("RTX 5090, 572.16, 12.0", "13.0", False, "version 572, is too old", "driver to 580"),
        ("RTX 5090, 581.29, 12.0", "12.6", True, "is too new", "whl/cu130'"),
        ("Tesla T4, 470.82.01", "13.0", False, "version 470, is too old", "driver to 525"),
        ("Tesla K80, 470.82.01, 3.7", "13.0", False, "too old for any torch", "newer card"),
        (RTX, "13.0", False, "4060 (it finds no device)", "nvidia-smi"),
    ],
)
def test_each_unusable_card_gets_its_cause_and_fix(machine, card, cuda, is_reported, cause, fix):
    machine(card, cuda=cuda, is_reported=is_reported)
    gpu = gpus.find_gpu()
    assert gpu.device is None
    assert cause in gpu.problem.cause
    assert fix in gpu.problem.fix


def test_auto_leaves_a_card_with_no_kernels_and_says_so_once(machine, caplog):
    machine(V100, is_reported=True)
    assert choose_compute() == choose_compute() == CPU
    assert compute_as_before(AnalysisOptions(device="cuda", precision="bf16")) == CPU
    (warning,) = caplog.messages
    assert warning.startswith("The CPU is used, which is much slower. The Tesla V100")
    assert "whl/cu126" in warning


def test_asking_for_that_card_is_refused(machine, cli, tmp_path):
    machine(V100, is_reported=True)
    run = cli("analyze", *CONFORMANCE_CASE, "-o", tmp_path, "--model", SMALL, "--device", "cuda")
    assert run.status == 2
    assert "V100 (compute capability 7.0) is too old" in run.err
    assert run.err.endswith("whl/cu126'. Or else use cpu. See --device.\n")


def test_a_card_that_passes_is_used_and_one_that_miscounts_is_not(machine, monkeypatch, caplog):
    machine(RTX, is_reported=True, failure=None)
    assert (choose_compute(), caplog.messages) == (Compute("cuda", "bf16"), [])
    forget_gpu()
    monkeypatch.setattr(gpus, "_trial_sum", lambda device: 0.0)
    assert choose_compute() == CPU
    assert "wrong sum" in caplog.text


def test_a_failing_gpu_of_another_maker_is_left_too(machine, monkeypatch, caplog):
    machine(cuda=None, is_reported=True, failure="HIP error: invalid device function")
    assert choose_compute() == CPU
    machine(failure="MPS backend out of memory")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_compute() == CPU
    assert "(HIP error: invalid device function)" in caplog.messages[0]
    assert "Mac's GPU (MPS backend out of memory)" in caplog.messages[1]


def test_nothing_is_said_of_a_card_that_is_not_wanted(machine, monkeypatch, caplog):
    machine(A100_OLD_DRIVER)
    assert choose_compute("cpu") == CPU
    assert choose_compute(precision="int8").device == "cpu"
    assert gpus.find_gpu.cache_info().misses == 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (choose_compute(), caplog.messages) == (CPU, [])


@pytest.mark.parametrize("visible", ["1", "GPU-1f"])
def test_the_card_that_is_named_is_the_visible_one(machine, monkeypatch, visible):
    machine(RTX, V100, is_reported=True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert "V100" in gpus.find_gpu().problem.cause


def test_doctor_notices_a_card_beside_a_torch_with_no_cuda(machine, cli):
    machine(RTX, cuda=None)
    run = cli("doctor")
    assert run.status == 0
    assert "note   GPU      This torch was built without CUDA" in run.out
    assert "install torch torchvision --index-url https://download.pytorch.org/whl/cu130" in run.out


@pytest.mark.parametrize(
    "given", ["SLURM_JOB_GPUS=0", "SLURM_GPUS_PER_NODE=a100:2", "CUDA_VISIBLE_DEVICES=0"]
)
def test_a_run_that_was_given_gpus_does_not_slip_onto_the_cpu(machine, monkeypatch, caplog, given):
    machine(A100_OLD_DRIVER)
    monkeypatch.setenv(*given.split("="))
    with pytest.raises(MoozyError, match=rf"given GPUs \({given}\).*version 535.*cu126"):
        choose_for_rank("auto", "auto", 1)
    assert choose_for_rank("cpu", "auto", 1) == CPU
    assert "but its runtime.device is cpu" in caplog.text


def test_a_run_that_was_given_none_may_fall_back_but_only_alone(machine, monkeypatch, caplog):
    machine(V100, V100, is_reported=True)
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "0")
    assert choose_for_rank("auto", "auto", 1) == CPU
    assert "V100" in caplog.text
    with pytest.raises(MoozyError, match=r"no usable cuda device\. The Tesla V100"):
        choose_for_rank("auto", "auto", 2)


def test_an_unusable_card_does_not_limit_the_workers(machine, monkeypatch):
    monkeypatch.setattr(distributed, "SpecCluster", lambda workers, *_, **__: workers)
    machine(V100, is_reported=True)
    assert len(_local_cluster(3)) == 3
    machine(RTX, is_reported=True, failure=None)
    with pytest.raises(MoozyError, match="more than the 1 GPU"):
        _local_cluster(3)
    assert len(_local_cluster(4, "cpu")) == 4


def test_a_task_that_slurm_shows_only_its_own_card_takes_that_one(machine, monkeypatch):
    machine(RTX, is_reported=True, failure=None)
    monkeypatch.setenv("LOCAL_RANK", "3")
    with pytest.raises(MoozyError, match="has 1 GPUs"):
        choose_for_rank("auto", "fp32", 4)
    monkeypatch.setenv("SLURM_GPUS_PER_TASK", "1")
    assert choose_for_rank("auto", "fp32", 4).device == "cuda"


@pytest.mark.slow
def test_a_workers_warning_reaches_the_user_once(caplog):
    def job(number, progress):
        logging.getLogger("napari_moozy.models.device").warning("The CPU is used.")
        return number

    assert dict(Workers(count=1).run(job, [1, 2], no_progress)) == {1: 1, 2: 2}
    assert caplog.messages.count("On a worker: The CPU is used.") == 1
