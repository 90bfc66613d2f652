"""Run each contender in a fresh process, in turns, and report time and peak memory."""

import io
import os
import platform
import resource
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parent / ".peers"

Contender = Callable[[], Callable[[], Any]]
"""Loads what it needs, untimed, and returns the work to be timed."""


@dataclass(frozen=True)
class Measured:
    """This holds what one contender's work cost, and the value that it gave."""

    seconds: float
    peak_gb: float  # resident memory of the whole process, imports and weights included
    value: Any
    gpu_gb: float = 0.0  # the most that torch reserved


def install_peer(requirement: str) -> None:
    """Install a peer into a folder of its own: peers have other licences than ours."""
    name = requirement.partition("==")[0].replace("-", "_")
    if not any(PEERS.glob(f"{name}-*.dist-info")):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", PEERS, requirement], check=True)
    if str(PEERS) not in sys.path:
        sys.path.append(str(PEERS))


def unpack_release(folder: Path) -> None:
    """Take the first release's ``src`` and ``trainer`` from git, into a folder."""
    command = ["git", "archive", "9a7fa34", "src", "trainer"]
    archive = subprocess.check_output(command, cwd=Path(__file__).absolute().parents[1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")


def compare(contenders: Mapping[str, Contender], repeats: int) -> dict[str, Measured]:
    """Run the contenders in turns, and give the median time and the highest peak of each."""
    runs: dict[str, list[Measured]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                run = process.submit(_measure, contender).result()
            runs[name].append(run)
            print(f"  {name}: {run.seconds:.3g} s, {run.peak_gb:.2f} GB", file=sys.stderr)
    return {
        name: Measured(
            statistics.median(run.seconds for run in repeated),
            max(run.peak_gb for run in repeated),
            repeated[0].value,
            max(run.gpu_gb for run in repeated),
        )
        for name, repeated in runs.items()
    }


def matrix_products(device: str) -> tuple[Contender, float]:
    """Give a contender that shows what the machine can do, and its floating-point operations."""
    side, count = (2048, 12) if device == "cpu" else (8192, 200)
    return partial(_products, device, side, count), 2 * side**3 * count


def _products(device: str, side: int, count: int) -> Callable[[], Any]:
    import torch

    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    left, right, product = torch.randn(3, side, side, device=device, dtype=dtype)

    def work(count: int = count) -> float:
        for _ in range(count):
            torch.mm(left, right, out=product)
        return float(product[0, 0])

    work(2)
    return work


class Rates:
    """This runs contenders in turns with matrix products, to give their speed as a share."""

    def __init__(self, device: str) -> None:
        self._products, self._operations = matrix_products(device)
        self.per_second = 0.0

    def compare(self, contenders: Mapping[str, Contender], repeats: int) -> list[Measured]:
        """Measure the contenders, in their order, and note the machine's rate meanwhile."""
        products, *others = compare({"products": self._products, **contenders}, repeats).values()
        self.per_second = self._operations / products.seconds
        return others

    def share(self, operations: float, seconds: float) -> str:
        """Describe some work's rate as a share of that of the latest matrix products."""
        share = operations / seconds / self.per_second
        return f"{share:.0%} of {self.per_second / 1e9:,.0f} GFLOP/s"


def verdict(met: bool) -> str:
    """Say whether a target was met, in capitals if not."""
    return "met" if met else "MISSED"


def machine() -> str:
    """Describe this machine in a line."""
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


def _measure(contender: Contender) -> Measured:
    with tempfile.TemporaryDirectory() as cache:  # A cold one: results are cached too.
        os.environ["NAPARI_MOOZY_CACHE"] = cache
        work = contender()
        start = time.perf_counter()
        value = work()
        seconds = time.perf_counter() - start
    torch = sys.modules.get("torch")
    gpu_bytes = torch.cuda.max_memory_reserved() if torch and torch.cuda.is_initialized() else 0
    return Measured(seconds, _peak_bytes() / 1e9, value, gpu_bytes / 1e9)


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts from the parent's peak.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
