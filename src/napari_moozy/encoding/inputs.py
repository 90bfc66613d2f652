"""Check a case's inputs and plan their patches, before any model is loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.records import PatchGrid, Progress, Source
from napari_moozy.slides.grid import MAGNIFICATIONS, patch_grid, survey_tissue
from napari_moozy.slides.slide import Slide, open_slide
from napari_moozy.store.features import is_feature_file, read_grid
from napari_moozy.store.fingerprint import fingerprint

ANY_UNKNOWN = "*"
PixelSizes = float | Mapping[str, float] | None


@dataclass(frozen=True, eq=False)
class PlannedSlide:
    source: Source
    slide: Slide
    grid: PatchGrid


class MppChoices:
    """The pixel sizes that a user gave: one for each slide named, and one for unknown sizes."""

    def __init__(self, given: PixelSizes, paths: Sequence[Path]) -> None:
        by_key = given if isinstance(given, Mapping) else {ANY_UNKNOWN: given}
        self._fallback = by_key.get(ANY_UNKNOWN)
        self._by_path = {
            _path_named(str(key), paths): mpp for key, mpp in by_key.items() if key != ANY_UNKNOWN
        }

    def open(self, path: Path) -> Slide:
        slide = open_slide(path, self._by_path.get(path))
        if slide.mpp is None and self._fallback is not None:
            return slide.with_mpp(self._fallback)
        return slide


def require_magnification(magnification: int) -> None:
    if magnification not in MAGNIFICATIONS:
        raise MoozyError(f"MOOZY does not work at {magnification}x. Use --magnification 20 or 40.")


def plan_input(
    path: Path, sizes: MppChoices, magnification: int, progress: Progress
) -> PlannedSlide | Source:
    """A slide with its patches, or the source of a feature file."""
    if is_feature_file(path):
        read_grid(path)
        return Source(path.resolve(), "features", fingerprint(path, progress), path.stat().st_size)
    return plan_slide(sizes.open(path), magnification, progress)


def plan_slide(slide: Slide, magnification: int, progress: Progress) -> PlannedSlide:
    path = slide.path
    grid = patch_grid(slide, survey_tissue(slide, progress), magnification)
    digest, size_bytes = fingerprint(path, progress), path.stat().st_size
    source = Source(path.resolve(), "slide", digest, size_bytes, slide.pixel_size.source)
    return PlannedSlide(source, slide, grid)


def _path_named(key: str, paths: Sequence[Path]) -> Path:
    slides = [path for path in paths if not is_feature_file(path)]
    by_path = [path for path in slides if path.resolve() == Path(key).resolve()]
    matches = by_path or [path for path in slides if key in (path.name, path.stem)]
    if not matches:
        raise MoozyError(
            f"A pixel size was given for {key}, which is not one of the slides. Name the slide by "
            "its file name, as in --mpp slide.svs=0.5."
        )
    if len(matches) > 1:
        raise MoozyError(f"Several slides are called {key}. Give --mpp the whole path of one.")
    return matches[0]
