"""From amounts of stain to colour, by the Beer-Lambert law."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .noise import Floats, Noise

Image = NDArray[np.uint8]

# Natural-log absorbance of red, green and blue by a unit of each.
_HAEMATOXYLIN = (1.03, 1.38, 0.62)
_EOSIN = (0.09, 0.66, 0.33)
_RED_CELL = (0.16, 1.25, 0.88)


@dataclass(frozen=True)
class Stain:
    """One slide's batch of stain, and its scanner's white."""

    absorbance: tuple[tuple[float, ...], ...]
    glass: tuple[int, ...]

    @classmethod
    def from_noise(cls, noise: Noise) -> "Stain":
        def vary(name: str, absorbance: tuple[float, ...]) -> tuple[float, ...]:
            strength = noise.number(f"{name} strength", 0.85, 1.15)
            return tuple(
                value * strength * noise.number(f"{name} hue {channel}", 0.93, 1.07)
                for channel, value in enumerate(absorbance)
            )

        white = noise.number("white", 242, 246)
        return cls(
            (vary("haematoxylin", _HAEMATOXYLIN), vary("eosin", _EOSIN), vary("blood", _RED_CELL)),
            (round(white), round(white - 1), round(white + 1)),
        )

    def transmit(self, haematoxylin: Floats, eosin: Floats, blood: Floats) -> Image:
        """The light that passes. The blur takes one pixel off every side."""
        image = np.empty((eosin.shape[0] - 2, eosin.shape[1] - 2, 3), np.uint8)
        for channel, white in enumerate(self.glass):
            by_haematoxylin, by_eosin, by_blood = (stain[channel] for stain in self.absorbance)
            light = haematoxylin * -by_haematoxylin
            light -= eosin * by_eosin
            light -= blood * by_blood
            np.exp(np.minimum(light, 0, out=light), out=light)
            light = light[:-2] + light[2:] + 4 * light[1:-1]
            light = light[:, :-2] + light[:, 2:] + 4 * light[:, 1:-1]
            image[..., channel] = light * (white / 36) + 0.5
        return image
