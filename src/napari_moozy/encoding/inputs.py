"""Check a case's inputs and plan their patches, before any model is loaded."""

from dataclasses import dataclass
from pathlib import Path

from napari_moozy.encoding.pixel_sizes import MppChoices
from napari_moozy.errors import MoozyError
from napari_moozy.records import DEFAULT_SENSITIVITY, PatchGrid, Progress, Source
from napari_moozy.slides.checks import check_slide
from napari_moozy.slides.grid import MAGNIFICATIONS
from napari_moozy.slides.slide import Slide
from napari_moozy.store.features import is_feature_file, read_grid
from napari_moozy.store.fingerprint import fingerprint, size_of


@dataclass(frozen=True)
class Patching:
    """How slides are cut into patches."""

    magnification: int = 20
    tissue_sensitivity: float = DEFAULT_SENSITIVITY

    def __post_init__(self) -> None:
        if self.magnification not in MAGNIFICATIONS:
            raise MoozyError(
                f"MOOZY does not work at {self.magnification}x. Use --magnification 20 or 40."
            )
        if not 0 <= self.tissue_sensitivity <= 1:
            raise MoozyError(
                f"A tissue sensitivity of {self.tissue_sensitivity:g} is out of range. Give one "
                "from 0 to 1."
            )


@dataclass(frozen=True, eq=False)
class PlannedSlide:
    source: Source
    slide: Slide
    grid: PatchGrid
    warnings: tuple[str, ...]


def plan_input(
    path: Path, sizes: MppChoices, patching: Patching, progress: Progress
) -> PlannedSlide | Source:
    """A slide with its patches, or the source of a feature file."""
    if is_feature_file(path):
        read_grid(path)
        return Source(path.resolve(), "features", fingerprint(path, progress), size_of(path))
    return plan_slide(sizes.open(path), patching, progress)


def plan_slide(slide: Slide, patching: Patching, progress: Progress) -> PlannedSlide:
    checked = check_slide(slide, patching.magnification, patching.tissue_sensitivity, progress)
    if checked.problem or checked.grid is None:
        raise MoozyError(checked.problem)
    path = slide.path
    digest = fingerprint(path, progress)
    source = Source(path.resolve(), "slide", digest, size_of(path), slide.pixel_size.source)
    return PlannedSlide(source, slide, checked.grid, checked.warnings)
