"""Turn the regions that a model divided a slide into, as CARE does, into areas."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import shapely

from napari_moozy.heatmaps.annotations import edges_of, footprint
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS
from napari_moozy.map_kinds import REGION_WEIGHT
from napari_moozy.records import Ints, SlideResult


@dataclass(frozen=True, eq=False)
class AdaptiveRegion:
    """An adaptive region is a model's group of patches. The heaviest is the one of interest."""

    number: int  # from 0, as in the files
    rows: Ints
    area: shapely.Geometry  # in level-0 pixels
    weight: float
    is_of_interest: bool

    @property
    def kind(self) -> str:
        """This is its class in an export, and its key among the outline colours."""
        return "Region of interest" if self.is_of_interest else "Adaptive region"


_KNOWN: WeakKeyDictionary[SlideResult, list[AdaptiveRegion]] = WeakKeyDictionary()


def adaptive_regions(slide: SlideResult) -> list[AdaptiveRegion]:
    """List a slide's regions, if it has any, from the lightest to the region of interest."""
    if slide.region is None:
        return []
    if slide not in _KNOWN:  # Each change of the display asks again.
        members = [slide.region == number for number in range(slide.region.max() + 1)]
        weights = [float(slide.maps[REGION_WEIGHT][inside][0]) for inside in members]
        order = np.argsort(np.negative(weights), kind="stable").tolist()
        regions = []
        for number in reversed(order):
            rows = np.flatnonzero(members[number])
            area = footprint(slide.features.grid, members[number])
            regions.append(AdaptiveRegion(number, rows, area, weights[number], number == order[0]))
        _KNOWN[slide] = regions
    return _KNOWN[slide]


def region_outlines(slide: SlideResult) -> list[tuple[np.ndarray, str]]:
    """Give edges and their colour, with the region of interest last, so that it lies on top."""
    regions = adaptive_regions(slide)
    outlines = []
    for alike in filter(None, (regions[:-1], regions[-1:])):
        edges = np.concatenate([edges_of(region.area) for region in alike])
        outlines.append((edges, OUTLINE_COLOURS[alike[0].kind]))
    return outlines
