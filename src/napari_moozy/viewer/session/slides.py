"""Attach, check, reorder and remove a case's slides, and choose how they will be analysed."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from psygnal import Signal

from napari_moozy.heatmaps.annotations import kept_patches
from napari_moozy.limits import MAX_SLIDES
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.other_tools.pairing import is_named_after
from napari_moozy.records import Cutting, SlideResult
from napari_moozy.slide_files import FEATURE_SUFFIXES, is_feature_file
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.cutting import scale_source
from napari_moozy.viewer.session.entries import Entry, check_entry, found_again, open_entry
from napari_moozy.viewer.session.events import Evented, Status


@dataclass(eq=False)
class Slides(Evented):
    """This part looks after the attached files. Each is opened and checked in a job of its own."""

    case: OpenCase
    jobs: Jobs
    status: Status
    shows_outline: bool = True  # of the tissue
    uses_icc: bool = False  # only to show them; the model always gets raw pixels
    is_in_sight: bool = False  # A view that shows what the checks found is on screen.
    _owes_checks: bool = False
    _kept: dict[Path, tuple[object, int]] = field(default_factory=dict)

    options_chosen = Signal(dict)  # by the user, and not by opening a case or a sample
    removing = Signal()

    def __post_init__(self) -> None:
        self.case.shown.connect(self._outline_until_analysed)
        self.case.started.connect(self._forget_checks)
        for event in (self.events.is_in_sight, self.events.shows_outline):
            event.connect(self._check_if_seen)

    def attach(self, path: Path) -> None:
        """Add a slide or a feature file at the end. Two of one name become a pair."""
        if self._paired(path.resolve()):
            return
        if len(self.case.entries) >= MAX_SLIDES:
            self.status.fail(f"A case holds at most {MAX_SLIDES} slides. Start another.")
        elif entry := self.case.entry(path.resolve()):
            self.status.say(f"{path.name} is already in this case.")
            self._put(replace(entry))  # This brings its layer back, if that was deleted.
        else:
            self._inspect(Entry(path.resolve()))

    def unpair(self, path: Path) -> None:
        """Stop using a slide's file of patches, and cut the slide here."""
        if entry := self.case.entry(path):
            self._inspect(replace(entry, patches=None))

    def remove(self, path: Path) -> None:
        """Take a file out of the case."""
        case = self.case
        self.removing.emit()
        self.jobs.stop(path)
        others = [entry for entry in case.entries if entry.path != path]
        if case.folder and not (case.result or others):  # Nothing of a list's case is left.
            case.start([], None, None)
        elif case.analysed(path) and not any(case.analysed(entry.path) for entry in others):
            # The other slides may be another patient's, and must not take this one's place.
            case.folder, case.case_id = None, ""
        case.set_entries(others)

    def move(self, path: Path, places: int) -> None:
        """Move a file later in the case, or earlier if ``places`` is negative."""
        entries = list(self.case.entries)
        index = [entry.path for entry in entries].index(path)
        entries.insert(max(0, index + places), entries.pop(index))
        self.case.set_entries(entries)

    def set_mpp(self, path: Path, mpp: float) -> None:
        """Give a slide its pixel size, and plan its patches again."""
        if entry := self.case.entry(path):
            self._inspect(replace(entry, given_mpp=mpp))

    def choose(self, **changes: Any) -> None:
        """Set fields of the case's options. If the patches change, every slide is checked again."""
        before = self.case.options
        self.case.options = replace(before, **changes)
        self.options_chosen.emit(changes)
        if "tissue_sensitivity" in changes:
            self.shows_outline = True
        if _cutting_choices(self.case.options) != _cutting_choices(before):
            self.check_all()

    def follow_edits(self, fingerprints: set[str]) -> None:
        """Outline and plan again the slides whose tissue the user has corrected."""
        self.shows_outline = True
        for entry in self.case.entries:
            if entry.slide and entry.fingerprint in fingerprints:
                self._inspect(entry)

    def set_look(self, **changes: bool) -> None:
        """Set ``shows_outline`` or ``uses_icc``."""
        for name, value in changes.items():
            setattr(self, name, value)

    def check_all(self) -> None:
        """Check every file that was found, and plan its patches."""
        self._owes_checks = False
        for entry in self.case.entries:
            if not entry.missing:
                self._inspect(entry)

    def check_once_seen(self) -> None:
        """Check every file when its card or its outline shows, since nothing else needs that."""
        self._owes_checks = True
        self._check_if_seen()

    def relink(self, missing: Path, found: Path) -> None:
        """Take ``found`` as where a saved case's missing file went, if it is that file."""
        slide = self.case.analysed(missing)
        assert slide is not None
        work = partial(found_again, slide, found)
        self.jobs.start(missing, work, partial(self._relinked, missing))

    def kept_patches(self, entry: Entry) -> int:
        """Count the patches that the regions leave. Panels ask often, so it is remembered."""
        annotations = self.case.review.annotations_of(entry.fingerprint)
        if self._kept.get(entry.path, (None,))[0] != (entry.grid, annotations):
            count = int(kept_patches(entry.grid, annotations).sum()) if entry.grid else 0
            self._kept[entry.path] = (entry.grid, annotations), count
        return self._kept[entry.path][1]

    def _forget_checks(self) -> None:
        self._owes_checks = False

    def _check_if_seen(self) -> None:
        if self._owes_checks and (self.is_in_sight or self.shows_outline):
            self.check_all()

    def _outline_until_analysed(self) -> None:
        self.shows_outline = self.case.result is None

    def _paired(self, path: Path) -> bool:
        """Pair a new file with the one attached file that is named as it is, if there is one."""
        pairs = [
            (slide, file)
            for entry in self.case.entries
            for slide, file in ((entry.path, path), (path, entry.path))
            if file.suffix.lower() in FEATURE_SUFFIXES
            and not is_feature_file(slide)
            and is_named_after(file, slide)
        ]
        if len(pairs) != 1 or self.case.entry(path):
            return False
        ((slide, file),) = pairs
        entry = replace(self.case.entry(slide) or Entry(slide), patches=file)
        if self.case.entry(file):
            self.jobs.stop(file)
            self._put(replace(entry, opening=True), in_place_of=file)
        self._inspect(entry)
        self.status.say(f"{slide.name} takes its patches from {file.name}.")
        return True

    def _put(self, entry: Entry, in_place_of: Path | None = None) -> None:
        """Replace the entry of the same file, or add one at the end."""
        entries = {other.path: other for other in self.case.entries}
        entries[in_place_of or entry.path] = entry
        self.case.set_entries(entries.values())

    def _inspect(self, entry: Entry) -> None:
        slide = self.case.analysed(entry.path)
        self._put(replace(entry, opening=True))
        work = partial(open_entry, entry, slide.source if slide else None)
        self.jobs.start(entry.path, work, self._check)

    def _check(self, entry: Entry) -> None:
        """Show a slide that has opened, so that it can be read while it is checked."""
        for other in self.case.entries:
            if other.path != entry.path and other.identity == entry.identity:
                self.status.say(f"{entry.path.name} is the same slide as {other.path.name}.")
                self.remove(entry.path)
                return
        self._put(replace(entry, opening=not entry.problem))
        if not entry.problem:
            work = partial(check_entry, entry, self.case.options, self.case.review.annotations)
            self.jobs.start(entry.path, work, self._put)

    def _relinked(self, missing: Path, found: tuple[SlideResult, Entry]) -> None:
        moved, entry = found
        result = self.case.result
        assert result is not None
        if entry.path != missing and self.case.entry(entry.path):
            self.status.fail(f"{entry.path.name} is already in this case. Remove it first.")
            return
        slides = tuple(moved if slide.source.path == missing else slide for slide in result.slides)
        self.case.set_result(replace(result, slides=slides))
        self._put(entry, in_place_of=missing)
        self._inspect(entry)


def _cutting_choices(options: AnalysisOptions) -> tuple[object, ...]:
    """Give all in the options that decides a slide's patches."""
    source = scale_source(options)
    return Cutting.of(options), source, source and options.magnification
