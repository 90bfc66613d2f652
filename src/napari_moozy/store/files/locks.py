"""This is the one lock of cases, reviews, cohorts, runs and downloads.

It has two parts. The system's lock is freed however a process ends, and earlier releases know no
other. But shared disks often refuse it, or keep it to one machine, so a lease is held as well.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.atomic import writing_to
from napari_moozy.store.files.lease import Hold, is_leased, leased

LEASE_SUFFIX = ".lease"
_WAIT_S = 60


@contextmanager
def locked(file: Path, wait_s: float = _WAIT_S, if_held: str | None = None) -> Iterator[Hold]:
    """Keep other writers out of a lock file's folder, or refuse with the message ``if_held``.

    A lock can be lost during a long pause, so renew the hold before each write.
    """
    refusal = MoozyError(if_held or f"Another program is saving {file.parent}. Try again later.")
    with ExitStack() as held:
        with writing_to(file.parent):
            file.parent.mkdir(parents=True, exist_ok=True)
            if not _takes_system_lock(file, wait_s, held):
                raise refusal
            if not (hold := held.enter_context(leased(_lease_of(file), wait_s))):
                raise refusal
        yield hold


def is_locked(file: Path) -> bool:
    """Tell at once whether a live process holds a lock."""
    with ExitStack() as held:
        is_taken = os.path.exists(file) and not _takes_system_lock(file, 0, held)  # noqa: PTH110
    return is_taken or is_leased(_lease_of(file))


def refuses_system_lock(file: Path) -> bool:
    """Tell whether the system's lock on a file fails for another reason than that it is held."""
    try:
        with suppress(Timeout), FileLock(file, timeout=0, fallback_to_soft=False):
            pass
    except OSError:
        return True
    return False


def _takes_system_lock(file: Path, wait_s: float, held: ExitStack) -> bool:
    """Add the system's lock to what is held, if the disk has one. Give False if another has it."""
    with suppress(OSError):  # The lease then does alone, or finds what else is wrong with the disk.
        try:
            held.enter_context(FileLock(file, timeout=wait_s, fallback_to_soft=False))
        except Timeout:
            return False
    return True


def _lease_of(file: Path) -> Path:
    return file.with_name(file.name + LEASE_SUFFIX)
