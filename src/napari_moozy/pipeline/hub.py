"""Fetch files from the Hugging Face hub. A file that is already here never causes a request."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError
from tqdm import tqdm

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress

_MEGABYTE = 10**6


def downloaded(repository: str, names: Sequence[str]) -> Path | None:
    """Give the first of these files that is in the hub's cache on this machine."""
    try:
        found = [huggingface_hub.try_to_load_from_cache(repository, name) for name in names]
    except HFValidationError:
        raise MoozyError(f"{repository!r} is not a hub ID. Write it as owner/name.") from None
    return next((Path(path) for path in found if isinstance(path, str)), None)


def fetch(repository: str, names: Sequence[str], progress: Progress, offline_fix: str) -> Path:
    """Give the first of these files that the repository has, and download it if need be.

    ``offline_fix`` ends the message of a failure, with what the user can do instead.
    """
    if path := downloaded(repository, names):
        return path
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    for name in names:
        what = f"Downloading {name} from {repository} (MB)"
        progress(what, 0, 0)
        try:
            bar = _bar_reporting_to(progress, what)
            return Path(huggingface_hub.hf_hub_download(repository, name, tqdm_class=bar))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # The hub's HTTP library, and its errors, vary by version.
            if isinstance(error, OSError) and error.errno and error.filename:
                cache = huggingface_hub.constants.HF_HUB_CACHE
                raise MoozyError(
                    f"{name} cannot be saved in {cache} ({error.strerror}). Free some space, or "
                    "set HF_HOME to another folder."
                ) from error
            raise MoozyError(
                f"{name} could not be downloaded from {repository} on huggingface.co. "
                f"Check the network, or {offline_fix}."
            ) from error
    raise MoozyError(f"{repository} on huggingface.co has no {names[0]}. Instead, {offline_fix}.")


def _bar_reporting_to(progress: Progress, what: str) -> Any:
    """Make a tqdm class that prints nothing, and passes the hub's counts to ``progress``."""

    class Bar(tqdm):
        def __init__(self, *_: Any, total: int | None = None, initial: int = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(what, int(self.n // _MEGABYTE), int((self.total or 0) // _MEGABYTE))

    return Bar
