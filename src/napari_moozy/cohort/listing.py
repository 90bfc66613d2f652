"""Find the cases of a cohort, from a table and a folder of slides or feature files."""

import os
from collections.abc import Iterator
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.slide_files import is_feature_file, slides_below
from napari_moozy.store.destination import is_case_folder
from napari_moozy.tables.cases import Listing, list_cases
from napari_moozy.tables.cells import Say


def find_cases(table: Path, folder: Path, say: Say) -> Listing:
    """Match a table's rows to the slides and feature files at any depth below a folder."""
    if not folder.is_dir():
        raise MoozyError(f"{folder} is not a folder. Give the one with the slides or features.")
    files = [*slides_below(folder, pictures=True), *_feature_files(folder)]
    return list_cases(table, folder, files, say)


def _feature_files(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        if is_case_folder(Path(parent)):  # A cohort under this folder would add its own files.
            children.clear()
            continue
        children[:] = [name for name in children if not name.startswith(".")]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from filter(is_feature_file, files)
