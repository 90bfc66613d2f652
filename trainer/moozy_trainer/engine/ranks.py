"""The processes that train together, as torchrun's variables describe them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from napari_moozy.errors import MoozyError
from napari_moozy.models.device import Compute, available_devices, choose_compute

Item = TypeVar("Item")
_PATIENCE = timedelta(hours=2)  # The others wait while one rank validates or saves.


def rank_and_count() -> tuple[int, int]:
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@dataclass(frozen=True)
class Ranks:
    rank: int
    count: int
    compute: Compute

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def device(self) -> torch.device:
        return torch.device(self.compute.device)

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.count]

    def sum(self, values: Tensor | Sequence[float]) -> Tensor:
        """Over all ranks, in float64."""
        total = torch.as_tensor(values, dtype=torch.float64, device=self.device).clone()
        if self.count > 1:
            dist.all_reduce(total)
        return total

    def gather(self, items: list[Item]) -> list[Item]:
        if self.count == 1:
            return items
        parts: list[list[Item]] = [[] for _ in range(self.count)]
        dist.all_gather_object(parts, items)
        return [item for part in parts for item in part]


@contextmanager
def joined_ranks(device: str, precision: str) -> Iterator[Ranks]:
    rank, count = rank_and_count()
    if device == "auto" and "cuda" not in available_devices():
        device = "cpu"  # MPS has neither collectives nor float64.
    compute = choose_compute(device, precision)
    if compute.device == "cuda":
        gpus, local_rank = torch.cuda.device_count(), int(os.environ.get("LOCAL_RANK", 0))
        if local_rank >= gpus:
            raise MoozyError(
                f"This machine has {gpus} GPUs. Use at most that many processes on it."
            )
        torch.cuda.set_device(local_rank)
    if count > 1:
        dist.init_process_group("nccl" if compute.device == "cuda" else "gloo", timeout=_PATIENCE)
    yield Ranks(rank, count, compute)
    # Not after an error: NCCL would wait here for ranks that are waiting for this one.
    if count > 1:
        dist.destroy_process_group()
