"""Say why a download from the Hugging Face hub failed, and what the user can do about it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from huggingface_hub import constants
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    OfflineModeIsEnabled,
    RepositoryNotFoundError,
)

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.atomic import DISK_FULL, cause_and_fix

_LOG_IN = "log this computer in to Hugging Face"
_LOG_IN_HINT = "To log in, use 'hf auth login' or set HF_TOKEN."


class OfflineFix(NamedTuple):
    """This says what a user can do in place of a download, and what to type for it."""

    words: str
    hint: str = ""


def hub_host() -> str:
    """Name the hub's host, which is huggingface.co unless HF_ENDPOINT names a mirror."""
    return _host_of(constants.ENDPOINT)


def explain_failure(
    error: Exception, repository: str, name: str, offline_fix: OfflineFix
) -> MoozyError:
    """Turn an error of the hub's client into one that a user can act on."""
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, OSError) and (cause.filename or cause.errno in DISK_FULL):
            fix = cause_and_fix(cause, "set HF_HOME to another folder")
            return MoozyError(
                f"{name} cannot be saved in {constants.HF_HUB_CACHE} ({cause.strerror}). {fix}"
            )
    failure = f"{name} could not be downloaded from {repository} on {hub_host()}"
    why = _cause_and_fix(causes, repository)
    hint = f"{_LOG_IN_HINT if why.endswith(_LOG_IN) else ''} {offline_fix.hint}".strip()
    return MoozyError(f"{failure}: {why}, or {offline_fix.words}.", hint=hint)


def _cause_and_fix(causes: list[BaseException], repository: str) -> str:
    if any(isinstance(cause, OfflineModeIsEnabled) for cause in causes):
        return "offline mode is on. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE"
    refusal = next((cause for cause in causes if isinstance(cause, HfHubHTTPError)), None)
    if isinstance(refusal, GatedRepoError):
        page = f"{constants.ENDPOINT}/{repository}"
        return f"the repository is gated. Ask for access at {page}, and then {_LOG_IN}"
    if isinstance(refusal, RepositoryNotFoundError):
        return f"there is no such repository, or it is private. Check the name, {_LOG_IN}"
    # The hub hands large files over to Xet's hosts, which a firewall may not know.
    if other_hosts := [host for host in _hosts(causes) if host != hub_host()]:
        return (
            f"the hub answers, but {other_hosts[0]}, which holds its large files, is blocked or "
            "down. Have the firewall or proxy allow that host"
        )
    if refusal is None:
        return "it cannot be reached, or the transfer broke off. Check the network and any proxy"
    status = refusal.response.status_code
    if status == 401:
        return f"the token was not accepted. With a new one, {_LOG_IN}"
    if status == 429 or status >= 500:
        return f"it is busy or down (HTTP {status}). Try again later"
    return (
        f"the request was refused (HTTP {status}). Check that your token, and any proxy or "
        "mirror, may read this repository"
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and what led to it, because the client wraps most in one of its own."""
    while error is not None:
        yield error
        error = error.__cause__


def _hosts(causes: list[BaseException]) -> Iterator[str]:
    """Yield the host of each request that failed."""
    for cause in causes:
        with suppress(RuntimeError):  # The HTTP library raises this if it has no request.
            if request := getattr(cause, "request", None):
                yield _host_of(str(request.url))


def _host_of(url: str) -> str:
    """Give a URL's host and any unusual port, without the password that it may hold."""
    parts = urlsplit(url)
    return f"{parts.hostname}" + ("" if parts.port in (None, 80, 443) else f":{parts.port}")
