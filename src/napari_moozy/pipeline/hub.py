"""Fetch files from the Hugging Face hub. A whole file that is already here causes no request."""

import io
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import file_download
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError
from tqdm import tqdm

from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.download_checks import is_damaged
from napari_moozy.pipeline.hub_errors import OfflineFix, explain_failure, hub_host
from napari_moozy.records import Progress
from napari_moozy.store.files.locks import locked, refuses_system_lock

_MEGABYTE = 10**6
_REPORT_EVERY_S = 0.1
_ONE_STAND_IN_AT_A_TIME = threading.Lock()


def cached(repository: str, names: Sequence[str]) -> Path | None:
    """Give the first of these files that is in the hub's cache on this machine, whole or not."""
    try:
        found = [huggingface_hub.try_to_load_from_cache(repository, name) for name in names]
    except HFValidationError:
        raise MoozyError(f"{repository!r} is not a hub ID. Write it as owner/name.") from None
    return next((Path(path) for path in found if isinstance(path, str)), None)


def fetch(
    repository: str, names: Sequence[str], progress: Progress, offline_fix: OfflineFix
) -> Path:
    """Give the first of these files that the repository has, and download it if need be.

    A damaged one is downloaded once more. ``offline_fix`` ends the message of a failure, with what
    the user can do instead.
    """
    path = cached(repository, names) or _download_first(repository, names, progress, offline_fix)
    if not is_damaged(path, progress):
        return path
    if not path.is_symlink():  # Older clients would replace only a file behind a link.
        with suppress(OSError):
            path.unlink()
    try:
        path = _download_first(repository, [path.name], progress, offline_fix, again=True)
    except MoozyError as error:
        problem = f"{path} is damaged, and has to be fetched again. {error}"
        raise MoozyError(problem, hint=error.hint) from error
    if is_damaged(path, progress):
        raise MoozyError(
            f"{path.name} from {repository} on {hub_host()} is damaged again after a new "
            f"download. Check the disk and any proxy, or {offline_fix.words}.",
            hint=offline_fix.hint,
        )
    return path


def _download_first(
    repository: str,
    names: Sequence[str],
    progress: Progress,
    offline_fix: OfflineFix,
    again: bool = False,
) -> Path:
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    # Xet's own client cannot be cancelled. The hub serves the same files over plain HTTP.
    huggingface_hub.constants.HF_HUB_DISABLE_XET = True
    for name in names:
        outcome = _Transfer(repository, name, again).outcome(progress)
        if isinstance(outcome, Path):
            return outcome
        if not isinstance(outcome, RemoteEntryNotFoundError):
            raise explain_failure(outcome, repository, name, offline_fix) from outcome
    raise MoozyError(
        f"{repository} on {hub_host()} has no {names[0]}. Instead, {offline_fix.words}.",
        hint=offline_fix.hint,
    )


class _Transfer:
    """This downloads one file on a thread of its own, while the caller's reports the progress.

    So what ``progress`` raises reaches the caller at once and unchanged, even if the line stalls.
    """

    def __init__(self, repository: str, name: str, again: bool) -> None:
        self._repository, self._name, self._again = repository, name, again
        self._done_bytes = self._total_bytes = 0
        self._is_abandoned = False
        self._outcome: Path | Exception = InterruptedError()

    def outcome(self, progress: Progress) -> Path | Exception:
        """Run the download, and give the file or the client's error."""
        what = f"Downloading {self._name} from {self._repository} (MB)"
        progress(what, 0, 0)
        thread = threading.Thread(target=self._download, name="download", daemon=True)
        thread.start()
        try:
            is_running = True
            while is_running:
                thread.join(_REPORT_EVERY_S)
                is_running = thread.is_alive()
                progress(what, self._done_bytes // _MEGABYTE, self._total_bytes // _MEGABYTE)
        finally:
            self._is_abandoned = True
        return self._outcome

    def count(self, done_bytes: int, total_bytes: int) -> None:
        """Note how far the client is, or end its work if nobody waits for it any longer."""
        if self._is_abandoned:
            raise InterruptedError
        self._total_bytes = max(self._total_bytes, total_bytes)
        self._done_bytes = max(self._done_bytes, done_bytes)  # A retry may start from zero.

    def _download(self) -> None:
        try:
            with _with_a_lock_that_works():
                file = huggingface_hub.hf_hub_download(
                    self._repository,
                    self._name,
                    force_download=self._again,
                    tqdm_class=_bar_of(self),
                )
            self._outcome = Path(file)
        except Exception as error:  # The hub's HTTP library, and its errors, vary by version.
            self._outcome = error


@contextmanager
def _with_a_lock_that_works() -> Iterator[None]:
    """Lend the client our lock for this thread's download, if its cache's disk has no locks.

    Its own fails on such NFS and SMB disks, can outlive a kill on Lustre, and has no public switch.
    """
    if not refuses_system_lock(Path(huggingface_hub.constants.HF_HUB_CACHE, ".locks", "moozy")):
        yield
        return
    with _ONE_STAND_IN_AT_A_TIME:
        client, our_thread = vars(file_download), threading.current_thread()
        own_lock = client["WeakFileLock"]

        def stand_in(lock_file: str | Path, **options: Any) -> AbstractContextManager[object]:
            if threading.current_thread() is not our_thread:
                return own_lock(lock_file, **options)
            return locked(Path(lock_file), options.get("timeout") or math.inf)

        client["WeakFileLock"] = stand_in
        try:
            yield
        finally:
            client["WeakFileLock"] = own_lock


def _bar_of(transfer: _Transfer) -> Any:
    """Make a tqdm class that prints nothing, and passes the client's counts to a transfer."""

    class Bar(tqdm):
        def __init__(self, *_: Any, total: int | None = None, initial: int = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            transfer.count(int(self.n), int(self.total or 0))

    return Bar
