"""Pixel size: which value to believe, and the magnification that it stands for."""

import math
from dataclasses import dataclass
from pathlib import Path

from napari_moozy.errors import MoozyError

# Outside this range lie print defaults (72 dpi is 352.8) and unit slips, not scanners.
MIN_MPP, MAX_MPP = 0.05, 20.0
GIVEN = "user"
# The keys are stored in cases; the words are free to change.
SOURCE_WORDS = {
    GIVEN: "as given",
    "file": "from the file",
    "magnification": "inferred from the magnification",
}
_MAGNIFICATION_UNDER_MPP = ((0.16, 80), (0.2, 60), (0.3, 40), (0.6, 20), (1.2, 10), (2.4, 5))
MPP_AT_1X = 10.0


@dataclass(frozen=True)
class PixelSize:
    """Microns per level-0 pixel, where that came from, and any doubts about it."""

    mpp: float | None
    source: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def unit_and_source(self) -> str:
        return f"µm/px, {SOURCE_WORDS[self.source]}" if self.source else "µm/px"


def nominal_magnification(mpp: float) -> int | None:
    """The objective that a pixel size stands for; None below 5x."""
    return next((power for limit, power in _MAGNIFICATION_UNDER_MPP if mpp < limit), None)


def given_pixel_size(mpp: float, path: Path) -> PixelSize:
    if not MIN_MPP <= mpp <= MAX_MPP:
        raise MoozyError(
            f"{mpp:g} µm/px is not a likely pixel size for {path}. Give one from {MIN_MPP:g} to "
            f"{MAX_MPP:g}: about 0.5 for a 20x scan and 0.25 for 40x."
        )
    return PixelSize(float(mpp), GIVEN)


def stated_pixel_size(mpp_x: object, mpp_y: object, objective: object) -> PixelSize:
    """Judge what a file says of its pixels and its objective."""
    x, y, power = _positive(mpp_x), _positive(mpp_y), _positive(objective)
    if x is None or y is None:
        return _from_objective(power, "The file states no pixel size.")
    if not MIN_MPP <= x <= MAX_MPP:
        return _from_objective(power, f"The file states {x:.4g} µm/px, which no scanner gives.")
    if not math.isclose(x, y, rel_tol=0.02):
        return PixelSize(None, None, (f"The pixels are not square ({x:.4g} × {y:.4g} µm).",))
    if power is not None and power != nominal_magnification(x):
        doubt = f"The file says {power:g}x, which disagrees with its {x:.4g} µm/px; that is used."
        return PixelSize(x, "file", (doubt,))
    return PixelSize(x, "file")


def _from_objective(power: float | None, reason: str) -> PixelSize:
    if power is None or not MIN_MPP <= MPP_AT_1X / power <= MAX_MPP:
        return PixelSize(None, None, (reason,))
    mpp = MPP_AT_1X / power
    guess = f"{reason} {mpp:.4g} µm/px was inferred from its {power:g}x magnification."
    return PixelSize(mpp, "magnification", (guess,))


def _positive(value: object) -> float | None:
    try:
        number = float(str(value).replace(",", "."))
    except ValueError:
        return None
    return number if 0 < number < math.inf else None
