"""Carry on with smaller pieces when memory runs out."""

from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an error type for this."""
    words = ("out of memory", "can't allocate memory")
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
