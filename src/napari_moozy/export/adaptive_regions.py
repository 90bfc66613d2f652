"""How a model's own regions are drawn and listed."""

import numpy as np

from napari_moozy.heatmaps.adaptive_regions import adaptive_regions
from napari_moozy.heatmaps.annotations import edges_of
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS
from napari_moozy.records import SlideResult

_LISTED = 5


def region_outlines(slide: SlideResult) -> list[tuple[np.ndarray, str]]:
    """Edges and their colour, with the region of interest last, so that it lies on top."""
    regions = adaptive_regions(slide)
    return [
        (np.concatenate([edges_of(it.area) for it in alike]), OUTLINE_COLOURS[alike[0].kind])
        for alike in (regions[:-1], regions[-1:])
        if alike
    ]


def heaviest_regions(slide: SlideResult, name: str) -> list[tuple[str, ...]]:
    regions = adaptive_regions(slide)
    return [
        (
            name,
            f"{region.number}" + ", of interest" * region.is_of_interest,
            f"{region.weight:.1%}",
            f"{len(region.rows):,}",
            "x {:,.0f}, y {:,.0f}".format(*region.area.centroid.coords[0]),
        )
        for region in reversed(regions[-_LISTED:])
    ]
