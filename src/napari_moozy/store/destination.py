"""Decide whether a case may be saved in a folder."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.atomic import writing_to
from napari_moozy.store.files.hdf5 import reading_hdf5, skipping_bad_file
from napari_moozy.store.files.litter import is_litter
from napari_moozy.store.files.transaction import WORKING_NAMES, current
from napari_moozy.store.files.writable import require_writable
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.manifest import HDF5_PATTERNS, MANIFEST, Manifest, read_manifest
from napari_moozy.store.reviews.file import REVIEW_NAMES, read_review
from napari_moozy.store.reviews.review import Review
from napari_moozy.store.reviews.study import cohort_around

PLAN_FILE = "worklist.json"


def is_worklist_folder(folder: Path) -> bool:
    """Tell whether a folder holds a worklist's results, or is about to."""
    return os.path.isfile(folder / PLAN_FILE)  # noqa: PTH113 (Path's raises for a closed folder.)


def is_in_worklist(folder: Path) -> bool:
    """Tell the folder of a worklist's case, which may have a review before it has a result."""
    cohort = cohort_around(folder)
    return cohort is not None and is_worklist_folder(cohort)


def is_case_folder(folder: Path) -> bool:
    """Tell whether a folder holds a saved case, even one whose save was cut short."""
    with suppress(OSError):  # Whoever goes on to use the folder finds the cause.
        return current(folder, MANIFEST).is_file()
    return False


def check_destination(folder: Path, case_id: str | None, inputs: Sequence[Path]) -> None:
    """Refuse before the analysis what saving would refuse after it."""
    if earlier := check_folder(folder):
        fingerprints = [fingerprint(path) for path in inputs]
        require_same_case(earlier, folder, case_id, fingerprints)
        require_same_patient(folder, fingerprints)


def check_folder(folder: Path) -> Manifest | None:
    """Refuse a folder that no case could be saved in, and give the case that it holds, if any."""
    require_writable(folder)
    if earlier := earlier_case(folder):
        require_nothing_newer(folder)
        for inner in {(folder / name).parent for name in earlier.files()} - {folder}:
            require_writable(inner)
    return earlier


def require_nothing_newer(folder: Path) -> None:
    """Leave a whole case untouched if a later release wrote any file that a save may replace."""
    read_review(folder)
    for pattern in HDF5_PATTERNS:
        for path in folder.glob(pattern):
            with skipping_bad_file(), reading_hdf5(path, ""):
                pass


def earlier_case(folder: Path) -> Manifest | None:
    """Read the case that a folder holds; None if it is empty or absent. Refuse anything else."""
    with writing_to(folder):
        if is_case_folder(folder):
            return read_manifest(folder)
    require_empty(folder, but=REVIEW_NAMES if is_in_worklist(folder) else ())
    return None


def require_empty(folder: Path, but: Collection[str] = ()) -> None:
    """Refuse a folder that holds anything but these, our working files and the system's litter."""
    with writing_to(folder):
        names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if others := sorted(name for name in names - WORKING_NAMES - {*but} if not is_litter(name)):
        raise MoozyError(
            f"{folder} holds other files, such as {others[0]}. Choose a new or empty folder."
        )


def require_outside_cases(folder: Path) -> None:
    """Refuse a folder within a saved case, where it would be handed on with that patient."""
    for outer in filter(is_case_folder, folder.resolve().parents):
        raise MoozyError(
            f"{folder} lies inside the saved case {outer.name}. Choose a folder outside it."
        )


def require_same_case(
    earlier: Manifest, folder: Path, case_id: str | None, fingerprints: Collection[str]
) -> None:
    """Refuse to replace a case unless the new one shares a slide, or an ID that was chosen."""
    shares_a_slide = any(slide.fingerprint in fingerprints for slide in earlier.slides)
    # An ID that is only a slide's name, such as "HE", can be any patient's.
    is_chosen = all(slide.name != earlier.case_id for slide in earlier.slides)
    if not (shares_a_slide or (is_chosen and case_id == earlier.case_id)):
        raise MoozyError(
            f"{folder} holds another case ({earlier.case_id}). Choose a new folder, or delete "
            "that one first."
        )


def require_same_patient(folder: Path, fingerprints: Collection[str]) -> None:
    """Refuse to put slides under a conclusion or a score that was made of none of them."""
    review = read_review(folder) or Review()
    kept = review.only(fingerprints)
    if (kept.conclusions, kept.scores) != (review.conclusions, review.scores):
        raise MoozyError(
            "None of its slides is one that was reviewed under this name. If this is another "
            f"patient, give them another name. If not, move {folder} away, and try again."
        )


def require_still_there(folder: Path, fingerprints: Collection[str]) -> None:
    """Refuse a folder that was moved, or given to another case, while its case was open."""
    slides = read_manifest(folder).slides if is_case_folder(folder) else []
    if is_in_worklist(folder) and not (slides and fingerprints):  # Its result is yet to come.
        return
    if not any(slide.fingerprint in fingerprints for slide in slides):
        raise MoozyError(f"{folder} no longer holds this case. Use Save as… to keep it elsewhere.")
