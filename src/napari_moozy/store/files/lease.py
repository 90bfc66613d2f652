"""Keep other writers out with plain files, which every disk has and every machine sees.

A lease is a folder that holds its owner's claim. It is taken by renaming a ready-made folder into
its place, which fails while a claim is there. No two claims have one name, so whoever removes a
dead one cannot remove its successor. The owner shows that it lives by rewriting its claim.

filelock's own leases take over from a dead owner by swapping two names at once, which NFS, SMB and
Lustre cannot do.
"""

import errno
import hashlib
import os
import re
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.atomic import once_released, writing_to
from napari_moozy.store.files.litter import new_draft

_BEAT_S = 1.0
_DEAD_AFTER_S = 30.0  # without a beat
_LEAST_WATCH_S = 5.0  # An old beat is no proof by itself, as two machines' clocks may differ.
_GIVE_UP_AFTER_S = 60.0  # beyond the wait, where the owner can be found neither alive nor dead
_POLL_S = 0.05
_CLAIM = re.compile(r"(?P<host>\w{8})-(?P<pid>\d+)-(?P<path>\w{8})-(?P<inode>\w{8})-\w{8}")


class LostLockError(MoozyError):
    """Another program may be writing the folder by now, so nothing more may be written there."""


@dataclass(frozen=True)
class Hold:
    """This is an owner's hold on a lease. It can be passed to processes that write for it."""

    claim: Path

    def renew(self) -> None:
        """Show that the owner lives, or refuse if it was taken for dead. Do so before a write."""
        folder = self.claim.parents[1]
        with writing_to(folder), _unless_let_go():
            with once_released(lambda: self.claim.open("r+b")) as file:  # This makes no new file.
                file.write(uuid.uuid4().bytes)
            return
        raise LostLockError(
            f"This program lost its lock on {folder}, and stopped writing there. It was paused "
            "for so long that another took over, or the folder was moved. Try again once no "
            "other program writes to it."
        )


@contextmanager
def leased(lease: Path, wait_s: float) -> Iterator[Hold | None]:
    """Hold a lease, or yield None if it cannot be had. A live owner is waited for ``wait_s``.

    To find that another machine's owner is dead may take longer than that.
    """
    facts = _host(), os.getpid(), *_place(lease), uuid.uuid4().hex[:8]
    claim = lease.absolute() / "-".join(map(str, facts))
    if not _take(claim, wait_s):
        yield None
        return
    released = threading.Event()
    heart = threading.Thread(target=_beat, args=(claim, released), name="lease", daemon=True)
    heart.start()
    try:
        yield Hold(claim)
    finally:
        released.set()
        heart.join()
        with suppress(OSError):  # What stays behind has no beat, and so expires.
            _remove(claim)


def is_leased(lease: Path) -> bool:
    """Tell at once, and without writing, whether a lease seems to have a live owner."""
    with suppress(OSError):
        for claim in _entries_in(lease):
            is_alive = _is_alive_here(claim)
            if is_alive or (is_alive is None and time.time() - _pulse(claim)[1] < _DEAD_AFTER_S):
                return True
    return False


def _take(claim: Path, wait_s: float) -> bool:
    """Put a claim in place, clearing away those of dead owners."""
    deadline, watch = time.monotonic() + wait_s, _BeatWatch()
    while (entries := _entries_in(claim.parent)) or not _placed(claim):
        with _unless_let_go():
            is_alive = watch.is_any_alive(entries) if entries else None
            if is_alive is False:
                _clear(entries)
            elif is_alive and time.monotonic() > deadline:
                return False
        if time.monotonic() > deadline + _GIVE_UP_AFTER_S:
            return False
        time.sleep(_POLL_S)
    return True


def _clear(entries: list[Path]) -> None:
    """Empty a lease of dead claims and litter, or move it aside if something will not go."""
    for entry in entries:
        shutil.rmtree(entry, ignore_errors=True)
        with suppress(OSError):
            _remove(entry)
    if stuck := min(filter(os.path.lexists, entries), default=None):
        # Every writer that finds this entry picks the same name, which only the first can take.
        # So a late one cannot move the next owner's lease.
        facts = stuck.name, stuck.lstat().st_ino, stuck.lstat().st_mtime_ns
        aside = new_draft(stuck.parents[1], uuid.uuid5(uuid.NAMESPACE_OID, ascii(facts)))
        try:
            once_released(partial(stuck.parent.rename, aside))
        except OSError:
            if not aside.exists():
                raise


class _BeatWatch:
    """This follows the beats in one lease, to tell a live owner from a dead one."""

    def __init__(self) -> None:
        self._last: object = None
        self._changed_at = 0.0

    def is_any_alive(self, entries: list[Path]) -> bool | None:
        """Give True at a new beat or a new owner, False after a long silence, and else None."""
        known = {entry: _is_alive_here(entry) for entry in entries}
        if None not in known.values() or any(known.values()):
            return any(known.values())
        pulses = {claim: _pulse(claim) for claim in entries if known[claim] is None}
        earlier, self._last = self._last, {claim: beat for claim, (beat, _) in pulses.items()}
        if earlier != self._last:
            self._changed_at = time.monotonic()
            return True if earlier else None
        is_old = time.time() - max(at for _, at in pulses.values()) > _DEAD_AFTER_S
        silent_s = time.monotonic() - self._changed_at
        return False if silent_s > (_LEAST_WATCH_S if is_old else _DEAD_AFTER_S) else None


def _entries_in(lease: Path) -> list[Path]:
    with _unless_let_go():
        return list(lease.iterdir())
    return []


@contextmanager
def _unless_let_go() -> Iterator[None]:
    """Pass over the errors that come from an owner's letting go just now, also those of NFS."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE, errno.EBUSY):
            raise


def _placed(claim: Path) -> bool:
    """Try once to make the lease, with the claim already in it."""
    lease = claim.parent
    draft = new_draft(lease.parent)
    try:
        with _unless_let_go():
            lease.rmdir()  # Not every system renames over an empty folder.
        draft.mkdir()
        with suppress(OSError):  # Whoever may write to the folder must be able to clear the lease.
            shutil.copymode(lease.parent, draft)
        (draft / claim.name).write_bytes(b"0")
        once_released(partial(draft.rename, lease))
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY) and not _entries_in(lease):
            raise
        return False
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return True


def _beat(claim: Path, released: threading.Event) -> None:
    while not released.wait(_BEAT_S):
        with suppress(MoozyError):  # The owner finds out before its next write.
            Hold(claim).renew()


def _pulse(claim: Path) -> tuple[bytes, float]:
    """Give a claim's last beat, and the time of it. Opening it refreshes NFS's cache."""
    return once_released(claim.read_bytes), claim.stat().st_mtime


def _remove(claim: Path) -> None:
    once_released(partial(claim.unlink, missing_ok=True))
    with suppress(OSError):  # The next owner may be there already.
        claim.parent.rmdir()


def _is_alive_here(claim: Path) -> bool | None:
    """Tell whether a claim's owner lives, or give None if only its beat can tell."""
    if not (owner := _CLAIM.fullmatch(claim.name)):
        return False  # It is a file manager's litter.
    if owner["host"] != _host():
        return None
    path, inode = _place(claim.parent)
    is_copy = owner["path"] != path and owner["inode"] != inode
    if is_copy or not psutil.pid_exists(int(owner["pid"])):
        return False
    with suppress(psutil.Error):
        status = psutil.Process(int(owner["pid"])).status()
        # One that Ctrl+Z has stopped has no beat, but will carry on.
        if status in (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED):
            return status == psutil.STATUS_STOPPED
    return None  # Another program may have been given the same number.


def _host() -> str:
    """Name the processes that share this one's numbers. A container or a restart makes new ones."""
    facts = [socket.gethostname()]
    with suppress(OSError):  # Only Linux tells these.
        facts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        facts.append(str(Path("/proc/self/ns/pid").readlink()))
    return _short(facts)


def _place(lease: Path) -> tuple[str, str]:
    """Name the leased folder by its path and by its inode. A copy of it differs in both."""
    return _short(lease.parent.resolve()), _short(lease.parent.stat().st_ino)


def _short(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:8]
