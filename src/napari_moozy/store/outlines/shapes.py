"""These records hold a file's outlines, whichever program wrote it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_moozy.progress import PercentStep

QUPATH, TRIDENT, IMAGESCOPE, ASAP = "QuPath", "TRIDENT", "ImageScope", "ASAP"
READING = PercentStep("Reading the outlines")
REPORT_EVERY = 1000  # outlines

Ring = NDArray[np.float64]  # [points, xy]


class Outline(NamedTuple):
    """An outline is one object of a file. A point or a line has no polygons."""

    name: str
    polygons: Sequence[Sequence[Ring]]  # each its outer ring, then its holes
    layer: int = 0
    is_negative: bool = False  # ImageScope's way to cut a hole in the others of its layer
    tissue_class: str = ""  # QuPath's classification, ImageScope's layer or ASAP's group
    points: Sequence[Ring] = ()  # of GeoJSON's points, each [1, xy]
    is_computed: bool = False  # It is a detection, or comes from an export of ours.


@dataclass(frozen=True)
class Outlines:
    """These are a file's outlines, in its own pixels, with anything that the user should check.

    ``maker`` names the program, if the file shows it: they count from different corners.
    """

    outlines: list[Outline]
    maker: str | None
    notes: tuple[str, ...] = ()

    def areas(self) -> NDArray[Any]:
        """Give a MultiPolygon for each outline. It may be empty, or cross itself."""
        areas = np.full(len(self.outlines), shapely.MultiPolygon())
        polygons = [polygon for outline in self.outlines for polygon in outline.polygons]
        if not polygons:
            return areas
        rings = [ring for polygon in polygons for ring in polygon]
        shapes = shapely.linearrings(np.concatenate(rings), indices=_owners(rings))
        shapes = shapely.polygons(shapes, indices=_owners(polygons))
        owners = _owners(outline.polygons for outline in self.outlines)
        return shapely.multipolygons(shapes, indices=owners, out=areas)


def ring_of(points: Any, least: int = 3) -> Ring:
    """Turn a list of positions into a ring, or raise ValueError."""
    try:
        xy = np.array(points, float)[:, :2]
    except (LookupError, TypeError, ValueError, OverflowError):
        xy = np.empty(0)
    if xy.shape[1:] != (2,) or len(xy) < least or not np.abs(xy).max() < 2**31:
        raise ValueError("an outline is not a list of three or more x, y positions")
    return xy


def _owners(groups: Iterable[Sequence[Any] | Ring]) -> NDArray[np.int64]:
    """Give each member of each group its group's number."""
    sizes = [len(group) for group in groups]
    return np.repeat(np.arange(len(sizes)), sizes)
