"""Find the cases of a cohort, from a table and a folder of slides or feature files."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.options import USUAL_TABLE, TableOptions
from napari_moozy.slide_files import BAG_SUFFIXES, FEATURE_SUFFIXES, slides_below, slides_in
from napari_moozy.store import cohort, manifest
from napari_moozy.store.cohort import is_cohort_folder, read_cohort_manifest
from napari_moozy.store.destination import PLAN_FILE, is_case_folder
from napari_moozy.store.files.transaction import WORKING_NAMES
from napari_moozy.tables.cases import Listing, list_cases
from napari_moozy.tables.read import read_case_table
from napari_moozy.tables.wording import Say, listed

# A folder with one of these holds results, whose pictures are no slides.
OF_RESULTS = frozenset({cohort.MANIFEST, manifest.MANIFEST, PLAN_FILE})


def find_cases(
    table: Path,
    folder: Path,
    say: Say,
    patches: Path | None = None,
    options: TableOptions = USUAL_TABLE,
) -> Listing:
    """Match a table's rows to the slides and feature files at any depth below a folder.

    The feature files below ``patches`` go with the slides, and are no inputs of their own.
    """
    if not folder.is_dir():
        raise MoozyError(f"{folder} is not a folder. Give the one with the slides or features.")
    rows = read_case_table(table, options, say)
    files, children = slides_in(folder, pictures=True)
    files += (slide for child in children for slide in slides_below(child, True, OF_RESULTS))
    files += feature_files_below(folder)
    if patches is not None:
        paired = {file.resolve() for file in feature_files_below(patches)}
        files = [file for file in files if file.resolve() not in paired]
    return list_cases(rows, folder, files, say)


def patches_to_use(folder: Path, given: Path | None, say: Say) -> Path | None:
    """Give the folder of patches that was named, or else the one that the cohort was begun with."""
    if given or not is_cohort_folder(folder):
        return given
    if begun_with := read_cohort_manifest(folder).patches:
        say(
            f"The patches are those in {begun_with}, as before. To cut them here, use a new folder."
        )
    return Path(begun_with) if begun_with else None


def table_options_to_use(folder: Path, table: Path, given: TableOptions, say: Say) -> TableOptions:
    """Fill in the given options with those that this table was last read with for the cohort."""
    if not is_cohort_folder(folder) or (begun := read_cohort_manifest(folder)).table != table.name:
        return given
    earlier = asdict(begun.table_options)
    with suppress(OSError, UnicodeDecodeError):
        table.read_text(encoding="utf-8")
        del earlier["encoding"]  # It has been saved again, as UTF-8.
    kept = {name: value for name, value in earlier.items() if value and not getattr(given, name)}
    if kept:
        choices = listed(f"{name.replace('_', ' ')} {value}" for name, value in kept.items())
        say(f"{table} is read as before, with {choices}.")
    return replace(given, **kept)


def feature_files_below(folder: Path) -> Iterator[Path]:
    """Yield the feature files at any depth below a folder."""
    for parent, children, names in os.walk(folder):
        may_be_case = manifest.MANIFEST in names or not WORKING_NAMES.isdisjoint(children)
        if may_be_case and is_case_folder(Path(parent)):  # A cohort would add its own files.
            children.clear()
            continue
        children[:] = [name for name in children if not name.startswith(".")]
        for name in names:
            if not name.startswith(".") and name.lower().endswith(FEATURE_SUFFIXES + BAG_SUFFIXES):
                yield Path(parent, name)
