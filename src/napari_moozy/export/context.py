"""A case as it is handed on: its names, its slides' pictures and its reviewed places."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.hotspots import find_hotspots
from napari_moozy.heatmaps.legend import model_line
from napari_moozy.heatmaps.scaling import display_levels
from napari_moozy.map_kinds import CASE_RELEVANCE, MapKind, map_kind
from napari_moozy.records import Annotation, Floats, Neighbours, SlideResult, Square
from napari_moozy.slides.slide import Slide, open_slide
from napari_moozy.store.case import CaseResult
from napari_moozy.store.fingerprint import first_match
from napari_moozy.store.review import Mark

_TELLING_NAME = re.compile(
    r"...|\D\d|\d\D"
)  # A slide called "A" names nobody, and notes are full of that word.


@dataclass(frozen=True)
class Place:
    """A hotspot, a low region, or somewhere that was marked on another map."""

    slide_index: int
    square: Square
    title: str
    kind: str  # Hotspot, Low or Marked
    level: float | None
    mark: Mark

    @property
    def verdict(self) -> str:
        return (self.mark.verdict or "").capitalize()


def places_of(result: CaseResult, levels: list[Floats]) -> list[Place]:
    """Marks are the review's at this moment; none is left out."""
    keys, review = [slide.source.fingerprint for slide in result.slides], result.review
    places, grids = [], [slide.features.grid for slide in result.slides]
    for spot in find_hotspots(grids, levels) if levels else ():
        mark = review.mark_at(keys[spot.slide_index], spot.square)
        kind = "Hotspot" if spot.is_high else "Low"
        places.append(
            Place(spot.slide_index, spot.square, f"{kind} {spot.number}", kind, spot.level, mark)
        )
    listed = {place.mark for place in places}
    others = (mark for mark in review.marks if mark.slide in keys and mark not in listed)
    return places + [
        Place(keys.index(mark.slide), mark.square, f"Marked {number}", "Marked", None, mark)
        for number, mark in enumerate(others, start=1)
    ]


@dataclass(frozen=True, eq=False)
class ExportContext:
    """Every text that can name the patient reaches an export through this."""

    result: CaseResult
    neutral: bool = False
    chosen_kind: str | None = None
    within_slide: bool = False
    neighbours: Neighbours | None = None

    def __post_init__(self) -> None:
        if self.chosen_kind is not None and self.chosen_kind not in self.result.kinds:
            offered = ", ".join(self.result.kinds) or "none; analyse it again with heatmaps"
            raise MoozyError(f"The case has no map called {self.chosen_kind}. It has: {offered}.")

    @property
    def case_name(self) -> str:
        return "Case" if self.neutral else self.result.case_id

    @cached_property
    def names(self) -> list[str]:
        slides = enumerate(self.result.slides, start=1)
        return [f"slide-{number}" if self.neutral else slide.name for number, slide in slides]

    @cached_property
    def kind(self) -> str | None:
        """None for a case of embeddings only."""
        return self.chosen_kind or next(iter(self.result.kinds), None)

    @property
    def legend(self) -> MapKind:
        return map_kind(self.kind or CASE_RELEVANCE)

    @property
    def notice(self) -> str:
        return f"{self.legend.meaning} {model_line(self.result.provenance.model)}"

    @cached_property
    def levels(self) -> list[Floats]:
        maps = [slide.maps for slide in self.result.slides]
        return display_levels(maps, self.kind, self.within_slide) if self.kind else []

    @cached_property
    def places(self) -> list[Place]:
        return places_of(self.result, self.levels)

    @cached_property
    def slides(self) -> list[Slide | None]:
        """None for a feature file, and for a slide that is not where the result has it."""
        return [opened(slide) for slide in self.result.slides]

    def annotations(self, index: int) -> list[Annotation]:
        """Those that the analysis used, and the review's."""
        slide = self.result.slides[index]
        of_review = self.result.review.annotations_of(slide.source.fingerprint)
        return list(
            {annotation.id: annotation for annotation in (*slide.annotations, *of_review)}.values()
        )

    def name_of(self, slide_name: str) -> str:
        return self.names[[slide.name for slide in self.result.slides].index(slide_name)]

    def stamp(self, index: int) -> str:
        """Marks a file as our export of one slide. A neutral one must not lead to the slide."""
        slide = self.result.slides[index]
        fingerprint = f"{self.result.key}{index}" if self.neutral else slide.source.fingerprint
        return f"napari-moozy export {hashlib.sha256(fingerprint.encode()).hexdigest()[:6]}"

    def text(self, words: str) -> str:
        """A note or a name that a user wrote, which may repeat the case's names."""
        if not self.neutral:
            return words
        swaps = {self.result.case_id.casefold(): self.case_name}
        for slide, name in zip(self.result.slides, self.names, strict=True):
            swaps |= dict.fromkeys((slide.name.casefold(), slide.source.path.name.casefold()), name)
        telling = sorted((it for it in swaps if _TELLING_NAME.search(it)), key=len, reverse=True)
        choices = "|".join(map(re.escape, telling)) or "(?!)"
        pattern = re.compile(rf"(?<![^\W_])({choices})(?![^\W_])", re.IGNORECASE)
        return pattern.sub(lambda match: swaps.get(match[0].casefold(), "…"), words)

    def warnings(self) -> Iterator[str]:
        yield from map(self.text, self.result.case_warnings)
        for slide, name in zip(self.result.slides, self.names, strict=True):
            yield from (f"{name}: {text}" for text in slide.features.warnings)
        yield from self.absences()

    def absences(self) -> Iterator[str]:
        for slide, own, name in zip(self.result.slides, self.slides, self.names, strict=True):
            if slide.source.kind == "slide" and own is None:
                yield f"{name}: The slide was not found, so its tissue is not pictured."


def opened(slide: SlideResult) -> Slide | None:
    if slide.source.kind != "slide" or not first_match(slide.source, [slide.source.path]):
        return None
    return open_slide(slide.source.path)
