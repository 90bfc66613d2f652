"""Write a slide's analysed tissue, hotspots and regions as QuPath reads them."""

import json
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from PIL import ImageColor
from shapely.affinity import translate
from shapely.geometry import mapping

from napari_moozy.export.context import ExportContext
from napari_moozy.heatmaps.adaptive_regions import adaptive_regions
from napari_moozy.heatmaps.annotations import footprint, patches_in
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS
from napari_moozy.map_kinds import ROI_ATTENTION
from napari_moozy.records import Ints, Progress

_PATCH = "Patch of interest"
_METADATA = "Notice", "Verdict", "ANNOTATION_DESCRIPTION"


def geojson_bytes(context: ExportContext, index: int, progress: Progress) -> bytes:
    """Give one slide's feature collection, in level-0 pixels from the scan's corner."""
    collection = {
        "type": "FeatureCollection",
        "creator": context.stamp(index),
        "features": list(_features(context, index)),
    }
    return json.dumps(collection, allow_nan=False).encode()


@dataclass(frozen=True)
class _Shape:
    """A shape is one object for QuPath, with its area in level-0 pixels."""

    area: shapely.Geometry
    kind: str
    name: str
    measured: Mapping[str, float] = field(default_factory=dict)
    rows: Ints | None = None  # None stands for the used patches whose centres lie in it.
    verdict: str = ""
    note: str = ""


def _shapes(context: ExportContext, index: int) -> Iterator[_Shape]:
    slide = context.result.slides[index]
    grid = slide.features.grid
    shares = context.result.slide_shares
    share = {} if shares is None else {"Share of the case": float(shares[index])}
    yield _Shape(footprint(grid, slide.used), "Tissue", "Analysed tissue", share)
    for region in adaptive_regions(slide):
        name = f"{region.kind} {region.number}"
        yield _Shape(region.area, region.kind, name, {"Region weight": region.weight}, region.rows)
        for row in region.rows.tolist() if region.is_of_interest else ():
            area = shapely.box(*grid.square(row).bounds)
            attention = {"Attention": float(slide.maps[ROI_ATTENTION][row])}
            yield _Shape(area, _PATCH, f"Patch {row}", attention, np.array([row]))
    image = context.slides[index]
    bounds = shapely.box(0, 0, *((image.width, image.height) if image else (2**31, 2**31)))
    for place in context.places_on(index):
        area = shapely.box(*place.square.bounds).intersection(bounds)
        if area.area:
            note = context.text(place.mark.note)
            yield _Shape(area, place.kind, place.title, verdict=place.verdict, note=note)
    for annotation in context.annotations(index):
        kind = annotation.role.capitalize()
        name = context.text(annotation.name) or kind
        yield _Shape(shapely.from_wkt(annotation.level0_wkt), kind, name)


def _features(context: ExportContext, index: int) -> Iterator[dict[str, Any]]:
    grid = context.result.slides[index].features.grid
    used = context.result.slides[index].used
    left, top = (context.slides[index] or grid).scan_origin_xy
    for shape in _shapes(context, index):
        rows = shape.rows
        if rows is None:
            rows = np.flatnonzero(patches_in(grid, shape.area) & used)
        measured = {"Patches": len(rows), **shape.measured}
        if grid.mpp:
            measured["Area mm^2"] = shape.area.area * grid.mpp**2 / 1e6
        if context.kind and np.isfinite(levels := context.levels[index][rows]).any():
            measured[f"Colour level: {context.legend.title}"] = float(np.nanmean(levels))
        colour = OUTLINE_COLOURS[shape.verdict if shape.verdict == "Artefact" else shape.kind]
        texts = context.notice, shape.verdict, shape.note
        content = f"{context.stamp(index)}{shape.kind}{shape.name}{shape.area.wkt}"
        yield {
            "type": "Feature",
            "id": str(uuid.uuid5(uuid.NAMESPACE_OID, content)),
            "geometry": mapping(shapely.orient_polygons(translate(shape.area, -left, -top))),
            "properties": {
                "objectType": "detection" if shape.kind == _PATCH else "annotation",
                "name": shape.name,
                "classification": {
                    "name": f"{shape.kind}: {shape.verdict}" if shape.verdict else shape.kind,
                    "color": ImageColor.getrgb(colour),
                },
                "measurements": measured,
                "metadata": {key: text for key, text in zip(_METADATA, texts, strict=True) if text},
            },
        }
