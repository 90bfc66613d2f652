"""Resumable state: plain tensors, written atomically."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import newest_version, require_known_version
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.store.files.atomic import write_atomically, writing_to


def write_tensors(path: Path, contents: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(contents, buffer)
    with writing_to(path, "Free some space, and run the same command again."):
        write_atomically(path, buffer.getvalue())


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def paths(self) -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob("step-*.pt"), reverse=True)

    def save(self, state: dict[str, Any], keep: int) -> None:
        newest = self.folder / f"step-{state['step']:08}.pt"
        write_tensors(newest, state | {"format_version": newest_version("checkpoint")})
        # Any later ones are damaged, or the run would have resumed from them.
        outdated = [path for path in self.paths() if path <= newest][keep:]
        for path in (*outdated, *self.folder.glob(".*.part")):
            path.unlink(missing_ok=True)

    def latest(self, say: Callable[[str], None]) -> dict[str, Any] | None:
        """The newest that is whole."""
        for path in self.paths():
            if not _is_whole(path):
                say(f"{path} is damaged, so the checkpoint before it is used.")
                continue
            state = read_tensors(path)
            require_known_version(path, "checkpoint", state.get("format_version"))
            return state
        if self.paths():
            raise MoozyError(
                f"Every checkpoint in {self.folder} is damaged. Restore one, or train into a new "
                "folder."
            )
        return None


def _is_whole(path: Path) -> bool:
    """torch.load does not check the archive's checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False
