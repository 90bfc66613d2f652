"""Check a case's inputs and plan their patches, before any model is loaded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.annotations import kept_patches
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.annotations import import_annotations
from napari_moozy.records import Annotation, Mask, PatchGrid, Progress, Role, Source
from napari_moozy.slide_files import is_feature_file
from napari_moozy.slides.checks import check_slide
from napari_moozy.slides.slide import Slide, open_slide
from napari_moozy.store.features import read_grid
from napari_moozy.store.fingerprint import fingerprint, size_of
from napari_moozy.tables.mpp import MppChoices


@dataclass(frozen=True, eq=False)
class SlidePlan:
    """A plan holds one input and all its patches of tissue. A feature file has no slide."""

    source: Source
    slide: Slide | None
    grid: PatchGrid
    warnings: tuple[str, ...] = ()
    annotations: tuple[Annotation, ...] = ()

    @cached_property
    def kept(self) -> Mask:
        """This marks the patches of the grid that the annotations leave in."""
        return kept_patches(self.grid, self.annotations)


def open_with_mpp(path: Path, sizes: MppChoices) -> Slide:
    """Open a slide at the pixel size that the user gave for it, or for those of unknown size."""
    slide = open_slide(path, sizes.by_path.get(path))
    if slide.mpp is None and sizes.fallback is not None and slide.pixel_size.is_square:
        return slide.with_mpp(sizes.fallback)
    return slide


def plan_input(
    path: Path, sizes: MppChoices, options: AnalysisOptions, progress: Progress
) -> SlidePlan:
    """Plan the patches of a slide, or read those of a feature file."""
    if is_feature_file(path):
        grid, _ = read_grid(path)
        source = Source(path.resolve(), "features", fingerprint(path, progress), size_of(path))
        return SlidePlan(source, None, grid)
    return plan_slide(open_with_mpp(path, sizes), options, progress)


def within_annotations(
    plan: SlidePlan, inside: Sequence[Path], outside: Sequence[Path], drawn: Iterable[Annotation]
) -> SlidePlan:
    """Limit a plan by GeoJSON files to stay inside and outside of, and by drawn regions."""
    source = plan.source
    annotations = [annotation for annotation in drawn if annotation.slide == source.fingerprint]
    warnings = list(plan.warnings)
    roles: dict[Role, Sequence[Path]] = {"include": inside, "exclude": outside}
    for role, files in roles.items():
        for file in files:
            added, notes = import_annotations(file, role, source.fingerprint, plan.slide, plan.grid)
            annotations += added
            warnings += notes
    distinct = tuple({annotation.id: annotation for annotation in annotations}.values())
    plan = replace(plan, annotations=distinct, warnings=tuple(warnings))
    if not plan.kept.any():
        named = ", ".join(map(str, (*inside, *outside))) or "drawn on it"
        raise MoozyError(
            f"The regions ({named}) leave no patch of {source.path}. Change them, or leave the "
            "slide out."
        )
    return plan


def plan_slide(slide: Slide, options: AnalysisOptions, progress: Progress) -> SlidePlan:
    """Find an open slide's tissue and cut it into patches, or refuse an unusable slide."""
    checked = check_slide(slide, options.magnification, options.tissue_sensitivity, progress)
    if checked.problem:
        raise checked.problem
    assert checked.grid is not None
    slide.pyramid.forget_overview()  # A case may hold hundreds of slides.
    path = slide.path
    digest = fingerprint(path, progress)
    source = Source(path.resolve(), "slide", digest, size_of(path), slide.pixel_size.source)
    return SlidePlan(source, slide, checked.grid, checked.warnings)
