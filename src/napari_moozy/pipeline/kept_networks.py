"""Let a long-lived worker hold its latest networks, so that it loads each only once."""

from collections.abc import Callable
from typing import Any, TypeVar

Network = TypeVar("Network")
_kept: dict[str, tuple[str, Any]] | None = None


def keep_networks() -> None:
    """Keep networks from now on. Callers then share them, and so must take turns."""
    global _kept
    _kept = {}


def kept_or_loaded(role: str, checksum: str, load: Callable[[], Network]) -> Network:
    """Give the network that was last loaded in this role if it has these weights, or load it."""
    if _kept is None:
        return load()
    if role not in _kept or _kept[role][0] != checksum:
        _kept.pop(role, None)  # First, as two may not fit in the memory.
        _kept[role] = checksum, load()
    return _kept[role][1]
