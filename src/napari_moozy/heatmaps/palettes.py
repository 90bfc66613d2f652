"""The colours that a graded map can be drawn in."""

from dataclasses import dataclass

from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap


@dataclass(frozen=True)
class Palette:
    """A palette has its colours for levels from 0 to 1, and a word for each end."""

    title: str
    low: str
    high: str
    stops: tuple[str, ...] | str  # evenly spaced colours, or one of matplotlib's maps

    @property
    def colours(self) -> Colormap:
        """These are the palette's colours, which are opaque."""
        if isinstance(self.stops, str):
            return colormaps[self.stops]
        return LinearSegmentedColormap.from_list(self.title, self.stops)


# It has no pink or purple, so bare H&E passes for no value, and it grows lighter all the way. Pure
# yellow would fade into eosin for a tritanope, and pure green for a deuteranope.
DEFAULT_PALETTE = Palette(
    "Blue to lime", "blue", "lime green", ("#001a99", "#0060c0", "#00a890", "#90ff00")
)
PALETTES = (
    DEFAULT_PALETTE,
    Palette("Rainbow, as in papers", "blue", "red", "jet"),
    Palette("Blue, yellow, red", "blue", "red", "RdYlBu_r"),
)
