"""Prepare the tissue that lies under a heatmap: striped where it was not analysed, perhaps grey."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_moozy.heatmaps.raster import Raster
from napari_moozy.records import Pixels

STRIPES = "Striped tissue was not analysed."
_STRIPED_SHARE = 0.4
_GLASS = (240, 240, 240)
_DARKEST_GLASS, _MOST_GLASS_COLOUR = 170, 32  # in 8-bit levels


@dataclass(frozen=True, eq=False)
class Underlay:
    """An underlay says how one slide's pixels are changed while a heatmap lies on them.

    Stripes have the colour of the glass, so they show on whatever is not glass. That includes
    tissue which the outline missed, and which no mask knows of.
    """

    analysed: Raster | None  # finite on the patches that the model saw; None for no stripes
    glass: tuple[int, ...] = _GLASS
    is_grey: bool = False

    def applied(
        self,
        pixels: Pixels,
        level0_xy: tuple[float, float],
        step: float,
        strength: float = 0.85,
        period: int = 14,
    ) -> Pixels:
        """Give a changed copy of a picture, whose pixels are ``step`` wide from a level-0 corner.

        ``strength`` is that of the stripes, from 0 to 1. Their ``period`` is in the picture's own
        pixels, so that they look alike at any power.
        """
        shown = np.array(
            Image.fromarray(pixels).convert("L").convert("RGB") if self.is_grey else pixels
        )
        if self.analysed is None:
            return shown
        height, width, _ = shown.shape
        x = level0_xy[0] + (np.arange(width) + 0.5) * step
        y = level0_xy[1] + (np.arange(height) + 0.5) * step
        across, down = ((along // step % period).astype(np.uint8) for along in (x, y))
        is_striped = (across + down[:, None]) % period < _STRIPED_SHARE * period
        is_striped &= ~self.analysed.covers(x, y)
        levels = np.arange(256)
        glass = (round(np.mean(self.glass)),) * 3 if self.is_grey else self.glass
        lighter = [levels + strength * np.maximum(0, light - levels) for light in glass]
        picture = Image.fromarray(shown)
        stripes = picture.point(np.rint(lighter).astype(int).ravel().tolist())
        return np.array(Image.composite(stripes, picture, Image.fromarray(is_striped)))


def glass_colour(thumbnail: Pixels) -> tuple[int, ...]:
    """Find the usual colour of a slide's glass. A scanner's pure white fill does not count."""
    darkest = thumbnail.min(axis=2)
    is_glass = (darkest >= _DARKEST_GLASS) & (darkest < 255)
    is_glass &= np.ptp(thumbnail, axis=2) <= _MOST_GLASS_COLOUR
    if not is_glass.any():
        return _GLASS
    return tuple(np.median(thumbnail[is_glass], axis=0).astype(int).tolist())
