"""Measure what a cache holds, and remove what was used least lately.

Only files with the very names that we give are counted, as the folder may also hold a user's own.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_moozy.store.files.litter import ABANDONED_AFTER_S, remove_drafts

_KEY = "[0-9a-f]{32}"
_PART = re.compile(rf"{_KEY}\.h5")
# Each kind has a folder, and a form for the names in it. An entry of features is a folder of parts.
KINDS = {
    "Patch features": ("features", re.compile(_KEY)),
    "Results": ("results", _PART),
    "Cohort maps": ("maps-1", re.compile(rf"{_KEY}-.+\.npy")),
    "Checksums": ("fingerprints-1", re.compile(_KEY * 2)),
}


@dataclass(frozen=True)
class Entry:
    """An entry is one thing that can be computed again, such as a slide's features."""

    kind: str
    path: Path
    files: tuple[Path, ...]
    size_bytes: int
    used_at: float


def mark_used(path: Path) -> None:
    """Put an entry last in the line for removal. Disks do not reliably note when a file is read."""
    with suppress(OSError):
        os.utime(path)


def entries_in(cache: Path) -> Iterator[Entry]:
    """Yield a cache's entries. One that another program removes meanwhile is passed over."""
    for kind, (folder, form) in KINDS.items():
        for path in _named(cache / folder, form):
            with suppress(OSError):
                files = tuple(_named(path, _PART)) if path.is_dir() else (path,)
                size_bytes = sum(file.stat().st_size for file in files)
                yield Entry(kind, path, files, size_bytes, path.stat().st_mtime)


def prune(cache: Path, most_bytes: float) -> OSError | None:
    """Remove entries until the rest fit. If they still do not, give the disk's reason."""
    entries = sorted(entries_in(cache), key=lambda entry: entry.used_at)
    held, refusal = sum(entry.size_bytes for entry in entries), None
    for entry in entries:
        if entry.files and held > most_bytes:
            try:
                for file in entry.files:
                    file.unlink(missing_ok=True)
                held -= entry.size_bytes
            except OSError as error:  # It may be another user's, or be open on Windows.
                refusal = error
        _tidy(entry)
    for folder, _ in KINDS.values():
        remove_drafts(cache / folder)
    return refusal if held > most_bytes else None


def _tidy(entry: Entry) -> None:
    """Clear killed writers' drafts from a folder of parts, and remove it if it is then empty."""
    if time.time() - entry.used_at > ABANDONED_AFTER_S:  # Or else a run may be about to add one.
        remove_drafts(entry.path)
        with suppress(OSError):
            entry.path.rmdir()


def _named(folder: Path, form: re.Pattern[str]) -> list[Path]:
    with suppress(OSError):
        return [path for path in folder.iterdir() if form.fullmatch(path.name)]
    return []
