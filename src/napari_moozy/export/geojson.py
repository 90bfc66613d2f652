"""A slide's analysed tissue, hotspots and regions, as QuPath reads them."""

import json
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from matplotlib.colors import to_rgb
from shapely.affinity import translate
from shapely.geometry import mapping

from napari_moozy.export.context import ExportContext
from napari_moozy.heatmaps.adaptive_regions import adaptive_regions
from napari_moozy.heatmaps.annotations import footprint, patches_in
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS
from napari_moozy.map_kinds import ROI_ATTENTION
from napari_moozy.records import Progress


def geojson_bytes(context: ExportContext, index: int, progress: Progress) -> bytes:
    collection = {
        "type": "FeatureCollection",
        "creator": context.stamp(index),
        "features": list(_features(context, index)),
    }
    return json.dumps(collection, allow_nan=False).encode()


def _features(context: ExportContext, index: int) -> Iterator[dict[str, Any]]:
    slide, opened = context.result.slides[index], context.slides[index]
    grid, shares = slide.features.grid, context.result.slide_shares
    used = slide.used
    left, top = opened.scan_origin_xy if opened else grid.scan_origin_xy
    bounds = shapely.box(0, 0, *((opened.width, opened.height) if opened else (2**31, 2**31)))

    def feature(
        area: shapely.Geometry, kind: str, name: str, note: str = "", **extra: Any
    ) -> dict[str, Any]:
        inside = extra["rows"] if "rows" in extra else np.flatnonzero(patches_in(grid, area) & used)
        measured = {"Patches": len(inside)} | extra.get("measured", {})
        if grid.mpp:
            measured["Area mm^2"] = area.area * grid.mpp**2 / 1e6
        if context.kind and np.isfinite(levels := context.levels[index][inside]).any():
            measured[f"Colour level: {context.legend.title}"] = float(np.nanmean(levels))
        verdict = extra.get("verdict", "")
        colour = OUTLINE_COLOURS[verdict if verdict == "Artefact" else kind]
        about = {"Notice": context.notice, "Verdict": verdict, "ANNOTATION_DESCRIPTION": note}
        return {
            "type": "Feature",
            "id": str(
                uuid.uuid5(uuid.NAMESPACE_OID, f"{context.stamp(index)}{kind}{name}{area.wkt}")
            ),
            "geometry": mapping(shapely.orient_polygons(translate(area, -left, -top))),
            "properties": {
                "objectType": extra.get("object", "annotation"),
                "name": name,
                "classification": {
                    "name": f"{kind}: {verdict}" if verdict else kind,
                    "color": [round(255 * it) for it in to_rgb(colour)],
                },
                "measurements": measured,
                "metadata": {key: text for key, text in about.items() if text},
            },
        }

    share = {} if shares is None else {"Share of the case": float(shares[index])}
    yield feature(footprint(grid, used), "Tissue", "Analysed tissue", measured=share)
    for own in adaptive_regions(slide):
        weight = {"Region weight": own.weight}
        yield feature(
            own.area, own.kind, f"{own.kind} {own.number}", measured=weight, rows=own.rows
        )
        for row in own.rows.tolist() if own.is_of_interest else ():
            x, y, side = grid.square(row)
            attention = {"Attention": float(slide.maps[ROI_ATTENTION][row])}
            patch = shapely.box(x, y, x + side, y + side), "Patch of interest", f"Patch {row}"
            yield feature(*patch, measured=attention, rows=[row], object="detection")
    for place in (place for place in context.places if place.slide_index == index):
        x, y, side = place.square
        area = shapely.box(x, y, x + side, y + side).intersection(bounds)
        if area.area:
            note = context.text(place.mark.note)
            yield feature(area, place.kind, place.title, note, verdict=place.verdict)
    for annotation in context.annotations(index):
        kind = annotation.role.capitalize()
        yield feature(
            shapely.from_wkt(annotation.level0_wkt), kind, context.text(annotation.name) or kind
        )
