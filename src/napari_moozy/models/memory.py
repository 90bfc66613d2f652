"""Use memory well, and carry on with smaller pieces when it runs out."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")


@cache
def reuse_freed_blocks() -> None:
    """Make glibc keep large freed blocks, or it pays a page fault for each reuse.

    Its idea of large rises to the largest block that it has freed, up to 32 MiB.
    """
    np.empty(31 * 2**20, np.uint8)


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether torch ran out of memory. Only CUDA has an error type for that."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
    return isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)


def shrinking(work: Callable[[int], Result], size: int, least: int = 64) -> tuple[Result, int]:
    """Run ``work(size)``, halving the size until it fits. Give the result and that size."""
    while True:
        try:
            return work(size), size
        except RuntimeError as error:
            if size <= least or not is_out_of_memory(error):
                raise
        size = max(least, size // 2)
