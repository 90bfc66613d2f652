"""Find out before an hour of work that its result could not be saved."""

import os
import shutil
from pathlib import Path

from napari_moozy.store.files.atomic import (
    CHOOSE_ANOTHER_FOLDER,
    write_atomically,
    writing_to,
)
from napari_moozy.store.files.lease import leased
from napari_moozy.store.files.litter import new_draft, remove_drafts

_TRIAL_BYTES = 8192  # A full disk may still keep a few bytes in a folder's own entry.


def require_writable(folder: Path, way_out: str = CHOOSE_ANOTHER_FOLDER) -> None:
    """Try what a save does: make folders, lock, write, flush and replace. Leave nothing behind."""
    with writing_to(folder, way_out):
        wanted = Path(os.path.abspath(folder))  # noqa: PTH100 (This also takes out any "..".)
        existing = next(filter(os.path.lexists, (wanted, *wanted.parents)), wanted.parent)
        scratch = new_draft(existing)
        trial = scratch / wanted.relative_to(existing)
        try:
            scratch.mkdir()
            trial.mkdir(parents=True, exist_ok=True)
            with leased(trial / "lease", 0):
                (trial / "file").touch()
                write_atomically(trial / "file", bytes(_TRIAL_BYTES))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    remove_drafts(folder)
