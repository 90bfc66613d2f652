"""A deletion test says whether a heatmap's top patches matter more than random ones."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_moozy.records import SlideResult

_LEAST_SURPRISING = 0.01  # the p-value from which the top patches count as no better than chance


def map_checksum(slides: Sequence[SlideResult], kind: str) -> str:
    """Give a checksum of one map's values, in whatever order the slides are."""
    values = np.concatenate([slide.maps[kind] for slide in slides], dtype=np.float32)
    return hashlib.sha256(np.sort(values[np.isfinite(values)]).tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class DeletionTest:
    """This holds how far a result moved without each of several ``shares`` of its patches."""

    result: str  # the key of the analysis
    map: str
    map_checksum: str  # of its values
    target: str  # the prediction that was watched; empty for the embedding
    shares: tuple[float, ...]
    top: tuple[float, ...]
    bottom: tuple[float, ...]
    random: tuple[tuple[float, ...], ...]  # for each of several draws
    p_value: float  # of the top patches' mean, were they one more random draw

    @property
    def key(self) -> tuple[str, str]:
        """A review has one test for each analysis and map."""
        return self.result, self.map

    @property
    def beats_chance(self) -> bool:
        """Removing the top patches does clearly more than removing random ones.

        One large jump is not enough: they must outdo every draw at most of the shares.
        """
        is_steady = np.mean(np.greater(self.top, np.max(self.random, axis=0))) > 0.5
        return bool(is_steady) and self.p_value < _LEAST_SURPRISING

    @property
    def verdict(self) -> str:
        """This says in plain words what the test found."""
        top, bottom, random = (
            float(np.mean(each)) for each in (self.top, self.bottom, self.random)
        )
        does = (
            f"lowers the log-odds or risk of {self.target}"
            if self.target
            else "moves the embedding"
        )
        amounts = (
            f"On average that is by {self._amount(top)} for the top, {self._amount(random)} for "
            f"random and {self._amount(bottom)} for the bottom patches."
        )
        if not self.beats_chance:
            return (
                f"Removing the top patches {does} no more than removing random ones, as far as "
                f"this test can tell. {amounts} Do not rely on this map for this case."
            )
        found = f"Removing the top patches {does} more than removing random ones. {amounts}"
        if bottom >= top:
            return f"{found} But the bottom ones do as much, so the map's order says little."
        return (
            f"{found} So the model does use them. They need not be disease, and other groups of "
            "like patches may count as much."
        )

    def is_of(self, result_key: str, slides: Sequence[SlideResult]) -> bool:
        """Tell whether this tested a map that an analysis still has."""
        has_map = self.result == result_key and self.map in slides[0].maps
        return has_map and self.map_checksum == map_checksum(slides, self.map)

    def table(self) -> list[tuple[str, ...]]:
        """Give the movements as rows of text, with the header first."""
        moves = zip(self.shares, self.top, np.mean(self.random, axis=0), self.bottom, strict=True)
        rows = [(f"{share:.0%}", *map(self._amount, moved)) for share, *moved in moves]
        return [("Removed", "Top", "Random", "Bottom"), *rows]

    def _amount(self, moved: float) -> str:
        return f"{moved:.2f}" if self.target else f"{100 * moved:.3g}%"
