"""Find the folder that a worklist's results lie in."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.store.cohort import (
    CASE_COLUMN,
    LABELS,
    MANIFEST,
    STATUS,
    case_folder_in,
    is_cohort_folder,
)
from napari_moozy.store.destination import PLAN_FILE, is_worklist_folder
from napari_moozy.store.files.user_folders import data_folder
from napari_moozy.store.files.writable import require_writable
from napari_moozy.tables.read import read_own_table
from napari_moozy.tables.write import from_cell

RESULTS = "moozy-results"
HIDDEN_BY_STUDY = "The reports would show what the reader study hides. End the study first."


def holds_results(folder: Path) -> bool:
    """Tell whether a folder is a cohort, or a worklist's results that are yet to become one."""
    return is_cohort_folder(folder) or is_worklist_folder(folder)


def results_folder_of(path: Path) -> Path | None:
    """Give the folder with the ``cases`` of a cohort, or of a folder or table that was begun."""
    path = (path.parent if path.name in (MANIFEST, PLAN_FILE) else path).resolve()
    if holds_results(path):
        return path
    return next(filter(is_worklist_folder, _usual_places(path)), None)


def new_results_folder(source: Path) -> Path:
    """Choose where the results of a folder or a table go."""
    beside, spare = _usual_places(source)
    try:
        require_writable(beside)
    except MoozyError:
        return spare
    return beside


def spare_folder(source: Path) -> Path:
    """Give the user's own folder for the results of a folder or a table that is read-only."""
    checksum = hashlib.sha256(os.fsencode(source)).hexdigest()[:8]
    return data_folder() / "worklists" / f"{source.stem}-{checksum}"


def case_names_in(results: Path) -> dict[str, str]:
    """Give the names of a cohort's cases in its table's order, by their folders' names."""
    names = [row[0] for file in (LABELS, STATUS) for row in _rows_of(results / file)]
    return {case_folder_in(results, name).name: name for name in dict.fromkeys(names)}


def failures_in(results: Path) -> dict[str, str]:
    """Give why each case failed in the cohort's last run, by the case's name."""
    return {row[0]: row[2] for row in _rows_of(results / STATUS) if row[1] == "failed"}


def _rows_of(path: Path) -> list[list[str]]:
    """Read one of the cohort's tables. A run may not have written it, or any row of it, yet."""
    with suppress(MoozyError):
        table = read_own_table(path)
        if table.header[0] == CASE_COLUMN and len(table.header) >= 3:
            return [[*map(from_cell, row[:3])] for row in table.rows]
    return []


def _usual_places(source: Path) -> tuple[Path, Path]:
    """Give the place that moves with a folder or a table, and the one for a read-only disk."""
    is_folder = os.path.isdir(source)  # noqa: PTH112 (Path's raises for a closed folder.)
    beside = source / RESULTS if is_folder else source.parent / f"{source.stem}-{RESULTS}"
    return beside, spare_folder(source)
