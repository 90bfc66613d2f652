"""Use memory well, and carry on with smaller pieces when it runs out."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")


@cache
def reuse_freed_blocks() -> None:
    """glibc gives large blocks back to the system, and then pays a page fault for each reuse.

    Its idea of large rises to the largest that it has freed, up to 32 MiB.
    """
    np.empty(31 * 2**20, np.uint8)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an error type for this."""
    words = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
    return isinstance(error, RuntimeError) and any(each in str(error) for each in words)


def shrinking(work: Callable[[int], Result], size: int, least: int = 64) -> tuple[Result, int]:
    """``work(size)``, with the size halved until it fits. Also gives the size that did."""
    while True:
        try:
            return work(size), size
        except RuntimeError as error:
            if size <= least or not is_out_of_memory(error):
                raise
        size = max(least, size // 2)
