"""Write a slide's tissue and its classes, hotspots, drawings and regions as QuPath reads them."""

import io
import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from PIL import ImageColor

from napari_moozy.export import record
from napari_moozy.export.context import ExportContext
from napari_moozy.heatmaps.adaptive_regions import adaptive_regions
from napari_moozy.heatmaps.annotations import area_in, footprint, patches_in
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS
from napari_moozy.map_kinds import ROI_ATTENTION
from napari_moozy.progress import PercentStep
from napari_moozy.records import Ints, Mask, Progress
from napari_moozy.store.outlines.geojson import DRAWING_KEY, NOTICE_KEY
from napari_moozy.tissue_classes.areas import about_areas, tissue_of
from napari_moozy.tissue_classes.class_map import NO_TISSUE, TAUGHT
from napari_moozy.tissue_classes.names import class_colours

_DESCRIPTION = "ANNOTATION_DESCRIPTION"
_DRAWN_COLOUR = "#000000"
_BATCH = 2000  # shapes


def geojson_bytes(context: ExportContext, index: int, progress: Progress) -> bytes:
    """Give one slide's feature collection, in level-0 pixels from the scan's corner."""
    shapes, stamp = list(_shapes(context, index)), context.stamp(index)
    origin, step = context.frame(index)[:2], PercentStep(f"Outlining {context.names[index]}")
    used = context.result.slides[index].used
    written, comma = io.BytesIO(), ""
    written.write(f'{{"type": "FeatureCollection", "creator": "{stamp}", "features": ['.encode())
    for start in range(0, len(shapes), _BATCH):
        progress(step, 100 * start // len(shapes), 100)
        batch = shapes[start : start + _BATCH]
        areas = shapely.transform([shape.area for shape in batch], lambda xy: xy - origin)
        geometries = shapely.to_geojson(shapely.orient_polygons(areas))
        for shape, geometry in zip(batch, geometries, strict=True):
            essence = (stamp + shape.kind + shape.name + geometry).encode(errors="replace")
            identifier = uuid.uuid5(uuid.NAMESPACE_OID, essence.decode())
            properties = json.dumps(_properties(context, index, shape, used), allow_nan=False)
            written.write(
                f'{comma}{{"type": "Feature", "id": "{identifier}", "geometry": {geometry}, '
                f'"properties": {properties}}}'.encode()
            )
            comma = ", "
    written.write(b"]}")
    return written.getvalue()


@dataclass(frozen=True)
class _Shape:
    """A shape is one object for QuPath, with its area, line or point in level-0 pixels."""

    area: shapely.Geometry
    kind: str
    name: str
    measured: Mapping[str, float] = field(default_factory=dict)
    rows: Ints | None = None  # By default, an annotation's are the used patches that it holds.
    verdict: str = ""
    texts: Mapping[str, str] = field(default_factory=dict)  # for its metadata
    is_detection: bool = False
    colour: str = ""  # By default it is that of its kind.


def _shapes(context: ExportContext, index: int) -> Iterator[_Shape]:
    slide = context.result.slides[index]
    grid = slide.features.grid
    shares = context.result.slide_shares
    share = {} if shares is None else {"Share of the case": float(shares[index])}
    about = _about_the_case(context)
    yield _Shape(footprint(grid, slide.used), "Tissue", "Analysed tissue", share, texts=about)
    yield from _tissue_classes(context, index)
    for region in adaptive_regions(slide):
        name = f"{region.kind} {region.number}"
        yield _Shape(region.area, region.kind, name, {"Region weight": region.weight}, region.rows)
        if region.is_of_interest:
            corners = grid.level0_xy[region.rows]
            squares = shapely.box(*corners.T, *(corners + grid.level0_side).T)
            for row, area in zip(region.rows.tolist(), squares, strict=True):
                attention = {"Attention": float(slide.maps[ROI_ATTENTION][row])}
                kind, rows = "Patch of interest", np.array([row])
                yield _Shape(area, kind, f"Patch {row}", attention, rows, is_detection=True)
    image = context.slides[index]
    bounds = shapely.box(0, 0, *((image.width, image.height) if image else (2**31, 2**31)))
    # On meeting "Hotspot: Agree" first, QuPath would make "Hotspot" in a colour of its own.
    for place in sorted(context.places_on(index), key=lambda place: bool(record.verdict_of(place))):
        area = shapely.box(*place.square.bounds).intersection(bounds)
        if area.area:
            texts = {
                "Verdict": record.verdicts_on(context, place),
                "Question": record.questions_on(context, place),
                "Reader": _readers(context, (mark.reader for mark in place.marks)),
                _DESCRIPTION: record.notes_on(context, place),
            }
            verdict = record.verdict_of(place)
            yield _Shape(area, place.kind, place.title, verdict=verdict, texts=texts)
    yield from _drawings(context, index)
    for annotation in context.annotations(index):
        kind, area = annotation.role.capitalize(), area_in(annotation)
        name = context.text(annotation.name) or kind
        if isinstance(area, shapely.GeometryCollection):  # Its many outlines may overlap.
            parts = shapely.get_parts(area)
            yield from (_Shape(part, kind, name, is_detection=True) for part in parts)
        else:
            yield _Shape(area, kind, name)


def _tissue_classes(context: ExportContext, index: int) -> Iterator[_Shape]:
    if (mapped := context.class_map) is None:
        return
    grid, labels, _ = tissue_of(mapped, index)
    texts = {NOTICE_KEY: f"{TAUGHT} {about_areas(mapped)}", "Taught from": mapped.basis}
    colours = class_colours(mapped.classes)
    for label, name in enumerate(mapped.classes):
        if (is_of_class := labels == label).any():
            share = {"Share of the slide": float(is_of_class.sum() / (labels != NO_TISSUE).sum())}
            area, title = footprint(grid, is_of_class), f"{name} (taught)"
            yield _Shape(area, name, title, share, texts=texts, colour=colours[name])


def _about_the_case(context: ExportContext) -> dict[str, str]:
    """Give the texts that concern the whole case. QuPath keeps only those of objects."""
    concluded = (f"{byline}:\n{text}" for byline, text in record.conclusions_of(context))
    scores = ("{}, of {}, {}: shift {}, gap {}".format(*row) for row in record.scores_of(context))
    conclusions = "\n\n".join(concluded)
    return {"Case": context.case_name, "Scores": "\n".join(scores), _DESCRIPTION: conclusions}


def _readers(context: ExportContext, readers: Iterable[str]) -> str:
    """Name those of these readers who gave a name."""
    return "; ".join(context.reader_names[name] for name in sorted(filter(None, readers)))


def _drawings(context: ExportContext, index: int) -> Iterator[_Shape]:
    mpp = context.result.slides[index].features.grid.mpp
    for label, slide_index, drawing, title in record.drawings_of(context):
        if slide_index != index:
            continue
        typed = context.text(drawing.name)
        texts = {
            DRAWING_KEY: label,
            "Reader": _readers(context, [drawing.reader]),
            "arrowhead": ">" if drawing.kind == "arrow" else "",  # QuPath's own key
            _DESCRIPTION: typed,
        }
        length = drawing.length_um(mpp)
        measured = {} if length is None else {"Length µm": length}
        name = f"{label}: {typed or title}"
        yield _Shape(drawing.shape, drawing.kind.capitalize(), name, measured, texts=texts)


def _properties(context: ExportContext, index: int, shape: _Shape, used: Mask) -> dict[str, Any]:
    coloured_as = shape.verdict if shape.verdict == "Artefact" else shape.kind
    rgb = ImageColor.getrgb(shape.colour or OUTLINE_COLOURS.get(coloured_as, _DRAWN_COLOUR))
    properties = {
        "objectType": "detection" if shape.is_detection else "annotation",
        "name": shape.name,
        "classification": {
            "name": f"{shape.kind}: {shape.verdict}" if shape.verdict else shape.kind,
            "color": rgb,
        },
        "measurements": _measurements(context, index, shape, used),
    }
    if shape.is_detection:  # QuPath 0.5 and 0.6 log an error for each that has metadata.
        return properties
    texts = {NOTICE_KEY: context.notice, **shape.texts}
    metadata = {key: text for key, text in texts.items() if text}
    # Its own colour holds even if another slide's file has already made the class in QuPath.
    return properties | {"color": rgb, "metadata": metadata}


def _measurements(
    context: ExportContext, index: int, shape: _Shape, used: Mask
) -> dict[str, float]:
    grid, rows = context.result.slides[index].features.grid, shape.rows
    if DRAWING_KEY in shape.texts and not shape.area.area:  # A line or a point holds no patches.
        return dict(shape.measured)
    if rows is None and not shape.is_detection:
        rows = np.flatnonzero(patches_in(grid, shape.area) & used)
    measured = dict(shape.measured) if rows is None else {"Patches": len(rows), **shape.measured}
    if grid.mpp:
        measured["Area mm^2"] = shape.area.area * grid.mpp**2 / 1e6
    if context.kind and rows is not None:
        levels = context.levels[index][rows]
        if len(levels := levels[np.isfinite(levels)]):
            measured[f"Colour level: {context.legend.title}"] = float(levels.sum() / len(levels))
    return measured
