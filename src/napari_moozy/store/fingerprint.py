"""Know a file by its content, whatever it is called and wherever it lies."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.records import Progress, Source, no_progress
from napari_moozy.store.atomic import write_atomically
from napari_moozy.store.cache import cache_folder

_MEGABYTE = 2**20
_REMEMBERED_FROM_BYTES = 64 * _MEGABYTE


def fingerprint(path: Path, progress: Progress = no_progress) -> str:
    """The SHA-256 of a file. That of a large one is remembered until the file changes."""
    require_file(path)
    stat = path.stat()
    if stat.st_size < _REMEMBERED_FROM_BYTES:
        return _sha256(path, stat.st_size, no_progress)
    state = (str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
    note = cache_folder() / "fingerprints-1" / hashlib.sha256(ascii(state).encode()).hexdigest()
    with suppress(OSError):
        if len(remembered := note.read_bytes()) == 32:
            return remembered.hex()
    digest = _sha256(path, stat.st_size, progress)
    with suppress(OSError):  # Without the note, the next run only takes longer.
        write_atomically(note, bytes.fromhex(digest))
    return digest


def first_match(source: Source, candidates: Iterable[Path]) -> Path | None:
    """The first candidate that has the source's content."""
    for path in candidates:
        with suppress(OSError, MoozyError):
            if path.stat().st_size == source.size_bytes and fingerprint(path) == source.fingerprint:
                return path
    return None


def _sha256(path: Path, size_bytes: int, progress: Progress) -> str:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(16 * _MEGABYTE):
                digest.update(block)
                done, total = file.tell() // _MEGABYTE, size_bytes // _MEGABYTE
                progress(f"Checking {path.name} (MB)", done, total)
    except OSError as error:
        raise MoozyError(
            f"{path} cannot be read ({error.strerror}). Check its disk or network share."
        ) from error
    return digest.hexdigest()
