"""Run each contender in a fresh process, in turns, and report time and peak memory."""

import os
import platform
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parent / ".peers"

Contender = Callable[[], Callable[[], Any]]
"""Loads what it needs, untimed, and returns the work to be timed."""


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float  # resident memory of the whole process, imports and weights included
    value: Any


def install_peer(requirement: str) -> None:
    """Into a folder of its own: peers have other licences, and stay out of the venv."""
    name = requirement.partition("==")[0].replace("-", "_")
    if not any(PEERS.glob(f"{name}-*.dist-info")):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", PEERS, requirement], check=True)
    if str(PEERS) not in sys.path:
        sys.path.append(str(PEERS))


def compare(contenders: Mapping[str, Contender], repeats: int) -> dict[str, Measured]:
    """The median time and the highest peak of each."""
    runs: dict[str, list[Measured]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                runs[name].append(run := process.submit(_measure, contender).result())
            print(f"  {name}: {run.seconds:.3g} s, {run.peak_gb:.2f} GB", file=sys.stderr)
    return {
        name: Measured(
            statistics.median(run.seconds for run in each),
            max(run.peak_gb for run in each),
            each[0].value,
        )
        for name, each in runs.items()
    }


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


def _measure(contender: Contender) -> Measured:
    work = contender()
    start = time.perf_counter()
    value = work()
    seconds = time.perf_counter() - start
    return Measured(seconds, _peak_bytes() / 1e9, value)


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts from the parent's peak.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
