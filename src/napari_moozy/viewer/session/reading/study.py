"""Blind the reader as the study of the open case asks, and set a study up."""

from dataclasses import dataclass, replace
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.store.reviews.study import (
    ALL_HIDDEN,
    Blinds,
    cohort_around,
    read_study,
    write_study,
)
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.events import Status
from napari_moozy.viewer.session.review import Reviewing


@dataclass(eq=False)
class Study:
    """This part keeps the case's ``study`` and ``blinds`` up with its folder and its reader."""

    case: OpenCase
    status: Status
    review: Reviewing
    _listed: Path | None = None  # the folder of the open worklist's results

    _read_from: Path | None = None

    def __post_init__(self) -> None:
        case = self.case.events
        # A case gets its folder before its result, so the blinds are down before that is drawn.
        for event in (case.folder, self.case.started):
            event.connect(self._read)
        case.entries.connect(self._follow_entries)
        for event in (case.review, case.reader, self.review.events.stored):
            event.connect(self._blind)

    @property
    def folder(self) -> Path | None:
        """This is the cohort that the open case lies in or, with no case open, the worklist's."""
        if self.case.folder:
            return cohort_around(self.case.folder)
        return None if self.case.entries else self._listed

    def saw(self, study: Blinds | None) -> None:
        """Take note of the open worklist's study, which another window may have changed."""
        if self.folder == self._listed and study != self.case.study:
            self._read()

    def follow_list(self, folder: Path | None) -> None:
        """Take note of the open worklist, whose study also holds while no case is open."""
        self._listed = folder
        self._read()

    def set_up(self, blinds: Blinds | None) -> None:
        """Make the cohort a study that hides these things, or with None end the study."""
        assert self.folder is not None
        self.status.drop_error()
        try:
            write_study(self.folder, blinds)
        except MoozyError as error:
            self.status.fail(str(error))
        self._read()

    def _follow_entries(self) -> None:
        if self.folder != self._read_from:
            self._read()

    def _read(self) -> None:
        folder, is_same = self.folder, self.folder == self._read_from
        self._read_from = folder
        try:
            if not (folder and is_same and not folder.is_dir()):  # Moving it ends no study.
                self.case.study = read_study(folder) if folder else None
        except MoozyError as error:  # What a reader has seen cannot be hidden again.
            self.case.study = ALL_HIDDEN
            self.status.fail(f"{error} Until then, all is hidden.")
        self._blind()

    def _blind(self) -> None:
        study = self.case.study or Blinds()
        # It must be on the disk too, or the reader could write another with the heatmap in mind.
        records = self.case.own_record, self.review.stored.seen_by(self.case.reader, alone=True)
        has_concluded = all(any(each.first_text for each in its.conclusions) for its in records)
        self.case.blinds = replace(study, heatmap=study.heatmap and not has_concluded)
