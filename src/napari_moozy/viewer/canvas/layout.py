"""Where each slide lies on the canvas: side by side, to scale, in microns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_moozy.records import MPP_AT_1X
from napari_moozy.viewer.session.entries import Entry

_STAND_IN_MPP = 0.5  # only to draw a slide of unknown size, whose caption then says so
_GAP_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Placement:
    """A placement says where one attached file is drawn, and converts points both ways."""

    entry: Entry
    name: str
    mpp: float
    to_scale: bool
    level0_box: tuple[float, float, float, float]  # left, top, width and height of what is drawn
    left_um: float

    @property
    def size_um(self) -> tuple[float, float]:
        """This is the width and the height of what is drawn."""
        return self.level0_box[2] * self.mpp, self.level0_box[3] * self.mpp

    @property
    def corners_yx(self) -> NDArray[np.float64]:
        """These are the four corners of what is drawn, on the canvas."""
        width, height = self.size_um
        return np.add([(0, 0), (0, width), (height, width), (height, 0)], (0, self.left_um))

    def contains(self, world_yx: ArrayLike) -> bool:
        """Tell whether a point of the canvas lies on what is drawn."""
        first, _, last, _ = self.corners_yx
        return bool(np.all((first <= world_yx) & (world_yx <= last)))

    def world_yx(self, level0_xy: ArrayLike) -> NDArray[np.float64]:
        """Put level-0 points on the canvas. A pixel's corner is whole, and its centre at + 0.5."""
        # napari puts the centre of a layer's first pixel, not its corner, at the layer's origin.
        xy = (np.asarray(level0_xy) - self.level0_box[:2] - 0.5) * self.mpp + (self.left_um, 0)
        return xy[..., ::-1]

    def level0_xy(self, world_yx: ArrayLike) -> NDArray[np.float64]:
        """Find where points of the canvas lie on the slide."""
        xy = np.asarray(world_yx)[..., ::-1]
        return (xy - (self.left_um, 0)) / self.mpp + self.level0_box[:2] + 0.5


def place(entries: Sequence[Entry], names: Sequence[str]) -> list[Placement]:
    """Lay entries out from left to right, top edges level, skipping those with nothing to draw."""
    drawn = [
        (entry, name, _mpp(entry), box)
        for entry, name in zip(entries, names, strict=True)
        if (box := _box(entry)) is not None
    ]
    sides_um = [max(box[2:]) * (mpp or _STAND_IN_MPP) for _, _, mpp, box in drawn]
    gap_um = _GAP_SHARE * max(sides_um, default=0)
    placements, left_um = [], 0.0
    for entry, name, mpp, box in drawn:
        placements.append(Placement(entry, name, mpp or _STAND_IN_MPP, bool(mpp), box, left_um))
        left_um += placements[-1].size_um[0] + gap_um
    return placements


def _mpp(entry: Entry) -> float | None:
    if entry.mpp is None and entry.grid and entry.grid.level0_magnification:
        return MPP_AT_1X / entry.grid.level0_magnification
    return entry.mpp


def _box(entry: Entry) -> tuple[float, float, float, float] | None:
    if entry.slide is not None:
        return 0, 0, entry.slide.width, entry.slide.height
    if entry.grid is None:
        return None
    corners = entry.grid.level0_xy
    (left, top), (width, height) = corners.min(0), np.ptp(corners, 0) + entry.grid.level0_side
    return float(left), float(top), float(width), float(height)
