"""Measure each rank's speed and memory, and the time that a run has left."""

import socket
import sys
import time

import psutil
import torch

from moozy_trainer.engine.ranks import Ranks
from napari_moozy.store.training_run.folder import RankStatus


class Throughput:
    """Every rank makes one as it begins, and calls ``note`` after each update."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._places = ranks.gather([(_device_name(ranks.device), socket.gethostname())])
        self._started = time.monotonic()
        self._updates = self._samples = 0
        self._seconds = 0.0
        self.ranks: list[RankStatus] = []

    def note(self, samples: int, seconds: float) -> None:
        """Count this rank's part of an update, and learn how the others fare."""
        self._updates += 1
        self._samples += samples
        self._seconds += seconds
        figures = torch.zeros(self._ranks.count, 2)
        own = self._samples / self._seconds, _peak_bytes(self._ranks.device) / 1e9
        figures[self._ranks.rank] = torch.tensor(own)
        pairs = zip(self._places, self._ranks.sum(figures).tolist(), strict=True)
        self.ranks = [
            RankStatus(device=device, host=host, samples_per_second=speed, peak_memory_gb=memory)
            for (device, host), (speed, memory) in pairs
        ]

    def seconds_for(self, updates: int) -> float | None:
        """Estimate the time of so many more updates, with their saving and validation."""
        elapsed = time.monotonic() - self._started
        return elapsed / self._updates * updates if self._updates else None


def _device_name(device: torch.device) -> str:
    if device.type != "cuda":
        return f"{device.type} ({torch.get_num_threads()} threads)"
    return f"cuda:{torch.cuda.current_device()} ({torch.cuda.get_device_name()})"


def _peak_bytes(device: torch.device) -> int:
    """Give the most memory that the process has held, on its GPU if it has one."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved()
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource  # Windows has none.

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
