"""Check a case's inputs and plan their patches, before any model is loaded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.annotations import kept_patches
from napari_moozy.pipeline.annotations import import_annotations
from napari_moozy.pipeline.even_sampling import even_order
from napari_moozy.pipeline.other_tools.pairing import PatchesFile
from napari_moozy.records import (
    Annotation,
    Cutting,
    Ints,
    Mask,
    PatchGrid,
    Progress,
    Role,
    Source,
    tissue_edits,
)
from napari_moozy.slides.checks import SlideChecks, check_slide
from napari_moozy.slides.slide import Slide, open_slide
from napari_moozy.store.files.watch import Watch
from napari_moozy.store.fingerprint import fingerprint, size_of
from napari_moozy.tables.mpp import MppChoices


@dataclass(frozen=True, eq=False)
class SlidePlan:
    """A plan holds one input and all its patches of tissue. A feature file has no slide."""

    source: Source
    slide: Slide | None
    grid: PatchGrid
    watch: Watch  # on its files, since before they were opened
    warnings: tuple[str, ...] = ()
    annotations: tuple[Annotation, ...] = ()

    @cached_property
    def kept(self) -> Mask:
        """This marks the patches of the grid that the annotations leave in."""
        return kept_patches(self.grid, self.annotations)

    @cached_property
    def even_rows(self) -> Ints:
        """These are the kept rows, of which any number of the first lie evenly over the tissue."""
        return np.flatnonzero(self.kept)[even_order(self.grid.only(self.kept))]

    def first(self, count: int | None) -> Mask:
        """Mark an even sample of so many kept patches, or with None all of them."""
        if count is None or count >= self.kept.sum():
            return self.kept
        chosen = np.zeros(len(self.grid), bool)
        chosen[self.even_rows[:count]] = True
        return chosen


def open_with_mpp(path: Path, sizes: MppChoices) -> Slide:
    """Open a slide at the pixel size that the user gave for it, or for those of unknown size."""
    slide = open_slide(path, sizes.by_path.get(path))
    if slide.mpp is None and sizes.fallback is not None and slide.pixel_size.is_square:
        return slide.with_mpp(sizes.fallback)
    return slide


def within_annotations(
    plan: SlidePlan,
    inside: Sequence[Path],
    outside: Sequence[Path],
    drawn: Iterable[Annotation],
    progress: Progress,
) -> SlidePlan:
    """Limit a plan by files of outlines to stay inside and outside of, and by drawn regions."""
    source = plan.source
    annotations = [annotation for annotation in drawn if annotation.slide == source.fingerprint]
    if not plan.grid.has_coordinates and (annotations or inside or outside):
        raise MoozyError(f"{source.path} has no coordinates, so no region can apply. Remove them.")
    warnings = list(plan.warnings)
    roles: dict[Role, Sequence[Path]] = {"include": inside, "exclude": outside}
    for role, files in roles.items():
        for file in files:
            added, notes = import_annotations(
                file, role, source.fingerprint, plan.slide, plan.grid, progress
            )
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


def check_with_choices(
    slide: Slide,
    cutting: Cutting,
    progress: Progress,
    drawn: Iterable[Annotation],
    patches: Path | None,
) -> SlideChecks:
    """Check a slide under the edits that were drawn on it, and with any file of its patches."""
    edits = [
        edit for edit in tissue_edits(drawn) if edit.slide == fingerprint(slide.path, progress)
    ]
    if patches is None:
        return check_slide(slide, cutting, progress, edits)
    file = PatchesFile(patches, progress)
    checked = check_slide(slide, cutting, progress, edits, file.grid)
    warnings = [*checked.warnings, *file.warnings]
    if edits:
        warnings.append("Its patches come from a file, so the edits of its tissue do not apply.")
    return replace(checked, warnings=tuple(warnings))


def plan_slide(
    slide: Slide,
    watch: Watch,
    cutting: Cutting,
    progress: Progress,
    drawn: Iterable[Annotation] = (),
    patches: Path | None = None,
) -> SlidePlan:
    """Find an open slide's tissue and cut it into patches, or refuse an unusable slide."""
    path = slide.path
    checked = check_with_choices(slide, cutting, progress, drawn, patches)
    watch.require_undisturbed()  # first, as it would be the cause of any other problem
    if checked.problem:
        raise checked.problem
    assert checked.grid is not None
    slide.pyramid.forget_overview()  # A case may hold hundreds of slides.
    digest = fingerprint(path, progress)
    source = Source(path.resolve(), "slide", digest, size_of(path), slide.pixel_size.source)
    if patches is not None:
        of_patches = fingerprint(patches, progress)
        source = replace(source, patches_file=patches.resolve(), patches_fingerprint=of_patches)
    watch.require_undisturbed()
    return SlidePlan(source, slide, checked.grid, watch, checked.warnings)
