"""Turn GeoJSON files into the regions of a case's slides."""

import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import shapely
from shapely.affinity import translate

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.annotations import area_of
from napari_moozy.records import Annotation, PatchGrid, Role
from napari_moozy.slide_names import path_named
from napari_moozy.slides.slide import Slide
from napari_moozy.store.geojson import read_outlines

ONLY_SLIDE = "*"
_Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
AnnotationFiles = _Files | Mapping[str, _Files] | None
_MOST_KEPT_APART = 50


def files_by_slide(
    given: AnnotationFiles, paths: Sequence[Path], setting: str
) -> dict[Path, list[Path]]:
    """Files for a case of one slide, or a mapping from a slide's name or path to its files."""
    by_key = given if isinstance(given, Mapping) else {ONLY_SLIDE: given} if given else {}
    found: dict[Path, list[Path]] = {}
    for key, files in by_key.items():
        listed = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
        if key == ONLY_SLIDE and len(paths) > 1:
            raise MoozyError(
                f"The case has {len(paths)} slides, so say which one {listed[0]} is for.",
                settings=[setting],
            )
        path = paths[0] if key == ONLY_SLIDE else path_named(str(key), paths, setting)
        found.setdefault(path, []).extend(listed)
    return found


def extent_of(slide: Slide | None, grid: PatchGrid) -> shapely.Polygon:
    """Of a feature file, only the patches are known."""
    if slide is not None:
        return shapely.box(0, 0, slide.width, slide.height)
    return shapely.box(*grid.level0_xy.min(axis=0), *grid.level0_xy.max(axis=0) + grid.level0_side)


def new_annotation(slide: str, role: Role, name: str, area: shapely.Geometry) -> Annotation:
    """Its ID follows from its content, so importing a file twice adds nothing."""
    wkt = shapely.to_wkt(shapely.set_precision(area, 0.01), rounding_precision=2)
    return Annotation(
        str(uuid.uuid5(uuid.NAMESPACE_OID, slide + role + wkt)), slide, role, name, wkt
    )


def import_annotations(
    file: Path, role: Role, fingerprint: str, slide: Slide | None, grid: PatchGrid
) -> tuple[list[Annotation], list[str]]:
    """The regions, and what was changed or left out. QuPath counts from the scan's corner."""
    outlines, extent = read_outlines(file), extent_of(slide, grid)
    origin = slide.scan_origin_xy if slide else grid.scan_origin_xy
    areas = [(name, translate(area_of(shape), *origin)) for name, shape in outlines.areas]
    areas = [(name, area) for name, area in areas if area.area > 0]
    skipped = outlines.skipped + len(outlines.areas) - len(areas)
    if not areas:
        held = f"only {skipped} points or lines" if skipped else "no outlines: it is empty"
        raise MoozyError(f"{file} holds {held}. Draw closed outlines, and export those.")
    on_slide = [(name, area) for name, area in areas if area.intersects(extent)]
    if not on_slide:
        left, top, right, bottom = extent.bounds
        raise MoozyError(
            f"{file} lies wholly off the slide, which spans x {left:,.0f} to {right:,.0f} and y "
            f"{top:,.0f} to {bottom:,.0f}. Check that it is this slide's, in full-size pixels."
        )
    counts = {
        "skipped, being points or lines": skipped,
        "skipped, lying off the slide": len(areas) - len(on_slide),
        "repaired, having crossed themselves": sum(not it.is_valid for _, it in outlines.areas),
    }
    if len(on_slide) > _MOST_KEPT_APART:
        on_slide = [(f"{len(on_slide):,} outlines", shapely.union_all([it for _, it in on_slide]))]
    annotations = [new_annotation(fingerprint, role, name, area) for name, area in on_slide]
    return annotations, [
        f"{count} imported shape(s) were {what}." for what, count in counts.items() if count
    ]
