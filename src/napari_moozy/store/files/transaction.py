"""Replace several files of a folder at once, leaving any others that the user keeps there.

New files are written to a staging folder. One rename makes that the committed folder, and its
files then move into place. Whenever this stops, a reader that looks in the committed folder first
finds all the old files or all the new ones, and the next writer finishes the move.
"""

import shutil
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.atomic import once_released, write_atomically
from napari_moozy.store.files.lease import Hold
from napari_moozy.store.files.locks import LEASE_SUFFIX

_STAGING, _COMMITTED, LOCK = ".moozy-staging", ".moozy-committed", ".moozy-lock"
WORKING_NAMES = frozenset({_STAGING, _COMMITTED, LOCK, LOCK + LEASE_SUFFIX})
_MOST_READINGS = 50
Result = TypeVar("Result")


def current(folder: Path, name: str) -> Path:
    """Give the path of a file's newest committed version."""
    committed = folder / _COMMITTED / name
    return committed if committed.exists() else folder / name


def read_whole(folder: Path, index: str, read: Callable[[], Result]) -> Result:
    """Read a folder, and again if a save came between. Every save replaces the file ``index``.

    This takes no lock, so it waits for no dead owner, and works where nothing can be written.
    """
    for _ in range(_MOST_READINGS):
        before = _progress_of_saves(folder, index)
        try:
            result = read()
        except MoozyError:
            if _progress_of_saves(folder, index) == before:
                raise
        else:
            if _progress_of_saves(folder, index) == before:
                return result
    raise MoozyError(f"Another program keeps saving {folder}. Try again later.")


def _progress_of_saves(folder: Path, index: str) -> object:
    """Give something that changes with every step of a save that a reader could notice."""
    with suppress(OSError):
        path = current(folder, index)
        return _committed_files(folder), path.stat().st_mtime_ns, once_released(path.read_bytes)
    return None


def replace_files(
    folder: Path, files: Iterable[tuple[str, bytes]], old: Iterable[str], hold: Hold
) -> None:
    """Write ``files``, then remove those of ``old`` that are left. ``hold`` is the lock's."""
    hold.renew()
    _finish(folder)
    shutil.rmtree(folder / _STAGING, ignore_errors=True)
    # A writer that lost the lock goes on until it finds out, so each has a folder of its own.
    staging = folder / _STAGING / uuid.uuid4().hex[:8]
    outdated = {folder / name for name in old}
    try:
        for name, contents in files:
            write_atomically(staging / name, contents)
            outdated.discard(folder / name)
        hold.renew()
        once_released(partial(staging.rename, folder / _COMMITTED))
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        with suppress(OSError):
            staging.parent.rmdir()
    # Before the move: where names ignore case, an outdated name can be a new file's too.
    for path in outdated:
        with suppress(OSError):
            path.unlink()
            path.parent.rmdir()
    _finish(folder)


def _finish(folder: Path) -> None:
    """Move committed files into place, also those that a stopped writer left."""
    committed = folder / _COMMITTED
    if not committed.is_dir():
        return
    # macOS moves a file's AppleDouble twin along with it, so that may be gone by its own turn.
    for path in filter(Path.exists, _committed_files(folder)):
        target = folder / path.relative_to(committed)
        target.parent.mkdir(exist_ok=True)
        once_released(partial(path.replace, target))
    shutil.rmtree(committed, ignore_errors=True)  # NFS keeps it while a reader has a file open.


def _committed_files(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / _COMMITTED).rglob("*") if path.is_file())
