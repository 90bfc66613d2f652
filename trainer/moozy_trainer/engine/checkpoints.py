"""Save and read the state that a run resumes from, as plain tensors."""

import io
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import newest_version, require_known_version
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.litter import remove_drafts
from napari_moozy.store.training_run.folder import CHECKPOINTS, RunFolder


def write_tensors(run: RunFolder, path: Path, contents: dict[str, Any]) -> None:
    """Save tensors and plain values in a run, so that the file is whole or unchanged."""
    buffer = io.BytesIO()
    torch.save(contents, buffer)
    run.renew_hold()
    with writing_to(path, "move the run to another disk; the same command then resumes it"):
        write_atomically(path, buffer.getvalue())


class Checkpoints:
    """A run keeps its last few checkpoints, each named for its update."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.folder = run.path / CHECKPOINTS

    def paths(self) -> list[Path]:
        """List the checkpoints' files, the newest first."""
        return sorted(self.folder.glob("step-*.pt"), reverse=True)

    def save(self, state: dict[str, Any], keep: int) -> None:
        """Write a checkpoint, and delete all but the newest ``keep``."""
        newest = self.folder / f"step-{state['step']:08}.pt"
        write_tensors(self.run, newest, state | {"format_version": newest_version("checkpoint")})
        # Any later ones are damaged, or the run would have resumed from them.
        outdated = [path for path in self.paths() if path <= newest][keep:]
        for path in outdated:
            with suppress(PermissionError):  # Windows keeps an open file, until a later save.
                path.unlink(missing_ok=True)
        remove_drafts(self.folder, is_sole_writer=True)

    def latest(self, say: Callable[[str], None]) -> dict[str, Any] | None:
        """Read the newest checkpoint that is whole. A new run has none."""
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
    """Check the archive's checksums, which torch.load does not."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False
