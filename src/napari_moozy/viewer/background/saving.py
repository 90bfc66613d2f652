"""Write a case to a folder: its numbers first, and its pictures once they are drawn."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.store.case import CaseResult, add_pictures
from napari_moozy.store.cohort import Method, is_cohort_folder, read_cohort_manifest
from napari_moozy.store.destination import (
    is_in_worklist,
    require_outside_cases,
    require_still_there,
)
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
                self.result.save(self.folder)

    def add_pictures(self) -> None:
        """Draw the pictures, and add them unless the case was moved or saved again meanwhile."""
        from napari_moozy.export.pictures import with_overlay_pictures, with_projection_picture

        def stop_if_outdated(*_: object) -> None:
            if self.is_outdated:
                raise _OutdatedError

        with suppress(_OutdatedError):
            pictured = with_projection_picture(with_overlay_pictures(self.result, stop_if_outdated))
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
        cohort = cohort_around(folder)
        if cohort is None or not (is_cohort_folder(cohort) or is_in_worklist(folder)):
            return
        method = read_cohort_manifest(cohort).method if is_cohort_folder(cohort) else None
        if method is None or method.difference(Method.of(self.result.provenance)):
            raise MoozyError(
                f"This analysis is by another model, or of other patches, than those in {cohort}. "
                "Use Save as… to keep it elsewhere."
            )
