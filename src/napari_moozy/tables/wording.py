"""Word lists and counts for the messages about a table."""

from collections.abc import Callable, Iterable, Mapping

Say = Callable[[str], None]
"""This tells the user something that does not stop the work."""

_MAX_LISTED = 8


def listed(items: Iterable[str]) -> str:
    """Join the first few items with commas, and count the rest."""
    every = list(items)
    more = f" and {len(every) - _MAX_LISTED:,} more" if len(every) > _MAX_LISTED else ""
    return ", ".join(every[:_MAX_LISTED]) + more


def counted(counts: Mapping[str, int]) -> str:
    """Word some counts, as in "high (20), low (18)"."""
    return listed(f"{name} ({count:,})" for name, count in sorted(counts.items()))
