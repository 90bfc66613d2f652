"""Choose where the networks run, and in what precision."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from napari_moozy.errors import MoozyError
from napari_moozy.models.attention.fused import OFF_SWITCH
from napari_moozy.models.gpus import find_gpu
from napari_moozy.models.memory import is_out_of_memory, reuse_freed_blocks
from napari_moozy.models.nvidia import DeviceProblem
from napari_moozy.options import AnalysisOptions

_USE_LESS_MEMORY = "use the CPU, or fewer patches"


@dataclass(frozen=True)
class Compute:
    """This names a device (cpu, cuda or mps) and a precision (fp32, bf16, int8 or fast)."""

    device: str
    precision: str

    @property
    def method(self) -> str:
        """This names the kind of attention, whose results are cached apart to be compared."""
        return "fused" if self.device == "cuda" and not os.environ.get(OFF_SWITCH) else "portable"

    def autocast(self) -> torch.autocast:
        """Give the context in which a forward pass has this precision."""
        return torch.autocast(self.device, torch.bfloat16, enabled="bf16" in self.precision)

    @contextmanager
    def running(self, fix: str = _USE_LESS_MEMORY) -> Iterator[None]:
        """Wrap all work of the networks. A lack of memory becomes an error that offers ``fix``."""
        reuse_freed_blocks()
        # Far patches get weights so small that they are denormal, which CPUs handle slowly.
        torch.set_flush_denormal(True)
        try:
            yield
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise MoozyError(
                f"The {self.device} device ran out of memory. Close other programs that use it, or "
                f"{fix}.",
                settings=["device", "max_patches"] if fix == _USE_LESS_MEMORY else [],
            ) from error
        finally:
            torch.set_flush_denormal(False)


def available_devices() -> list[str]:
    """List the devices that work on this machine, fastest first."""
    gpu = find_gpu().device
    return [gpu, "cpu"] if gpu else ["cpu"]


def choose_compute(device: str = "auto", precision: str = "auto") -> Compute:
    """Resolve "auto", and refuse a device or a precision that cannot be used here.

    If a GPU is present but unusable, "auto" takes the CPU and logs a warning.
    """
    if precision == "int8" and device not in ("auto", "cpu"):
        raise MoozyError(
            f"int8 is for the CPU. Choose another precision, or leave {device} out.",
            settings=["precision", "device"],
        )
    if device == "auto":
        device = "cpu" if precision == "int8" else _best_device()
    elif not _is_usable(device):
        why = f" {problem}" if (problem := find_gpu().problem) else ""
        use = "Or else use" if problem else "Use"
        others = " or ".join(available_devices())
        raise MoozyError(
            f"This machine has no usable {device} device.{why} {use} {others}.", settings=["device"]
        )
    if precision == "auto" or (precision == "fast" and device != "cpu"):
        native = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bf16" if native else "fp32"
    elif precision not in ("fp32", "bf16", "int8", "fast"):
        raise MoozyError(f"{precision!r} is not a precision. Use auto, fp32, bf16, int8 or fast.")
    return Compute(device, precision)


def compute_as_before(options: AnalysisOptions) -> Compute:
    """Compute as a case was analysed, so that rounding does not pass for a change.

    If that device is absent, the best one here is taken.
    """
    if _is_usable(options.device):
        return Compute(options.device, options.precision)
    return choose_compute()


def _is_usable(device: str) -> bool:
    return device == "cpu" or device == find_gpu().device  # Work on the CPU leaves the GPU alone.


def _best_device() -> str:
    if problem := find_gpu().problem:
        _warn_once(problem)
    return available_devices()[0]


@cache
def _warn_once(problem: DeviceProblem) -> None:
    logging.getLogger(__name__).warning(f"The CPU is used, which is much slower. {problem}")
