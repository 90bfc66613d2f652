"""Outline and list the regions that a model divided a slide into."""

import numpy as np

from napari_moozy.heatmaps.adaptive_regions import adaptive_regions
from napari_moozy.heatmaps.annotations import edges_of
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS
from napari_moozy.records import SlideResult

_LISTED = 5


def region_outlines(slide: SlideResult) -> list[tuple[np.ndarray, str]]:
    """Give edges and their colour, with the region of interest last, so that it lies on top."""
    regions = adaptive_regions(slide)
    outlines = []
    for alike in filter(None, (regions[:-1], regions[-1:])):
        edges = np.concatenate([edges_of(region.area) for region in alike])
        outlines.append((edges, OUTLINE_COLOURS[alike[0].kind]))
    return outlines


def heaviest_regions(slide: SlideResult, name: str) -> list[tuple[str, ...]]:
    """Give table rows of (slide, region, weight, patches, centre), the heaviest first."""
    rows: list[tuple[str, ...]] = []
    for region in reversed(adaptive_regions(slide)[-_LISTED:]):
        number = f"{region.number}, of interest" if region.is_of_interest else f"{region.number}"
        centre = "x {:,.0f}, y {:,.0f}".format(*region.area.centroid.coords[0])
        rows.append((name, number, f"{region.weight:.1%}", f"{len(region.rows):,}", centre))
    return rows
