"""The regions that a model divided a slide into, as areas."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import shapely

from napari_moozy.heatmaps.annotations import footprint
from napari_moozy.map_kinds import REGION_WEIGHT
from napari_moozy.records import Ints, SlideResult


@dataclass(frozen=True, eq=False)
class AdaptiveRegion:
    number: int  # from 0, as in the files
    rows: Ints
    area: shapely.Geometry  # in level-0 pixels
    weight: float
    is_of_interest: bool

    @property
    def kind(self) -> str:
        return "Region of interest" if self.is_of_interest else "Adaptive region"


_KNOWN: WeakKeyDictionary[SlideResult, list[AdaptiveRegion]] = WeakKeyDictionary()


def adaptive_regions(slide: SlideResult) -> list[AdaptiveRegion]:
    """The lightest first, and so the region of interest last. None if the model makes none."""
    if slide.region is None:
        return []
    if slide not in _KNOWN:  # Each change of the display asks again.
        members = [slide.region == number for number in range(slide.region.max() + 1)]
        weights = [float(slide.maps[REGION_WEIGHT][own][0]) for own in members]
        grid, order = slide.features.grid, np.argsort(np.negative(weights), kind="stable").tolist()
        _KNOWN[slide] = [
            AdaptiveRegion(
                it,
                np.flatnonzero(members[it]),
                footprint(grid, members[it]),
                weights[it],
                it == order[0],
            )
            for it in reversed(order)
        ]
    return _KNOWN[slide]
