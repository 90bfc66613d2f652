"""Notice that an input is written to while it is being read."""

from contextlib import suppress
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.slide_files import files_of


class Watch:
    """A watch is set on some inputs before they are opened. It reads none of their contents."""

    def __init__(self, *paths: Path | None) -> None:
        self._states = {path: _state(path) for path in paths if path}

    def disturbed(self) -> Path | None:
        """Give an input that has been written to, replaced or removed since, if there is one."""
        return next((path for path, was in self._states.items() if _state(path) != was), None)

    def require_undisturbed(self) -> None:
        """Refuse what was read, if it may be of two different files."""
        if path := self.disturbed():
            raise changed_meanwhile(path)


def changed_meanwhile(path: Path) -> MoozyError:
    """Make the error for an input that did not stay as it was."""
    return MoozyError(
        f"{path} changed while it was being analysed. Check that it is the right file and that "
        "nothing is still writing to it, and run the analysis again."
    )


def _state(path: Path) -> object:
    """A copy can keep a file's size and its time of modification, but not its time of change."""
    with suppress(MoozyError, OSError):
        stats = map(Path.stat, files_of(path))
        return hash(tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats))
    return None
