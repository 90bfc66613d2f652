"""Write files so that each write happens whole, or leaves what was there."""

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.litter import new_draft

CHOOSE_ANOTHER_FOLDER = "choose another folder"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
Result = TypeVar("Result")
_IS_WINDOWS = os.name == "nt"
_PATIENCE_S = 10.0
_PAUSE_S = 0.02
_NOT_OFFERED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_FIXES = {
    errno.ENOSPC: "The disk is full. Free some space",
    errno.EDQUOT: "Your quota on that disk is used up. Delete some of your files, ask for more",
    errno.EROFS: "The disk is read-only. Have it mounted for writing",
    errno.EACCES: "You may not write there. Ask its owner for permission",
    errno.EPERM: "The folder is protected. Ask its owner for permission",
    errno.ENAMETOOLONG: "The name or the whole path is too long for that disk. Shorten it",
    errno.EINVAL: "The disk may not take a character of the name. Use a plainer one",
    errno.EILSEQ: "The disk does not take a character of the name. Use a plainer one",
    errno.ENOTDIR: "A file stands where a folder is needed. Move it",
    errno.EEXIST: "A file stands where a folder is needed. Move it",
    errno.EISDIR: "A folder stands where a file is needed. Move it",
    errno.ENOENT: "A folder on the way is gone, or a link leads nowhere. Check the path",
    errno.ELOOP: "The links on the way lead in a circle. Check the path",
    errno.EFBIG: "The file is larger than that disk, or your limit, allows. Raise the limit",
    errno.EMFILE: "Too many files are open. Raise the limit with 'ulimit -n'",
}
_ANY_OTHER_FIX = "Check the disk and, if it is shared, the connection to it"


class HeldOpenError(PermissionError):
    """Windows went on refusing a file, as it does while another program has it open."""


def once_released(action: Callable[[], Result], patience_s: float = _PATIENCE_S) -> Result:
    """Carry out an action on a file. On Windows, wait a while if another program is in the way.

    Windows refuses to replace a file that is open, and to open one that is being replaced.
    """
    for _ in range(1 + round(patience_s / _PAUSE_S)):
        try:
            return action()
        except PermissionError as error:
            if not _IS_WINDOWS:
                raise
            refusal = error
        time.sleep(_PAUSE_S)
    cause = "another program has it open, or access to it is denied"
    raise HeldOpenError(refusal.errno, cause, refusal.filename) from refusal


def cause_and_fix(error: OSError, way_out: str = CHOOSE_ANOTHER_FOLDER) -> str:
    """Say what a refused write means, and what to do. ``way_out`` is how to write elsewhere."""
    if isinstance(error, HeldOpenError):
        return "Close that program, and try again."
    return f"{_FIXES.get(error.errno or 0, _ANY_OTHER_FIX)}, or {way_out}."


@contextmanager
def writing_to(path: Path, way_out: str = CHOOSE_ANOTHER_FOLDER) -> Iterator[None]:
    """Turn the system's refusal of a write into a message."""
    try:
        yield
    except OSError as error:
        fix = cause_and_fix(error, way_out)
        raise MoozyError(f"Cannot write to {path} ({error.strerror or error}). {fix}") from error


def write_atomically(path: Path, contents: bytes, patience_s: float = _PATIENCE_S) -> None:
    """Write a draft beside the file, flush it to disk, and rename it. OSError passes through."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = new_draft(path.parent)
    try:
        with draft.open("wb") as file:
            file.write(contents)
            file.flush()
            _flush_to_disk(file.fileno())
        once_released(lambda: draft.replace(path), patience_s)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_file(path: Path, contents: bytes) -> None:
    """Write a file atomically, or say why the system refused."""
    with writing_to(path):
        write_atomically(path, contents)


def _flush_to_disk(descriptor: int) -> None:
    """Flush a file where the disk offers that. Closing it still reports a failed write."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _NOT_OFFERED:
            raise
