"""Offer the worklists and saved cases that were opened last."""

import os
from dataclasses import dataclass
from pathlib import Path

from napari_moozy.cohort.worklist.recent import Work, forget_all, recent_work, remember
from napari_moozy.cohort.worklist.results import holds_results
from napari_moozy.errors import MoozyError
from napari_moozy.store.reviews.study import cohort_around
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.events import Evented
from napari_moozy.viewer.session.worklist.part import Worklist

_LOOKING = "recent"


@dataclass(eq=False)
class Recent(Evented):
    """This part notes each list and saved case that is opened. A cohort stands for its cases."""

    case: OpenCase
    worklist: Worklist
    work: tuple[Work, ...] = ()
    gone: frozenset[Work] = frozenset()  # those that are not where they were

    def __post_init__(self) -> None:
        self.worklist.events.folder.connect(self._list_changed)
        self.case.events.folder.connect(self._case_changed)

    def look(self) -> None:
        """Read the recent work. Finding it may wait for a network's disk, so that is a job."""
        self.work = work = tuple(recent_work())
        if work:
            self.worklist.jobs.start(
                _LOOKING,
                lambda _: frozenset(each for each in work if not os.path.exists(each.path)),  # noqa: PTH110
                lambda gone: setattr(self, "gone", gone),
            )

    def clear(self) -> None:
        """Forget all of it. The work itself stays where it is."""
        try:
            forget_all()
        except MoozyError as error:
            self.worklist.status.fail(str(error))
        self.look()

    def _list_changed(self, folder: Path | None) -> None:
        if folder and self.worklist.contents:
            remember(Work(str(folder), self.worklist.contents.title, is_list=True))
        self.look()

    def _case_changed(self, folder: Path | None) -> None:
        cohort = folder and cohort_around(folder)
        if folder and self.case.name and not (cohort and holds_results(cohort)):
            remember(Work(str(folder.absolute()), self.case.name, is_list=False))
            self.look()
