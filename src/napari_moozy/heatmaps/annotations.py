"""Find the patches that a user's regions keep, and the outline of a set of patches."""

from collections.abc import Iterable
from threading import Lock
from typing import Any

import numpy as np
import shapely
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from shapely import GeometryCollection, MultiPolygon, Polygon

from napari_moozy.records import Annotation, Mask, PatchGrid, patch_regions

_MOST_POINTS_MERGED = 50_000  # Their union takes about a second, and that of millions minutes.
_LARGEST_THAT_MAY_COVER = 20
_CELLS_A_SIDE = 200  # of the lattice on which a collection's small outlines are drawn
# A collection takes seconds to parse, and every view asks for it. Other areas are not kept, since
# they get prepared, and threads must not share a prepared geometry.
_collections: LRUCache[str, shapely.Geometry] = LRUCache(maxsize=4)
_lock = Lock()


def area_in(annotation: Annotation) -> shapely.Geometry:
    """Give an annotation's area, in level-0 pixels."""
    wkt = annotation.level0_wkt
    return _collection_of(wkt) if wkt.startswith("GEOMETRYCOLLECTION") else shapely.from_wkt(wkt)


def wkt_of(area: shapely.Geometry) -> str:
    """Give an area as an annotation holds it, to a hundredth of a pixel."""
    if not isinstance(area, GeometryCollection):
        return shapely.to_wkt(shapely.set_precision(area, 0.01), rounding_precision=2)
    rounded = shapely.transform(area, lambda xy: xy.round(2))  # Its parts need not stay valid.
    wkt = shapely.to_wkt(rounded, rounding_precision=2)
    with _lock:
        _collections[wkt] = rounded
    return wkt


@cached(_collections, key=str, lock=_lock)
def _collection_of(wkt: str) -> shapely.Geometry:
    return shapely.from_wkt(wkt)


def joined(areas: NDArray[Any]) -> shapely.Geometry:
    """Make one area of many valid ones: their union, or a collection if that would take long.

    A collection's polygons may overlap. They cover the same points as the union would.
    """
    if shapely.get_num_coordinates(areas).sum() <= _MOST_POINTS_MERGED:
        return shapely.union_all(areas)
    parts = shapely.get_parts(areas)
    # A file often holds a few annotations, and all the cells that were found inside them.
    sizes = shapely.area(parts)
    largest = parts[np.argsort(sizes)[-_LARGEST_THAT_MAY_COVER:]]
    _, covered = shapely.STRtree(parts).query(largest, "contains_properly")
    return shapely.geometrycollections(np.delete(parts, covered))


def area_of(geometry: shapely.Geometry) -> Polygon | MultiPolygon:
    """Repair a shape that crosses itself, and drop its points and lines. It may end up empty."""
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(geometry, method="structure")))
    return shapely.union_all([part for part in parts if isinstance(part, Polygon)]) or Polygon()


def patches_in(grid: PatchGrid, area: shapely.Geometry) -> Mask:
    """Mark the patches whose centres lie in an area of level-0 pixels."""
    if isinstance(area, GeometryCollection):
        centres = shapely.points(grid.level0_centres)
        rows, _ = shapely.STRtree(shapely.get_parts(area)).query(centres, "intersects")
        return np.isin(np.arange(len(grid)), rows)
    shapely.prepare(area)
    return shapely.intersects_xy(area, *grid.level0_centres.T)


def kept_patches(grid: PatchGrid, annotations: Iterable[Annotation]) -> Mask:
    """Mark the patches inside any region to include, if there is one, and in none to exclude.

    Edits of the tissue have no part here: they act before the grid is laid.
    """
    inside = {role: np.zeros(len(grid), bool) for role in ("include", "exclude")}
    roles = set()
    for annotation in patch_regions(annotations):
        inside[annotation.role] |= patches_in(grid, area_in(annotation))
        roles.add(annotation.role)
    return (inside["include"] | ("include" not in roles)) & ~inside["exclude"]


def footprint(grid: PatchGrid, used: Mask) -> Polygon | MultiPolygon:
    """Give the union of the used patches, with its holes, in level-0 pixels."""
    xy = grid.level0_xy[used]
    side = grid.level0_side
    x, y = xy[np.lexsort(xy.T)].T
    # Joining each row's runs first spares the union most of its work.
    starts = np.flatnonzero(np.r_[True, (np.diff(y) != 0) | (np.diff(x) > side)])
    ends = np.r_[starts[1:], len(x)] - 1
    runs = shapely.box(x[starts], y[starts], x[ends] + side, y[starts] + side)
    return shapely.union_all(runs).simplify(0)


def edges_of(area: shapely.Geometry) -> NDArray[np.float64]:
    """Give the edges of all an area's rings to draw, as [segments, 2 ends, xy].

    A collection has too many, so its small polygons are outlined together.
    """
    parts = _coarsened(area) if isinstance(area, GeometryCollection) else shapely.get_parts(area)
    xy, ring = shapely.get_coordinates(shapely.get_rings(parts), return_index=True)
    return np.stack([xy[:-1], xy[1:]], axis=1)[ring[:-1] == ring[1:]]


def _coarsened(collection: GeometryCollection) -> NDArray[Any]:
    """Replace a collection's small polygons with the cells of a lattice that they lie in."""
    parts = shapely.get_parts(collection)
    low, high = shapely.bounds(parts).reshape(-1, 2, 2).transpose(1, 0, 2)
    side = int((high.max(axis=0) - low.min(axis=0)).max() // _CELLS_A_SIDE) + 1
    is_small = (high - low).max(axis=1) <= side
    if not is_small.any():
        return parts
    cells = np.unique(((low + high)[is_small] // (2 * side)).astype(np.int64), axis=0)
    together = footprint(PatchGrid(cells * side, side), np.ones(len(cells), bool))
    return np.concatenate([parts[~is_small], shapely.get_parts(together)])
