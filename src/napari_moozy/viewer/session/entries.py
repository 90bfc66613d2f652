"""Open and check the files that are attached to a case. This is slow, so call it from a job."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.plan import check_with_choices
from napari_moozy.records import (
    Annotation,
    PatchGrid,
    Pixels,
    Progress,
    SlideResult,
    Source,
    no_progress,
)
from napari_moozy.slide_files import identity_of, is_feature_file
from napari_moozy.slides.display import icc_transform
from napari_moozy.slides.pixel_size import GIVEN
from napari_moozy.slides.slide import Slide, open_slide
from napari_moozy.slides.tissue.outline import outline_segments
from napari_moozy.store.bags import grid_of_features, is_bag
from napari_moozy.store.case import CaseResult
from napari_moozy.store.coordinates import is_in_microns
from napari_moozy.store.finding import load_and_find, moved_to
from napari_moozy.store.fingerprint import fingerprint, first_match
from napari_moozy.viewer.background.worker.call import WorkerCall
from napari_moozy.viewer.session.cutting import cutting_for

_THUMBNAIL_SIDE = 192
_OPENED_AT_ONCE = 4
_BAG = "It has no place on a slide, so it is shown in rows. Only the patch mean can use it alone."


@dataclass(frozen=True, eq=False)
class Entry:
    """An entry is one attached file. A feature file, or a missing slide, has only a grid."""

    path: Path
    given_mpp: float | None = None
    identity: Path | None = None  # the same for each file of a DICOM series
    fingerprint: str | None = None
    slide: Slide | None = None
    grid: PatchGrid | None = None
    thumbnail: Pixels | None = None
    tissue_mm2: float | None = None
    outline: np.ndarray | None = None  # of the tissue: [segments, 2 ends, level-0 xy]
    has_icc_profile: bool = False
    passed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    problem: str | None = None
    opening: bool = False
    missing: bool = False
    changed: bool = False  # it is no longer the file that was analysed under this path
    patches: Path | None = None  # another tool's file, which chooses this slide's patches

    @property
    def mpp(self) -> float | None:
        """This is the pixel size in microns, if it is known."""
        if self.slide is not None:
            return self.slide.mpp
        return None if self.grid is None else self.grid.mpp


def open_entry(entry: Entry, analysed: Source | None, progress: Progress) -> Entry:
    """Open a file far enough to show it. What is wrong with it goes into ``problem``."""
    changed = analysed is not None and first_match(analysed, [entry.path]) is None
    known = None if changed or analysed is None else analysed.fingerprint
    done = Entry(
        entry.path,
        entry.given_mpp,
        identity_of(entry.path),
        known,
        changed=changed,
        patches=entry.patches,
    )
    try:
        if is_feature_file(entry.path):
            return _with_grid(done, progress)
        done = _pictured(done, entry.slide or open_slide(entry.path), progress)
        assert done.slide is not None
        if entry.given_mpp is not None:
            done = replace(done, slide=done.slide.with_mpp(entry.given_mpp))
        return replace(done, outline=entry.outline, grid=entry.grid)
    except MoozyError as error:
        return _refused(done, error)


def open_listed(
    path: Path, given_mpp: float | None, fallback_mpp: float | None, progress: Progress
) -> Entry:
    """Open a slide of a list, which may have a pixel size for all slides that state none."""
    entry = open_entry(Entry(path.resolve(), given_mpp), None, progress)
    if fallback_mpp and entry.slide and entry.mpp is None and entry.slide.pixel_size.is_square:
        return replace(entry, given_mpp=fallback_mpp, slide=entry.slide.with_mpp(fallback_mpp))
    return entry


def check_entry(
    entry: Entry, options: AnalysisOptions, drawn: Sequence[Annotation], progress: Progress
) -> Entry:
    """Check an open file and plan its patches."""
    entry = replace(entry, opening=False)
    try:
        if entry.slide is not None:
            entry = _checked(replace(entry, outline=None), options, drawn, progress)
        return replace(entry, fingerprint=entry.fingerprint or fingerprint(entry.path, progress))
    except MoozyError as error:
        return _refused(entry, error)


def _with_grid(entry: Entry, progress: Progress) -> Entry:
    if is_bag(entry.path) or is_in_microns(entry.path):
        read = WorkerCall(
            "napari_moozy.pipeline.other_tools.bag_files:bag_grid", entry.path
        )  # It needs torch.
        return replace(entry, grid=read(progress), warnings=(_BAG,))
    grid, warnings = grid_of_features(entry.path)
    return replace(entry, grid=grid, warnings=warnings)


def _refused(entry: Entry, error: MoozyError) -> Entry:
    return replace(entry, problem=str(error).replace(str(entry.path), entry.path.name))


def _pictured(entry: Entry, slide: Slide, progress: Progress) -> Entry:
    # This also makes the overview, which napari would otherwise make on the GUI thread.
    thumbnail = slide.thumbnail(_THUMBNAIL_SIDE, progress)
    has_profile = icc_transform(slide.pyramid) is not None
    return replace(entry, slide=slide, thumbnail=thumbnail, has_icc_profile=has_profile)


def _checked(
    entry: Entry, options: AnalysisOptions, drawn: Sequence[Annotation], progress: Progress
) -> Entry:
    slide = entry.slide
    assert slide is not None
    checked = check_with_choices(
        slide, cutting_for(options, progress), progress, drawn, entry.patches
    )
    entry = replace(entry, grid=checked.grid, warnings=checked.warnings)
    if checked.problem and "mpp" in checked.problem.settings:
        entry = replace(entry, problem="Enter the pixel size: about 0.5 for 20x, 0.25 for 40x.")
    elif checked.problem:
        entry = _refused(entry, checked.problem)
    if (survey := checked.survey) is None:
        return entry
    outline = outline_segments(survey.tissue, slide.width, slide.height)
    return replace(entry, tissue_mm2=survey.tissue_mm2, outline=outline, passed=checked.passed)


def restore(
    folder: Path, trust_size: bool = False, progress: Progress = no_progress
) -> tuple[CaseResult, list[Entry]]:
    """Load a saved case, pointing at where its files are now, and an entry for each of them."""
    result, found = load_and_find(folder, trust_size)
    progress("Opening the slides", 0, 0)  # A job that is no longer wanted ends here.
    with ThreadPoolExecutor(_OPENED_AT_ONCE) as pool:
        return result, list(pool.map(_restored_entry, result.slides, found))


def found_again(slide: SlideResult, path: Path, progress: Progress) -> tuple[SlideResult, Entry]:
    """Take ``path`` as where a missing file went, or refuse it if it is another file."""
    progress(f"Checking {path.name}", 0, 0)
    if first_match(slide.source, [path]) is None:
        raise MoozyError(
            f"{path.name} is not the file that was analysed as {slide.name}. Choose that file, or "
            "remove the slide and analyse the case again."
        )
    moved = moved_to(slide, path)
    return moved, _restored_entry(moved, found=True)


def _restored_entry(result: SlideResult, found: bool) -> Entry:
    source, grid = result.source, result.features.grid
    given_mpp = grid.mpp if source.mpp_source == GIVEN else None
    entry = Entry(
        source.path,
        given_mpp,
        fingerprint=source.fingerprint,
        grid=grid,
        patches=source.patches_file,
    )
    if not found:
        problem = f"Not found, or changed since the analysis. It was in {source.path.parent}."
        return replace(entry, problem=problem, missing=True)
    if source.kind == "features":
        return entry
    return _pictured(entry, open_slide(source.path, entry.given_mpp), no_progress)
