"""Turn files of outlines into the regions of a case's slides."""

import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import translate

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.annotations import area_of, joined, wkt_of
from napari_moozy.records import Annotation, PatchGrid, Progress, Role, no_progress
from napari_moozy.slide_names import path_named
from napari_moozy.slides.slide import Slide
from napari_moozy.store.outlines.reading import read_outlines
from napari_moozy.store.outlines.shapes import ASAP, IMAGESCOPE, QUPATH, TRIDENT, Outline

ONLY_SLIDE = "*"
StrPath = str | os.PathLike[str]
_Files = StrPath | Iterable[StrPath]
AnnotationFiles = _Files | Mapping[str, _Files] | None
_MOST_KEPT_APART = 50


def as_paths(files: _Files) -> list[Path]:
    """List one path, or several."""
    return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))


def files_by_slide(
    given: AnnotationFiles, paths: Sequence[Path], setting: str
) -> dict[Path, list[Path]]:
    """Give each slide its files of outlines, from a mapping by a slide's name or path.

    A case of one slide needs no mapping. Errors name ``setting``.
    """
    if not isinstance(given, Mapping):
        given = {ONLY_SLIDE: given} if given else {}
    found: dict[Path, list[Path]] = {path: [] for path in paths}
    for key, files in given.items():
        listed = as_paths(files)
        if key == ONLY_SLIDE and len(paths) > 1:
            raise MoozyError(
                f"The case has {len(paths)} slides, so say which one {listed[0]} is for.",
                settings=[setting],
            )
        path = paths[0] if key == ONLY_SLIDE else path_named(str(key), paths, setting)
        found[path] += listed
    return found


def extent_of(slide: Slide | None, grid: PatchGrid) -> shapely.Polygon:
    """Give a slide's bounds in level-0 pixels, or those of a feature file's patches."""
    if slide is not None:
        return shapely.box(0, 0, slide.width, slide.height)
    return shapely.box(*grid.level0_xy.min(axis=0), *grid.level0_xy.max(axis=0) + grid.level0_side)


def new_annotation(slide: str, role: Role, name: str, area: shapely.Geometry) -> Annotation:
    """Make an annotation whose ID follows from its content, so a second import adds nothing."""
    wkt = wkt_of(area)
    identifier = uuid.uuid5(uuid.NAMESPACE_OID, slide + role + wkt)
    return Annotation(str(identifier), slide, role, name, wkt)


def import_annotations(
    file: Path,
    role: Role,
    fingerprint: str,
    slide: Slide | None,
    grid: PatchGrid,
    progress: Progress = no_progress,
) -> tuple[list[Annotation], list[str]]:
    """Read a file's outlines, with notes on how they were placed, repaired or left out."""
    read = read_outlines(file, progress)
    progress("Placing the outlines", 0, 0)
    areas = read.areas()
    is_crossed = ~shapely.is_valid(areas)
    areas[is_crossed] = [area_of(area) for area in areas[is_crossed]]
    has_area = shapely.area(areas) > 0
    if not has_area.any():
        held = f"only {len(areas)} points or lines" if len(areas) else "no outlines: it is empty"
        raise MoozyError(f"{file} holds {held}. Draw closed outlines, and export those.")
    outlines = list(compress(read.outlines, has_area))
    areas, stray_negatives = with_holes(areas[has_area], outlines, file, role)
    origin, of_origin = counted_from(read.maker, areas, (slide or grid).scan_origin_xy, grid)
    if any(origin):
        areas = shapely.transform(areas, lambda xy: xy + origin)
    extent = extent_of(slide, grid)
    shapely.prepare(extent)
    is_on_slide = shapely.intersects(extent, areas)
    if not is_on_slide.any():
        left, top, right, bottom = extent.bounds
        raise MoozyError(
            f"{file} lies wholly off the slide, which spans x {left:,.0f} to {right:,.0f} and y "
            f"{top:,.0f} to {bottom:,.0f}. Check that it is this slide's, in full-size pixels."
        )
    counts = {
        "skipped, being points or lines": (~has_area).sum(),
        "skipped, lying off the slide": (~is_on_slide & ~shapely.is_empty(areas)).sum(),
        "skipped, being negative and outside the others": stray_negatives,
        "repaired, having crossed themselves": is_crossed.sum(),
    }
    notes = [f"{count} imported shape(s) were {what}." for what, count in counts.items() if count]
    areas, names = areas[is_on_slide], [kept.name for kept in compress(outlines, is_on_slide)]
    if len(areas) > _MOST_KEPT_APART:
        named = [(f"{len(areas):,} outlines", joined(areas))]
    else:
        named = list(zip(names, map(area_of, areas), strict=True))
    annotations = [new_annotation(fingerprint, role, name, area) for name, area in named]
    return annotations, [*notes, *read.notes, *of_origin]


def with_holes(
    areas: NDArray[Any], outlines: Sequence[Outline], file: Path, role: Role
) -> tuple[NDArray[Any], int]:
    """Cut ImageScope's negative outlines out of the others, and count those that cut nothing.

    A negative outline acts on its own layer, or on all if that has nothing else. Its own place in
    the areas is left empty.
    """
    is_negative = np.array([outline.is_negative for outline in outlines])
    if is_negative.all() and role == "include":
        raise MoozyError(
            f"{file} holds only negative outlines, which mark what to leave out. Exclude them.",
            settings=["exclude"],
        )
    if is_negative.all() or not is_negative.any():
        return areas, 0
    layers = np.array([outline.layer for outline in outlines])
    cut = np.where(is_negative, shapely.Polygon(), areas)
    tree, strays = shapely.STRtree(cut.copy()), 0
    layers_with_positives = set(layers[~is_negative])
    for hole, layer in zip(areas[is_negative], layers[is_negative], strict=True):
        touched = tree.query(hole, "intersects")
        if layer in layers_with_positives:
            touched = touched[layers[touched] == layer]
        touched = touched[~shapely.covers(hole, areas[touched])]  # Those are islands in the hole.
        cut[touched] = shapely.difference(cut[touched], hole)
        strays += not len(touched)
    if shapely.is_empty(cut).all():
        raise MoozyError(f"{file} holds negative outlines that leave no area. Draw them again.")
    return cut, strays


def counted_from(
    maker: str | None, areas: NDArray[Any], scan_origin_xy: tuple[int, int], grid: PatchGrid
) -> tuple[tuple[int, int], list[str]]:
    """Find the level-0 corner that a file counts from, and say which, on a scan with an offset."""
    if not any(scan_origin_xy):
        return (0, 0), []
    of_scan = "the corner of the scanned area at x {:,}, y {:,}".format(*scan_origin_xy)
    of_slide = "the whole slide's corner"
    if maker == QUPATH:
        return scan_origin_xy, [f"The outlines are QuPath's, so they are counted from {of_scan}."]
    if maker in (TRIDENT, ASAP):
        return (0, 0), [f"The outlines are {maker}'s, so they are counted from {of_slide}."]
    doubt = "The outlines do not say which program made them."
    if maker == IMAGESCOPE:
        doubt = "The outlines are ImageScope's, which may show a scan with an offset turned."
    tissue = extent_of(None, grid)
    tissue_in_scan = translate(tissue, -scan_origin_xy[0], -scan_origin_xy[1])
    if shapely.intersects(tissue, areas).any() and not tissue_in_scan.intersects(areas).any():
        reason = "since only then do they reach the tissue"
        return (0, 0), [f"{doubt} They are counted from {of_slide}, {reason}: check them."]
    return scan_origin_xy, [f"{doubt} They are counted as QuPath does, from {of_scan}: check them."]
