"""Find the fastest way in which this CPU encodes a slide's patches faithfully.

Nothing tells that but a trial: on some CPUs int8 is no faster than fp32, and what rounding loses
depends on the weights and on the tissue.
"""

import hashlib
import json
import math
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from pydantic import TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.models.patch.descriptor import DESCRIPTOR_NAME
from napari_moozy.pipeline.features.patch_runner import CHECKED_PATCHES, PatchRunner
from napari_moozy.pipeline.plan import SlidePlan
from napari_moozy.records import EncoderIdentity, Progress
from napari_moozy.store.files.atomic import write_atomically
from napari_moozy.store.files.user_folders import cache_folder

MODES = ("fp32", "bf16", "int8", "int8+bf16")
"""The most exact comes first. The last has int8 in the linear layers, and bf16 in attention."""
_LEAST_GAIN = 1.15  # Less is not worth any error, and may be chance.
_TURNS = 3
Runners = Callable[[str], PatchRunner]


def fastest_faithful(
    plan: SlidePlan, encoder: EncoderIdentity, runner_in: Runners, progress: Progress
) -> str:
    """Name the fastest mode that passes the check against fp32 on this slide."""
    if encoder.name == DESCRIPTOR_NAME:  # It has no network to speed up.
        return "fp32"
    seconds = _timings(plan, encoder, runner_in, progress)
    for mode in sorted(seconds, key=seconds.__getitem__):
        if mode in MODES and seconds[mode] * _LEAST_GAIN < seconds.get("fp32", 0):
            progress(f"Checking {mode} against fp32", 0, 0)
            with suppress(MoozyError):
                runner_in(mode).require_faithful(plan)
                return mode
    return "fp32"


def _timings(
    plan: SlidePlan, encoder: EncoderIdentity, runner_in: Runners, progress: Progress
) -> dict[str, float]:
    """Give each usable mode's time. It is measured once, so that all runs here choose alike."""
    file = _file_for(encoder)
    with suppress(OSError, ValueError):
        return TypeAdapter(dict[str, float]).validate_json(file.read_bytes())
    assert plan.slide is not None
    modes = [mode for mode in MODES if "bf16" not in mode or has_bf16()]
    seconds: dict[str, float] = {}
    for turn in range(_TURNS):
        for mode in modes:
            progress("Timing this processor, once", turn, _TURNS)
            runner, started = runner_in(mode), time.perf_counter()
            with suppress(MoozyError):  # This build of torch cannot run it.
                list(runner.features(plan.slide, plan.grid, plan.first(CHECKED_PATCHES)))
                seconds[mode] = min(seconds.get(mode, math.inf), time.perf_counter() - started)
    if "fp32" in seconds:
        with suppress(OSError):
            write_atomically(file, json.dumps(seconds).encode())
    return seconds


def has_bf16() -> bool:
    """Tell whether torch has fast bfloat16 products here. Its others are too slow even to time."""
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _file_for(encoder: EncoderIdentity) -> Path:
    machine = platform.node(), torch.backends.cpu.get_cpu_capability()  # Nodes may share a cache.
    key = hashlib.sha256(ascii((encoder, machine, torch.__version__)).encode())
    return cache_folder() / "precisions-1" / f"{key.hexdigest()[:32]}.json"
