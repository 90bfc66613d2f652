"""Choose a rank's device. A run that was meant for GPUs never slips onto the CPU."""

import logging
import os

import torch

from napari_moozy.errors import MoozyError
from napari_moozy.models.device import Compute, choose_compute
from napari_moozy.models.gpus import find_gpu
from napari_moozy.models.nvidia import are_cards_hidden

_SLURM_COUNTS = ("SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK", "SLURM_GPUS")
_CARD_LISTS = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS")


def choose_for_rank(device: str, precision: str, ranks: int) -> Compute:
    """Resolve the recipe's device and precision for this process, one of so many ``ranks``."""
    given = _given_gpus()
    if device == "cpu":
        if given:
            unused = f"This run was given GPUs ({given}), but its runtime.device is cpu."
            logging.getLogger(__name__).warning(unused)
        return choose_compute("cpu", precision)
    if torch.cuda.is_available():
        _take_own_card()
        if ranks > 1:  # One that fell back alone would wait for the others in another protocol.
            device = "cuda"
    gpu = find_gpu()
    if given and gpu.device != "cuda":
        cause = gpu.problem or "torch finds none. Check with nvidia-smi that this machine has one."
        raise MoozyError(
            f"This run was given GPUs ({given}), but cannot use them. {cause} Or else choose the "
            "cpu.",
            settings=["device"],
        )
    if device == "auto" and gpu.device == "mps":
        device = "cpu"  # MPS has neither collectives nor float64.
    return choose_compute(device, precision)


def _take_own_card() -> None:
    gpus, local_rank = torch.cuda.device_count(), int(os.environ.get("LOCAL_RANK", 0))
    if gpus == 1 and os.environ.get("SLURM_GPUS_PER_TASK", "").split(":")[-1] == "1":
        return  # Slurm shows each task only the card that is its own.
    if local_rank >= gpus:
        raise MoozyError(f"This machine has {gpus} GPUs. Use at most that many processes on it.")
    if local_rank:  # The first is torch's own choice, and its trial words any failure.
        torch.cuda.set_device(local_rank)


def _given_gpus() -> str | None:
    """Quote the variable by which a scheduler or the user gave this run GPUs, if there is one."""
    names = [name for name in _SLURM_COUNTS if os.environ.get(name, "0").split(":")[-1] != "0"]
    names += _CARD_LISTS if are_cards_hidden() else (*_CARD_LISTS, "CUDA_VISIBLE_DEVICES")
    return next((f"{name}={os.environ[name]}" for name in names if os.environ.get(name)), None)
