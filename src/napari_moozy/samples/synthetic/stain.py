"""Turn amounts of stain into colour, by the Beer-Lambert law.

Each dye is given as the natural-log absorbance of red, green and blue by a unit of it.
"""

from typing import NamedTuple

import numpy as np

from napari_moozy.records import Pixels

from .noise import Floats, Noise

_HAEMATOXYLIN = (1.03, 1.38, 0.62)
_EOSIN = (0.09, 0.66, 0.33)
_RED_CELL = (0.16, 1.25, 0.88)


class Stain(NamedTuple):
    """This holds one slide's batch of stain, and its scanner's white."""

    absorbance: tuple[tuple[float, ...], ...]
    glass: tuple[int, ...]

    @classmethod
    def from_noise(cls, noise: Noise) -> "Stain":
        """Vary the strength and hue of each dye, and the white, by a slide's seed."""

        def vary(name: str, absorbance: tuple[float, ...]) -> tuple[float, ...]:
            strength = noise.number(f"{name} strength", 0.85, 1.15)
            return tuple(
                value * strength * noise.number(f"{name} hue {channel}", 0.93, 1.07)
                for channel, value in enumerate(absorbance)
            )

        white = noise.number("white", 242, 246)
        dyes = vary("haematoxylin", _HAEMATOXYLIN), vary("eosin", _EOSIN), vary("blood", _RED_CELL)
        return cls(dyes, (round(white), round(white - 1), round(white + 1)))

    def transmit(self, haematoxylin: Floats, eosin: Floats, blood: Floats) -> Pixels:
        """Give the light that passes, as RGB. The blur takes one pixel off every side."""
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
