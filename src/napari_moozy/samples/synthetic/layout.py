"""Draw the gross picture: where there is tissue, and which of it is fat or lesion.

Each region is a depth field: roughly the distance inside its border, and negative outside.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from .noise import Floats, Noise

Specimen = Literal["resection", "cores"]

_ABSENT_UM = -1000.0
_SURVEY_POINTS = 160


class _Fragment(NamedTuple):
    x_um: float
    y_um: float
    half_width_um: float
    half_height_um: float
    tilt: float
    squareness: float

    def depth_um(self, x_um: Floats, y_um: Floats) -> Floats:
        cos, sin = math.cos(self.tilt), math.sin(self.tilt)
        right, down = x_um - self.x_um, y_um - self.y_um
        # A box with round corners keeps the depth true even in a long, thin core.
        corner_um = min(self.half_width_um, self.half_height_um) * (1 - self.squareness)
        out_x = np.abs(right * cos + down * sin) - (self.half_width_um - corner_um)
        out_y = np.abs(down * cos - right * sin) - (self.half_height_um - corner_um)
        outside = np.sqrt(np.maximum(out_x, 0) ** 2 + np.maximum(out_y, 0) ** 2)
        return corner_um - outside - np.minimum(np.maximum(out_x, out_y), 0)


def _resection(noise: Noise, width_um: float, height_um: float) -> list[_Fragment]:
    """Lay out one large piece, and a crumb in a corner."""
    side = 1 if noise.number("crumb side") < 0.5 else -1
    crumb_um = 0.05 * min(width_um, height_um)
    tilt = noise.number("tilt", -0.2, 0.2)
    return [
        _Fragment(0.5 * width_um, 0.49 * height_um, 0.42 * width_um, 0.4 * height_um, tilt, 0.2),
        _Fragment((0.5 + 0.39 * side) * width_um, 0.89 * height_um, crumb_um, crumb_um * 0.6, 1, 0),
    ]


def _cores(noise: Noise, width_um: float, height_um: float) -> list[_Fragment]:
    """Lay needle cores side by side, along the slide's longer axis."""
    short_um, long_um = sorted((width_um, height_um))
    count = min(max(round(short_um / 850), 2), 5)
    lane_um = 0.94 * short_um / count
    cores = []
    for core in range(count):
        half_length_um = long_um * noise.number(f"core {core} length", 0.37, 0.46)
        slack_um = 0.46 * long_um - half_length_um
        along_um = long_um / 2 + slack_um * noise.number(f"core {core} shift", -1, 1)
        across_um = 0.03 * short_um + lane_um * (core + 0.5)
        half_gauge_um = min(lane_um * noise.number(f"core {core} gauge", 0.27, 0.32), 600)
        tilt = noise.number(f"core {core} tilt", -0.12, 0.12) * lane_um / half_length_um
        if height_um >= width_um:
            cores.append(_Fragment(across_um, along_um, half_gauge_um, half_length_um, tilt, 0.2))
        else:
            cores.append(_Fragment(along_um, across_um, half_length_um, half_gauge_um, tilt, 0.2))
    return cores


class Layout:
    """This gives one slide's depth fields, with thresholds set to give the shares asked for."""

    def __init__(
        self,
        noise: Noise,
        width_um: float,
        height_um: float,
        specimen: Specimen,
        lesion_share: float,
        fat_share: float,
    ) -> None:
        self.noise = noise
        self._width_um, self._height_um = width_um, height_um
        self._size_um = min(width_um, height_um)
        cut = _cores if specimen == "cores" else _resection
        self._fragments = cut(noise, width_um, height_um)
        main = self._fragments[0]
        self._girth_um = min(main.half_width_um, main.half_height_um)

        steps = ((np.arange(_SURVEY_POINTS) + 0.5) / _SURVEY_POINTS).astype(np.float32)
        x_um, y_um = (axis.ravel() for axis in np.meshgrid(steps * width_um, steps * height_um))
        depth_um = self.tissue_um(x_um, y_um)
        deep = np.flatnonzero(depth_um >= depth_um.max() - 0.35 * abs(depth_um.max()))
        centre = deep[int(noise.number("lesion centre") * deep.size)]
        self._lesion_x_um, self._lesion_y_um = float(x_um[centre]), float(y_um[centre])
        inside = depth_um >= min(0, float(depth_um.max()))
        x_um, y_um = x_um[inside], y_um[inside]
        tissue_area_um2 = float(inside.mean()) * width_um * height_um
        self.lesion_radius_um = max(math.sqrt(lesion_share * tissue_area_um2 / math.pi), 10.0)
        self._lesion_level = _level(self._lesion_score(x_um, y_um), lesion_share)
        self._fat_level = _level(self._fat_score(x_um, y_um), fat_share)

    def tissue_um(self, x_um: Floats, y_um: Floats) -> Floats:
        """Give each point's depth inside the tissue."""
        noise, size_um = self.noise, self._size_um
        bent = noise.warp("outline", x_um, y_um, 0.55 * size_um, 0.03 * size_um)
        depth_um = np.maximum.reduce([piece.depth_um(*bent) for piece in self._fragments])
        depth_um += 0.075 * self._girth_um * noise.fractal("bays", x_um, y_um, 0.13 * size_um)
        depth_um += min(11, 0.01 * size_um) * noise.fractal("fraying", x_um, y_um, 80)
        # Thin the tissue out towards the border rather than cutting it off in a straight line.
        to_side_um = np.minimum(x_um, self._width_um - x_um)
        to_border_um = np.minimum(to_side_um, np.minimum(y_um, self._height_um - y_um))
        return depth_um - 3 * np.maximum(0.04 * size_um - to_border_um, 0)

    def lesion_um(self, x_um: Floats, y_um: Floats) -> Floats:
        """Give each point's depth inside the lesion, which may reach beyond the tissue."""
        return _depth_um(self._lesion_score(x_um, y_um), self._lesion_level)

    def fat_um(self, x_um: Floats, y_um: Floats) -> Floats:
        """Give each point's depth inside the fat, which may reach beyond the tissue."""
        return _depth_um(self._fat_score(x_um, y_um), self._fat_level)

    def _lesion_score(self, x_um: Floats, y_um: Floats) -> Floats:
        scale_um = self.lesion_radius_um
        to_centre_um = np.sqrt((x_um - self._lesion_x_um) ** 2 + (y_um - self._lesion_y_um) ** 2)
        tongues = self.noise.fractal("lesion border", x_um, y_um, 0.27 * scale_um)
        return 0.22 * scale_um * tongues - to_centre_um

    def _fat_score(self, x_um: Floats, y_um: Floats) -> Floats:
        noise = self.noise
        feature_um = min(0.13 * self._size_um, 900)
        score = 0.22 * feature_um * noise.fractal("fat", x_um, y_um, feature_um)
        # Fat gathers at the periphery, and gives way to the lesion.
        score -= 0.17 * np.minimum(self.tissue_um(x_um, y_um), 1200)
        return score - 1.5 * np.maximum(self.lesion_um(x_um, y_um) + 40, 0)


def _level(scores: Floats, share: float) -> float:
    """Give the score that the given share of the points exceed."""
    return math.inf if share == 0 else float(np.quantile(scores, 1 - share))


def _depth_um(scores: Floats, level: float) -> Floats:
    return np.maximum(scores - level, _ABSENT_UM)
