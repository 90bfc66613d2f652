"""Turn a file of classified outlines, as from QuPath, into marks of tissue classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.annotations import area_of
from napari_moozy.pipeline.annotations import counted_from, with_holes
from napari_moozy.records import Progress, SlideResult
from napari_moozy.store.outlines.reading import read_outlines
from napari_moozy.store.outlines.shapes import QUPATH, Outline, Outlines
from napari_moozy.store.reviews.review import Example
from napari_moozy.tables.wording import listed
from napari_moozy.tissue_classes.marks import is_on_tissue, new_example, place_of

MOST_MARKS = 2000  # in one file


def import_examples(
    file: Path, slide: SlideResult, progress: Progress
) -> tuple[list[Example], list[str]]:
    """Read a mark from each outline and each point of a file, with notes on what was left out."""
    grid = slide.features.grid
    if not grid.has_coordinates:
        raise MoozyError(f"{slide.name} has no coordinates, so {file} cannot be laid on it.")
    read = read_outlines(file, progress)
    outlines, notes = _chosen(read.outlines, file)
    shapes, classes = _shapes(outlines, file)
    origin, of_origin = counted_from(read.maker, shapes, grid.scan_origin_xy, grid)
    shapes = shapely.transform(shapes, lambda xy: xy + origin)
    if nameless := [place_of(shape) for shape in shapes[classes == ""]]:
        raise MoozyError(
            f"{file} has {len(nameless):,} mark(s) with no class, at {listed(nameless)}. A name is "
            "no class: classify each in the program that drew it, or delete it, and export again."
        )
    try:
        marks = [
            new_example(slide.source.fingerprint, name, shape)
            for name, shape in zip(classes.tolist(), shapes, strict=True)
        ]
    except MoozyError as error:
        raise MoozyError(f"{file}: {error}") from error
    kept = [mark for mark in marks if is_on_tissue(mark, slide)]
    if lost := sorted({*classes.tolist()} - {mark.tissue_class for mark in kept}):
        raise MoozyError(
            f"In {file}, every mark of {listed(lost)} lies off the analysed tissue of "
            f"{slide.name}. Check that the file is this slide's, in full-size pixels, and that "
            "the tissue there was analysed."
        )
    if off := len(marks) - len(kept):
        notes.append(f"{off:,} mark(s) in {file} lie off the analysed tissue, and were skipped.")
    return kept, [*notes, *(read.notes if read.maker == QUPATH else ()), *of_origin]


def _chosen(outlines: Sequence[Outline], file: Path) -> tuple[list[Outline], list[str]]:
    """Leave out what no one marked as an example, and say so."""
    skipped = {
        "detections, or outlines that napari-moozy made": lambda outline: outline.is_computed,
        "of a class that ends in *, which QuPath ignores": (
            lambda outline: outline.tissue_class.endswith("*")
        ),
        "lines or empty": lambda outline: not (outline.polygons or outline.points),
    }
    kept, reasons = list(outlines), []
    for reason, applies in skipped.items():
        others = [outline for outline in kept if not applies(outline)]
        if len(others) < len(kept):
            reasons.append(f"{len(kept) - len(others):,} shape(s) in {file} are {reason}")
        kept = others
    if not kept:
        why = "; ".join(reasons) or f"{file} is empty"
        raise MoozyError(f"There is no example: {why}. Export classified annotations.")
    if (count := sum(len(outline.points) + len(outline.polygons) for outline in kept)) > MOST_MARKS:
        raise MoozyError(
            f"{file} holds {count:,} marks, and the limit is {MOST_MARKS:,}. Export fewer: a few "
            "dozen of each class are enough."
        )
    return kept, [f"{reason}, and were skipped." for reason in reasons]


def _shapes(outlines: list[Outline], file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Give each valid area and each single point, and the class of each."""
    closed = [outline for outline in outlines if outline.polygons]
    areas = np.array([area_of(area) for area in Outlines(closed, None).areas()], object)
    if closed:
        areas, _ = with_holes(areas, closed, file, "include")
    # QuPath's Merge makes one annotation of outlines that lie far apart.
    parts = zip(*shapely.get_parts(areas, return_index=True), strict=True)
    marks = [(part, closed[owner]) for part, owner in parts if part.area]
    marks += [(shapely.Point(xy[0]), outline) for outline in outlines for xy in outline.points]
    if not marks:
        raise MoozyError(f"{file} holds only outlines with no area. Draw them again.")
    classes = [" ".join(outline.tissue_class.split()) for _, outline in marks]
    return np.array([shape for shape, _ in marks], object), np.array(classes)
