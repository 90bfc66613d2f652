"""Read a worklist's cases from the disk, the open one's neighbours before they are asked for."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from napari_moozy.cohort.worklist.plan import Plan
from napari_moozy.cohort.worklist.states import Stamp
from napari_moozy.errors import MoozyError
from napari_moozy.limits import MAX_SLIDES
from napari_moozy.records import Progress
from napari_moozy.store.case import CaseResult
from napari_moozy.tables.mpp import ANY_UNKNOWN
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.entries import Entry, open_listed, restore
from napari_moozy.viewer.session.heatmap import Heatmap, hotspots_once
from napari_moozy.viewer.session.overlay import HeatmapStyle
from napari_moozy.viewer.session.worklist.rows import Row, Rows

_FETCHING = "fetching"


class Loaded(NamedTuple):
    """This is a case as it was read from the disk. One that waits has only its slides."""

    analysis: Stamp
    result: CaseResult | None
    entries: list[Entry]


def load(row: Row, analysis: Stamp, plan: Plan | None, progress: Progress) -> Loaded:
    """Read a case's result and open its slides. This is slow, so call it from a job."""
    if analysis is not None:
        return Loaded(analysis, *restore(row.folder, progress=progress))
    sizes = plan.sizes_of(row.listed.files) if plan else {}
    entries = [
        open_listed(slide, sizes.get(str(slide)), sizes.get(ANY_UNKNOWN), progress)
        for slide in row.listed.files[:MAX_SLIDES]
    ]
    return Loaded(None, None, entries)


@dataclass(eq=False)
class FetchedAhead:
    """This holds the case after the open one and the case before it, each as it was last saved."""

    rows: Rows
    jobs: Jobs
    heatmap: Heatmap
    _held: dict[object, Loaded | None] = field(default_factory=dict)  # None if it cannot be read

    def take(self, row: Row) -> Loaded | None:
        """Give a case if it is ready, and the disk has no other analysis of it by now."""
        self.jobs.stop(_FETCHING)
        return self._held.pop(self._key_of(row), None)

    def keep(self, row: Row, loaded: Loaded) -> None:
        """Hold on to the case that is being left, which is most often the next one's neighbour."""
        if loaded.analysis == row.stored.analysis:
            self._held[self._key_of(row)] = loaded

    def fetch(self) -> None:
        """Let go of other cases, and begin to read a neighbour that is lacking."""
        neighbours = (next(self.rows.onward(places), None) for places in (1, -1))
        wanted = {self._key_of(row): row for row in neighbours if row}
        self._held = {key: held for key, held in self._held.items() if key in wanted}
        lacking = next((key for key in wanted if key not in self._held), None)
        if lacking and not self.jobs.is_running(_FETCHING):
            row = wanted[lacking]
            work = partial(
                _load_quietly, row, row.stored.analysis, self.rows.plan, self.heatmap.style
            )
            self.jobs.start(_FETCHING, work, partial(self._fetched, lacking))

    def forget(self) -> None:
        """Let go of both, since no case of the list is open."""
        self._held = {}

    def _fetched(self, key: object, loaded: Loaded | None) -> None:
        self._held[key] = loaded
        if self.rows.current:
            self.fetch()

    def _key_of(self, row: Row) -> object:
        sizes = self.rows.plan.sizes_of(row.listed.files) if self.rows.plan else {}
        return row, row.stored.analysis, *sizes.items()


def _load_quietly(
    row: Row, analysis: Stamp, plan: Plan | None, style: HeatmapStyle, progress: Progress
) -> Loaded | None:
    with suppress(MoozyError):  # Opening the case reports it.
        loaded = load(row, analysis, plan, progress)
        if loaded.result and style.kind in loaded.result.kinds:
            hotspots_once(loaded.result, style, [entry.slide for entry in loaded.entries])
        return loaded
    return None
