"""A synthetic slide is a handful of parameters, from which any window can be drawn."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import get_args

import numpy as np

from napari_moozy.records import Pixels

from .grid import Grid
from .layout import Layout, Specimen
from .noise import Floats, Mask, Noise
from .paint import paint, touches_tissue
from .stain import Stain

_BLOCK_UM = 512
_MAX_BLOCK_PX = 1024
_MIN_SIDE_PX = 64
_MIN_MPP, _MAX_MPP = 0.1, 4.0
_MASK_POINTS_AT_ONCE = 2**17


@dataclass(frozen=True)
class SyntheticSlide:
    """This H&E section resembles breast tissue, and has a planted carcinoma-like lesion.

    `width` and `height` are in level-0 pixels, and `mpp` is micrometres per pixel. The shares are
    approximate fractions of the tissue's area. `specimen` is "resection" or "cores".
    """

    width: int
    height: int
    seed: int = 0
    mpp: float = 0.5
    lesion_share: float = 0.1
    fat_share: float = 0.15
    specimen: Specimen = "resection"

    def __post_init__(self) -> None:
        _require_whole("width", self.width, _MIN_SIDE_PX)
        _require_whole("height", self.height, _MIN_SIDE_PX)
        _require_whole("seed", self.seed)
        if not _MIN_MPP <= self.mpp <= _MAX_MPP:
            raise ValueError(f"mpp must be from {_MIN_MPP} to {_MAX_MPP}, not {self.mpp}")
        for name, share in (("lesion_share", self.lesion_share), ("fat_share", self.fat_share)):
            if not 0 <= share <= 1:
                raise ValueError(f"{name} must be from 0 to 1, not {share}")
        if self.specimen not in get_args(Specimen):
            raise ValueError(f"specimen must be one of {get_args(Specimen)}, not {self.specimen!r}")

    @cached_property
    def _layout(self) -> Layout:
        size_um = float(self.width * self.mpp), float(self.height * self.mpp)
        return Layout(Noise(self.seed), *size_um, self.specimen, self.lesion_share, self.fat_share)

    @cached_property
    def _stain(self) -> Stain:
        return Stain.from_noise(Noise(self.seed))

    @property
    def glass_rgb(self) -> tuple[int, ...]:
        """Every pixel that has no tissue has this colour."""
        return self._stain.glass

    def is_glass(self, x: int, y: int, width: int, height: int) -> bool:
        """Give True only if a level-0 window is all glass. This is far cheaper than rendering."""
        return not touches_tissue(self._layout, self._pixels(x, y, width, height))

    def render(self, x: int, y: int, width: int, height: int) -> Pixels:
        """Draw a window in level-0 pixels as RGB [height, width, 3]. Outside the slide is glass."""
        _require_whole("x", x)
        _require_whole("y", y)
        _require_whole("width", width, 1)
        _require_whole("height", height, 1)
        image = np.empty((height, width, 3), np.uint8)
        image[:] = np.tile(np.array(self.glass_rgb, np.uint8), (width, 1))
        block_px = min(_MAX_BLOCK_PX, math.ceil(_BLOCK_UM / self.mpp))
        left, top = max(x, 0), max(y, 0)
        right, bottom = min(x + width, self.width), min(y + height, self.height)
        on_slide = image[top - y :, left - x :]
        for block, where in self._pixels(left, top, right - left, bottom - top).split(block_px):
            if touches_tissue(self._layout, block):
                paint(self._layout, self._stain, block, on_slide[where])
        return image

    def tissue_mask(self, downsample: float) -> Mask:
        """Mask the tissue, fat and lumina included. The shape is rounded up."""
        return self._mask(downsample, self._layout.tissue_um)

    def lesion_mask(self, downsample: float) -> Mask:
        """Mask the lesion: its nests and the stroma between them."""
        return self._mask(downsample, self._layout.lesion_um) & self.tissue_mask(downsample)

    def fat_mask(self, downsample: float) -> Mask:
        """Mask where fat cells may lie, with the septa and ducts among them."""
        return self._mask(downsample, self._layout.fat_um) & self.tissue_mask(downsample)

    def _pixels(self, x: int, y: int, width: int, height: int) -> Grid:
        return Grid(int(x), int(y), int(width), int(height), 1, float(self.mpp))

    def _mask(self, downsample: float, depth_um: Callable[[Floats, Floats], Floats]) -> Mask:
        if not 1 <= downsample < math.inf:
            raise ValueError(f"downsample must be 1 or more, not {downsample}")
        x_um, y_um = (
            ((np.arange(math.ceil(side / downsample)) + 0.5) * downsample * self.mpp).astype("f4")
            for side in (self.width, self.height)
        )
        mask = np.empty((y_um.size, x_um.size), bool)
        rows = max(1, _MASK_POINTS_AT_ONCE // x_um.size)
        for top in range(0, y_um.size, rows):
            mask[top : top + rows] = depth_um(x_um[None, :], y_um[top : top + rows, None]) > 0
        return mask


def _require_whole(name: str, value: object, minimum: float = -math.inf) -> None:
    if not isinstance(value, Integral):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
