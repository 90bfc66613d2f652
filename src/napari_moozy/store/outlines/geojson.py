"""Read outlines from GeoJSON, as QuPath and others write it."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.outlines.shapes import (
    QUPATH,
    READING,
    REPORT_EVERY,
    TRIDENT,
    Outline,
    Outlines,
    Ring,
    ring_of,
)

_NO_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_ANNOTATIONS = ("annotation", None)  # Other programs than QuPath give no type.
_OLDER_DETECTIONS = ("PathDetectionObject", "PathCellObject", "PathTileObject")  # QuPath 0.2's IDs
_MEMBERS = {"FeatureCollection": "features", "GeometryCollection": "geometries"}
# QuPath comes first, since it may keep the properties of an outline that it imported.
_PROPERTIES_OF_MAKER = {
    QUPATH: {"objectType", "object_type", "isLocked"},
    TRIDENT: {"tissue_id"},
}
NOTICE_KEY = "Notice"  # in the metadata of each annotation that we export
DRAWING_KEY = "Drawing"  # in the metadata of a reader's ruler, area, arrow or note
_OUR_EXPORT = re.compile(rb'"creator":\s*"napari-moozy export')
_EXPORT_AGAIN = "Export the annotations again as GeoJSON."


def geojson_outlines(contents: bytes, path: Path, progress: Progress) -> Outlines:
    """Read a collection, a bare list, one feature or one geometry."""
    total, done = max(1, contents.count(b'"Feature"')), count()
    keys: set[str] = set()
    # What a reader measured is no region, unless someone has picked it out in another program.
    is_our_export, drawings = _OUR_EXPORT.search(contents[:200]), count()

    def condensed(node: dict[str, Any]) -> Any:
        """Reduce a feature as soon as it is parsed: as lists, many cells take gigabytes."""
        if node.get("type") != "Feature" or "geometry" not in node:
            return node
        if (number := next(done)) % REPORT_EVERY == 0:
            progress(READING, min(100, 100 * number // total), 100)
        properties = dict(node.get("properties") or {})
        keys.update(properties)
        if node.get("id") in _OLDER_DETECTIONS:
            properties["objectType"] = "detection"
        if is_our_export and DRAWING_KEY in (properties.get("metadata") or ()):
            next(drawings)
            return []
        return list(_outlines(node["geometry"] or [], _described(properties)))

    try:
        outlines = list(_outlines(json.loads(contents, object_hook=condensed), Outline("", ())))
    except json.JSONDecodeError as error:
        raise MoozyError(
            f"{path} is not JSON ({error.msg}, line {error.lineno}). {_EXPORT_AGAIN}"
        ) from error
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        reason = f"an object has no {error}" if isinstance(error, KeyError) else str(error)
        raise MoozyError(f"{path} is not valid GeoJSON: {reason}. {_EXPORT_AGAIN}") from error
    maker = next((maker for maker, own in _PROPERTIES_OF_MAKER.items() if own & keys), None)
    skipped = next(drawings)
    note = f"{skipped} imported shape(s) were skipped, being a reader's drawings and no regions."
    return Outlines(outlines, maker, (note,) if skipped else ())


def _outlines(node: Any, described: Outline) -> Iterator[Outline]:
    """Yield each geometry within a node, as the shape of an outline that has none yet."""
    if isinstance(node, Outline):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _outlines(item, described)
    elif not isinstance(node, dict):
        raise ValueError("it holds bare values where features should be")
    elif node["type"] in _MEMBERS:
        yield from _outlines(node[_MEMBERS[node["type"]]], described)
    elif node["type"] == "Feature":  # Those with a geometry have been condensed.
        raise KeyError("geometry")
    else:
        yield described._replace(polygons=_polygons(node), points=_points(node))


def _described(properties: dict[str, Any]) -> Outline:
    kind = properties.get("classification")
    if isinstance(kind, dict):  # QuPath lists the parts of a class such as "Tumor: Positive".
        kind = kind.get("name") or kind.get("names")
    tissue_class = _text(": ".join(map(str, kind)) if isinstance(kind, list) else kind)
    is_annotation = properties.get("objectType", properties.get("object_type")) in _ANNOTATIONS
    metadata = properties.get("metadata")
    is_ours = isinstance(metadata, dict) and NOTICE_KEY in metadata
    name = _text(properties.get("name")) or tissue_class
    return Outline(name, (), tissue_class=tissue_class, is_computed=is_ours or not is_annotation)


def _text(value: object) -> str:
    return str(value or "").encode(errors="replace").decode()


def _points(geometry: dict[str, Any]) -> Sequence[Ring]:
    if geometry["type"] not in ("Point", "MultiPoint") or not geometry.get("coordinates"):
        return ()
    points = [geometry["coordinates"]] if geometry["type"] == "Point" else geometry["coordinates"]
    return [ring_of([point], least=1) for point in points]


def _polygons(geometry: dict[str, Any]) -> list[list[Ring]]:
    if geometry["type"] in _NO_AREA:
        return []
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"{geometry['type']!r} is not a kind of geometry")
    polygons = geometry["coordinates"]
    polygons = [polygons] if geometry["type"] == "Polygon" else polygons
    return [[ring_of(ring) for ring in polygon] for polygon in polygons if polygon]
