"""Know a file or a slide by its content, whatever it is called and wherever it lies."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress, Source, no_progress
from napari_moozy.slide_files import files_of, is_zarr
from napari_moozy.store.files.atomic import write_atomically
from napari_moozy.store.files.pruning import mark_used
from napari_moozy.store.files.user_folders import cache_folder

_MEGABYTE = 2**20
_REMEMBERED_FROM_BYTES = 64 * _MEGABYTE


def fingerprint(path: Path, progress: Progress = no_progress) -> str:
    """Give the SHA-256 of a file, or of all a slide's files.

    A large one's is remembered until it changes.
    """
    files = files_of(path)
    total = sum(file.stat().st_size for file in files)
    if total < _REMEMBERED_FROM_BYTES:
        return _sha256(path, files, total, no_progress)
    note = _note_for(files)
    with suppress(OSError):
        if len(remembered := note.read_bytes()) == 32:
            mark_used(note)
            return remembered.hex()
    digest = _sha256(path, files, total, progress)
    with suppress(OSError):  # Without the note, the next run only takes longer.
        if _note_for(files) == note:  # Or else the digest may be of two different files.
            write_atomically(note, bytes.fromhex(digest))
    return digest


def _note_for(files: Sequence[Path]) -> Path:
    """Give the cache's file for the fingerprint of these files, as they are at this moment."""
    state = [
        (str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
        for file, stat in zip(files, map(Path.stat, files), strict=True)
    ]
    return cache_folder() / "fingerprints-1" / hashlib.sha256(ascii(state).encode()).hexdigest()


def size_of(path: Path) -> int:
    """Give the bytes of all a slide's files."""
    return sum(file.stat().st_size for file in files_of(path))


def first_match(source: Source, candidates: Iterable[Path]) -> Path | None:
    """Find the first candidate that has the source's content."""
    for path in candidates:
        with suppress(OSError, MoozyError):
            if size_of(path) == source.size_bytes and fingerprint(path) == source.fingerprint:
                return path
    return None


def _sha256(path: Path, files: Sequence[Path], total_bytes: int, progress: Progress) -> str:
    """Hash the files in order, and also the names of a Zarr's, which place its chunks."""
    digest, done = hashlib.sha256(), 0
    is_placed_by_name = is_zarr(path)
    try:
        for part in files:
            if is_placed_by_name:
                digest.update(ascii(part.relative_to(path).parts).encode())
            with part.open("rb") as file:
                while block := file.read(16 * _MEGABYTE):
                    digest.update(block)
                    done += len(block)
                    what = f"Checking {path.name} (MB)"
                    progress(what, done // _MEGABYTE, total_bytes // _MEGABYTE)
    except OSError as error:
        raise MoozyError(
            f"{path} cannot be read ({error.strerror}). Check its disk or network share."
        ) from error
    return digest.hexdigest()
