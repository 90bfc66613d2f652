"""Ranks are the processes that train together, as torchrun's variables describe them."""

import os
import socket
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import FileStore  # type: ignore[attr-defined]

from moozy_trainer.engine.devices import choose_for_rank
from napari_moozy.errors import MoozyError
from napari_moozy.limits import usable_cores
from napari_moozy.models.device import Compute

Item = TypeVar("Item")
_MEETING = timedelta(minutes=5)  # On a shared disk, a rank can take minutes to import torch.
_PATIENCE = timedelta(hours=2)  # The others wait while one rank validates or saves.


def rank_and_count() -> tuple[int, int]:
    """Give this process's rank, and the number of ranks."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@dataclass(frozen=True)
class Ranks:
    """This is one rank among all. Each must call ``sum``, ``any`` and ``gather`` in step."""

    rank: int
    count: int
    compute: Compute
    group: Any = None  # torch's, of all the ranks

    @property
    def leads(self) -> bool:
        """The first rank leads: it alone writes files."""
        return self.rank == 0

    @property
    def device(self) -> torch.device:
        """This rank computes on this device."""
        return torch.device(self.compute.device)

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """Give this rank's share of the items."""
        return items[self.rank :: self.count]

    def sum(self, values: Tensor | Sequence[float]) -> Tensor:
        """Add up values over all ranks, in float64."""
        total = torch.as_tensor(values, dtype=torch.float64, device=self.device).clone()
        if self.count > 1:
            dist.all_reduce(total, group=self.group)
        return total

    def any(self, condition: object) -> bool:
        """Tell whether a condition holds on any rank."""
        return bool(self.sum([bool(condition)]).item())

    def gather(self, items: list[Item]) -> list[Item]:
        """Join the lists of all ranks, in the order of the ranks."""
        if self.count == 1:
            return items
        parts: list[list[Item]] = [[] for _ in range(self.count)]
        dist.all_gather_object(parts, items, group=self.group)
        return [item for part in parts for item in part]


@contextmanager
def joined_ranks(device: str, precision: str, meeting_file: Path | None = None) -> Iterator[Ranks]:
    """Choose this rank's device, and connect it with the others for a while.

    They meet through ``meeting_file``, or else at the address that torchrun's variables give.
    """
    rank, count = rank_and_count()
    compute = choose_for_rank(device, precision, count)
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    group = _meet(rank, count, compute, meeting_file) if count > 1 else None
    yield Ranks(rank, count, compute, group)
    # Not after an error: NCCL would wait here for ranks that are waiting for this one.
    if count > 1:
        dist.destroy_process_group()


def require_distributed() -> None:
    """Refuse several processes where torch cannot connect them."""
    if not (dist.is_available() and (dist.is_gloo_available() or dist.is_nccl_available())):
        raise MoozyError("This build of torch cannot connect processes. Train with one.")


def _meet(rank: int, count: int, compute: Compute, meeting_file: Path | None) -> Any:
    """Connect the ranks and exchange a number, with little patience. Give a group that has more."""
    require_distributed()
    has_nccl = compute.device == "cuda" and dist.is_nccl_available()  # Windows has none.
    try:
        store = FileStore(str(meeting_file), count) if meeting_file else None
        backend = "nccl" if has_nccl else "gloo"
        dist.init_process_group(backend, timeout=_MEETING, world_size=count, rank=rank, store=store)
        Ranks(rank, count, compute).any(True)
        return dist.new_group(timeout=_PATIENCE)
    except (RuntimeError, ValueError) as error:
        place = "{MASTER_ADDR}:{MASTER_PORT}".format_map(defaultdict(str, os.environ))
        raise MoozyError(
            f"Rank {rank} on {socket.gethostname()} cannot reach the other {count - 1} at "
            f"{meeting_file or place} ({str(error).splitlines()[0]}). Check that all of them "
            "started, and that no firewall parts the nodes. Where a node has several networks, "
            "name the shared one in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME."
        ) from error
