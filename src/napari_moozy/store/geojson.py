"""Read outlines from GeoJSON, as QuPath and others write it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from napari_moozy.errors import MoozyError, require_file

_NO_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_MEMBERS = {"FeatureCollection": "features", "GeometryCollection": "geometries"}
_EXPORT_AGAIN = "Export the annotations again as GeoJSON."


@dataclass(frozen=True)
class Outlines:
    """These are a file's named areas, which may cross themselves.

    Points and lines are ``skipped``.
    """

    areas: list[tuple[str, shapely.Geometry]]
    skipped: int


def read_outlines(path: Path) -> Outlines:
    """Read a collection, a bare list, one feature or one geometry, in the file's own pixels."""
    require_file(path)
    try:
        shapes = list(_shapes(json.loads(path.read_bytes()), ""))
        areas = [(name, _area(shape)) for name, shape in shapes if shape["type"] not in _NO_AREA]
    except json.JSONDecodeError as error:
        raise MoozyError(
            f"{path} is not JSON ({error.msg}, line {error.lineno}). {_EXPORT_AGAIN}"
        ) from error
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        reason = f"an object has no {error}" if isinstance(error, KeyError) else str(error)
        raise MoozyError(f"{path} is not valid GeoJSON: {reason}. {_EXPORT_AGAIN}") from error
    return Outlines(areas, len(shapes) - len(areas))


def _shapes(node: Any, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(node, list):
        for item in node:
            yield from _shapes(item, name)
    elif not isinstance(node, dict):
        raise ValueError("it holds bare values where features should be")
    elif node["type"] in _MEMBERS:
        yield from _shapes(node[_MEMBERS[node["type"]]], name)
    elif node["type"] == "Feature":
        yield from _shapes(node["geometry"] or [], _name(node.get("properties") or {}))
    else:
        yield name, node


def _name(properties: dict[str, Any]) -> str:
    kind = properties.get("classification")
    name = properties.get("name") or (kind.get("name") if isinstance(kind, dict) else kind)
    return str(name or "").encode(errors="replace").decode()


def _area(geometry: dict[str, Any]) -> shapely.Geometry:
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"{geometry['type']!r} is not a kind of geometry")
    polygons = geometry["coordinates"]
    polygons = [polygons] if geometry["type"] == "Polygon" else polygons
    rings = [[_ring(ring) for ring in polygon] for polygon in polygons if polygon]
    return shapely.MultiPolygon([shapely.Polygon(shell, holes) for shell, *holes in rings])


def _ring(points: Any) -> np.ndarray:
    try:
        xy = np.array([point[:2] for point in points], float)
    except (TypeError, ValueError, OverflowError):
        xy = np.empty(0)
    if xy.shape[1:] != (2,) or len(xy) < 3 or not (np.abs(xy) < 2**31).all():
        raise ValueError("an outline is not a list of three or more x, y positions")
    return xy
