"""Blind the reader as the study of the open case asks, and set a study up."""

from dataclasses import dataclass, replace
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.store.study import Blinds, cohort_around, read_study, write_study
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.events import Status

_EVERYTHING = Blinds(labels=True, predictions=True, model=True, heatmap=True)


@dataclass(eq=False)
class Study:
    """This part keeps the case's ``study`` and ``blinds`` up with its folder and its reader."""

    case: OpenCase
    status: Status
    _listed: Path | None = None  # the folder of the open worklist's results

    def __post_init__(self) -> None:
        # A case gets its folder before its result, so the blinds are down before that is drawn.
        for event in (self.case.events.folder, self.case.started):
            event.connect(self._read)
        for event in (self.case.events.review, self.case.events.reader):
            event.connect(self._blind)

    @property
    def folder(self) -> Path | None:
        """This is the cohort that the open case lies in, or else the open worklist's."""
        return cohort_around(self.case.folder) if self.case.folder else self._listed

    def follow_list(self, folder: Path | None) -> None:
        """Take note of the open worklist, whose study also holds while no saved case is open."""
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

    def _read(self) -> None:
        try:
            self.case.study = read_study(self.folder) if self.folder else None
        except MoozyError as error:  # What a reader has seen cannot be hidden again.
            self.case.study = _EVERYTHING
            self.status.fail(f"{error} Until then, all is hidden.")
        self._blind()

    def _blind(self) -> None:
        study = self.case.study or Blinds()
        has_concluded = any(conclusion.first_text for conclusion in self.case.record.conclusions)
        self.case.blinds = replace(study, heatmap=study.heatmap and not has_concluded)
