"""Write a case to a folder: its numbers first, and its pictures once they are drawn."""

import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.store.case import CaseResult, add_pictures, add_projections, load_case
from napari_moozy.store.cohort import Method, is_cohort_folder, read_cohort_manifest
from napari_moozy.store.destination import (
    is_in_worklist,
    require_outside_cases,
    require_still_there,
)
from napari_moozy.store.manifest import read_manifest
from napari_moozy.store.reviews.study import cohort_around

_ONE_WRITER = threading.Lock()


class _OutdatedError(Exception):
    """This ends the drawing of pictures that a later save has made needless."""


@dataclass(eq=False)
class Saving:
    """This is one save. ``is_own`` tells whether the case was in that folder before."""

    result: CaseResult
    folder: Path
    is_own: bool
    is_outdated: bool = False  # A later save has been asked for, which this must not undo.

    def write(self) -> None:
        """Write the numbers and the review, unless the folder is no place for them."""
        self._require_fitting()
        with _ONE_WRITER:
            if not self.is_outdated:
                # Its own folder got the classifier as it was applied, and may have a later one.
                result = replace(self.result, classifier=None) if self.is_own else self.result
                result.save(self.folder)

    def add_pictures(self) -> None:
        """Draw the pictures, and add them unless the case was moved or saved again meanwhile."""
        from napari_moozy.export.pictures import with_overlay_pictures, with_projection_picture

        def stop_if_outdated(*_: object) -> None:
            if self.is_outdated:
                raise _OutdatedError

        with suppress(_OutdatedError):
            pictured = with_overlay_pictures(self.result, stop_if_outdated)
            with suppress(MoozyError):  # The UMAP may have been added meanwhile.
                saved = load_case(self.folder) if pictured.needs_projection() else pictured
                if saved.key == pictured.key:
                    pictured = pictured.with_projections_of(saved)
            pictured = with_projection_picture(pictured)
            with _ONE_WRITER:
                stop_if_outdated()
                contents = {slide.source.fingerprint for slide in pictured.slides}
                require_still_there(self.folder, contents)
                add_pictures(self.folder, pictured)

    def _require_fitting(self) -> None:
        folder = self.folder.resolve()
        if not self.is_own:
            require_outside_cases(folder)
        if not self.is_own and is_in_worklist(folder):
            raise MoozyError(f"{folder.parent} is for a list's own cases. Choose another folder.")
        if not is_in_cohort(folder):
            return
        cohort = folder.parents[1]
        difference: str | None = "another model, or other patches"
        if is_cohort_folder(cohort):
            method = read_cohort_manifest(cohort).method
            difference = Method.of(self.result.provenance).difference(method)
        if difference:
            raise MoozyError(
                f"This analysis is unlike those in {cohort}: it was made with {difference}. "
                "Use Save as… to keep it elsewhere."
            )


def is_in_cohort(case_folder: Path) -> bool:
    """Tell whether a folder is that of a cohort's case, or of a worklist's."""
    cohort = cohort_around(case_folder)
    return cohort is not None and (is_cohort_folder(cohort) or is_in_worklist(case_folder))


def store_projections(folder: Path, result: CaseResult) -> None:
    """Add a result's projections to its saved case, and redraw any picture of a stand-in."""
    from napari_moozy.export.pictures import PROJECTION_PICTURE, with_projection_picture

    with suppress(MoozyError):  # A case that cannot be written to is projected at each opening.
        if add_projections(folder, result) and PROJECTION_PICTURE in read_manifest(folder).pictures:
            add_pictures(folder, with_projection_picture(replace(load_case(folder), pictures={})))
