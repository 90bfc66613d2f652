"""List the places that a reader tours: a map's hotspots, and the squares that were marked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from napari_moozy.heatmaps.hotspots import Hotspot, find_hotspots
from napari_moozy.records import Floats, Square
from napari_moozy.slides.slide import Slide
from napari_moozy.slides.tissue.emptiness import JUDGED_SIDE, glass_share
from napari_moozy.store.case import CaseResult
from napari_moozy.store.reviews.review import Mark

_MOST_GLASS = 0.4  # of a hotspot. It is less than half, since glass is judged leniently.


@dataclass(frozen=True)
class Place:
    """A place is a hotspot, a low region, or a square that was marked on another map."""

    slide_index: int
    slide: str  # its fingerprint
    square: Square
    title: str
    kind: str  # Hotspot, Low or Marked
    level: float | None
    marks: tuple[Mark, ...]  # one for each reader who has said something of it

    @property
    def label(self) -> str:
        """This stands at its box in a picture: its number, after L or M if it is not high."""
        return ("" if self.kind == "Hotspot" else self.kind[0]) + self.title.split()[-1]


def places_of(
    result: CaseResult, levels: list[Floats], images: Sequence[Slide | None]
) -> list[Place]:
    """List the hotspots of these colour levels with their marks, then every other marked square."""
    return places_at(result, hotspots_of(result, levels, images))


def hotspots_of(
    result: CaseResult, levels: list[Floats], images: Sequence[Slide | None]
) -> list[Hotspot]:
    """Find the hotspots of these colour levels, leaving out those that are mostly glass.

    ``images`` are the result's open slides. Where one is None, only its patches tell of glass.
    """

    def is_glass(index: int, square: Square) -> bool:
        if (image := images[index]) is None:
            return False
        patches = square.side // grids[index].level0_side
        return glass_share(image.square_picture(square, JUDGED_SIDE * patches)) > _MOST_GLASS

    grids = [slide.features.grid for slide in result.slides]
    return find_hotspots(grids, levels, is_glass)


def places_at(result: CaseResult, spots: Sequence[Hotspot]) -> list[Place]:
    """List these hotspots with their marks, then every other marked square."""
    keys = [slide.source.fingerprint for slide in result.slides]
    marks_at: dict[tuple[str, Square], tuple[Mark, ...]] = defaultdict(tuple)
    for mark in result.review.marks:
        if mark.slide in keys and (mark.verdict or mark.note):
            marks_at[mark.slide, mark.square] += (mark,)
    places, others = [], dict(marks_at)
    for spot in spots:
        at, kind = (keys[spot.slide_index], spot.square), "Hotspot" if spot.is_high else "Low"
        others.pop(at, None)
        title = f"{kind} {spot.number}"
        places.append(Place(spot.slide_index, *at, title, kind, spot.level, marks_at[at]))
    for number, ((slide, square), marks) in enumerate(others.items(), start=1):
        places.append(
            Place(keys.index(slide), slide, square, f"Marked {number}", "Marked", None, marks)
        )
    return places
