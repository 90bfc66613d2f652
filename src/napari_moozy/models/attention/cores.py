"""Share independent tiles among a CPU's cores.

That beats splitting each small operation among them: no core waits for another, and a tile stays in
one core's cache.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

_MOST_THREADS = 8  # Python runs one at a time, between torch's operations.
_LEAST_TILES_A_THREAD = 4


@contextmanager
def mapping_on_cores(device: torch.device, tiles: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Give a ``map`` for about so many tiles at a time, which takes no gradient."""
    cores = torch.get_num_threads()
    cores_each = math.ceil(cores / max(1, min(_MOST_THREADS, tiles // _LEAST_TILES_A_THREAD)))
    if device.type != "cpu" or cores // cores_each == 1:
        yield map
        return
    is_inference = torch.is_inference_mode_enabled()

    def start_thread() -> None:
        torch.get_num_threads()  # The first call sets a thread's count, which would undo ours.
        torch.set_num_threads(cores_each)
        torch.set_flush_denormal(True)

    def call(work: Callable[..., Any], *arguments: Any) -> Any:
        with torch.inference_mode(is_inference), torch.no_grad():
            return work(*arguments)

    pool = ThreadPoolExecutor(cores // cores_each, initializer=start_thread)
    try:
        yield lambda work, *items: pool.map(partial(call, work), *items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # New threads start from the latest setting.
