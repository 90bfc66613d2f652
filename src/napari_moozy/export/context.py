"""An export's context is a case as it is handed on: its names, heatmap and reviewed places."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from napari_moozy.accessions import without_accessions
from napari_moozy.errors import MoozyError
from napari_moozy.export.places import Place, places_of
from napari_moozy.export.readers import UNNAMED
from napari_moozy.export.scrubbing import Scrubber, scrubber_of
from napari_moozy.export.tissue_names import NUMBERED, with_plain_class_names
from napari_moozy.heatmaps.legend import model_line
from napari_moozy.heatmaps.scaling import display_levels
from napari_moozy.map_kinds import CASE_RELEVANCE, MapKind, map_kind
from napari_moozy.options import NAMED_MODELS
from napari_moozy.records import Annotation, Floats, ModelIdentity, Neighbours, SlideResult
from napari_moozy.slides.formats.contents import Box
from napari_moozy.slides.slide import Slide, open_slide
from napari_moozy.store.case import CaseResult
from napari_moozy.store.fingerprint import first_match
from napari_moozy.tissue_classes.class_map import ClassMap, classify_tissue

_OWN_MODEL = "custom"
_TYPED = "Notes, conclusions and the names of drawings and regions"
_NOTES_LEFT_OUT = f"{_TYPED} were left out, since they can name anyone."
_NOTES_KEPT = f"{_TYPED} were kept. Read them: only the names that the case knows are replaced."


@dataclass(frozen=True, eq=False)
class ExportContext:
    """This holds a case and the choices of one export.

    Every text that can name the patient reaches an export through it, so that ``neutral`` can
    replace the names of the case, its slides, its readers and its model. That also leaves out what
    readers typed, which can name anyone. With ``keep_notes`` that stays, less the names we know.
    """

    result: CaseResult
    neutral: bool = False
    chosen_kind: str | None = None
    within_slide: bool = False
    neighbours: Neighbours | None = None
    keep_notes: bool = False

    def __post_init__(self) -> None:
        if self.chosen_kind is not None and self.chosen_kind not in self.result.kinds:
            offered = ", ".join(self.result.kinds) or "none; analyse it again with heatmaps"
            raise MoozyError(f"The case has no map called {self.chosen_kind}. It has: {offered}.")

    @property
    def case_name(self) -> str:
        """This is the case's name as the export gives it."""
        return "Case" if self.neutral else self.result.case_id

    @cached_property
    def names(self) -> list[str]:
        """These are the slides' names as the export gives them."""
        slides = enumerate(self.result.slides, start=1)
        return [f"slide-{number}" if self.neutral else slide.name for number, slide in slides]

    @cached_property
    def reader_names(self) -> dict[str, str]:
        """These are the readers' names as the export gives them, by their own."""
        named = enumerate(filter(None, readers := self.result.review.readers), start=1)
        shown = {name: f"Reader {number}" if self.neutral else name for number, name in named}
        return {name: shown.get(name, UNNAMED) for name in readers}

    @property
    def model(self) -> ModelIdentity:
        """This is the model as the export gives it. A user's own is named after its file."""
        model = self.result.provenance.model
        is_named_by_user = model.name not in NAMED_MODELS
        return replace(model, name=_OWN_MODEL) if self.neutral and is_named_by_user else model

    @cached_property
    def kind(self) -> str | None:
        """This names the heatmap to show. It is None for a case of embeddings only."""
        return self.chosen_kind or next(iter(self.result.kinds), None)

    @cached_property
    def legend(self) -> MapKind:
        """This holds the words and the scale of the heatmap."""
        return map_kind(self.kind or CASE_RELEVANCE)

    @property
    def notice(self) -> str:
        """The notice says what the colours mean, which model made them, and from what sample."""
        made_by = model_line(self.model)
        if sampling := self.result.sampling:
            made_by = f"{made_by} {sampling.notice}"
        return f"{self.legend.meaning} {made_by}" if self.kind else made_by

    @cached_property
    def levels(self) -> list[Floats]:
        """These are each slide's values on the colour scale, from 0 to 1, if there is a map."""
        maps = [slide.maps for slide in self.result.slides]
        return display_levels(maps, self.kind, self.within_slide) if self.kind else []

    @cached_property
    def places(self) -> list[Place]:
        """These are the case's hotspots, low regions and other marks."""
        return places_of(self.result, self.levels, self.slides)

    @property
    def class_map(self) -> ClassMap | None:
        """This holds the tissue classes, if the case has any that can be mapped."""
        return self._classified[0]

    @cached_property
    def _classified(self) -> tuple[ClassMap | None, tuple[str, ...]]:
        """This is the class map with its warnings, or else the reason why there is none."""
        result = with_plain_class_names(self.result, self.text) if self.neutral else self.result
        try:
            mapped = classify_tissue(result)
        except MoozyError as error:
            return None, (f"The tissue classes are left out. {error}",)
        return mapped, mapped.warnings if mapped else ()

    @cached_property
    def slides(self) -> list[Slide | None]:
        """These are the open slides, with None for a feature file or a slide that is gone."""
        return [_opened(slide) for slide in self.result.slides]

    def frame(self, index: int) -> Box:
        """Give the level-0 box that a slide's outlines and overlays share.

        It begins where QuPath counts from: on a scan with an offset, not at the slide's corner.
        """
        slide, grid = self.slides[index], self.result.slides[index].features.grid
        left, top = (slide or grid).scan_origin_xy
        ends = grid.level0_xy.max(axis=0) + grid.level0_side
        right, bottom = (slide.width, slide.height) if slide else ends.tolist()
        return Box(left, top, max(left + 1, right), max(top + 1, bottom))

    def places_on(self, index: int) -> list[Place]:
        """List the places of one slide."""
        return [place for place in self.places if place.slide_index == index]

    def annotations(self, index: int) -> list[Annotation]:
        """List one slide's annotations: those that the analysis used, and the review's."""
        slide = self.result.slides[index]
        of_review = self.result.review.annotations_of(slide.source.fingerprint)
        by_id = {annotation.id: annotation for annotation in (*slide.annotations, *of_review)}
        return list(by_id.values())

    def name_of(self, slide_name: str) -> str:
        """Give the export's name for a slide of the result."""
        return self.names[[slide.name for slide in self.result.slides].index(slide_name)]

    def stamp(self, index: int) -> str:
        """Give the text that marks a file as our export of one slide.

        A neutral export's stamp must not lead to the slide.
        """
        slide = self.result.slides[index]
        fingerprint = f"{self.result.key}{index}" if self.neutral else slide.source.fingerprint
        return f"napari-moozy export {hashlib.sha256(fingerprint.encode()).hexdigest()[:6]}"

    def text(self, words: str) -> str:
        """Give what a user typed, such as a note. A neutral export drops it, or else scrubs it."""
        if not self.neutral:
            return words
        return self._scrubber.free_text(words) if self.keep_notes else ""

    def warnings(self) -> Iterator[str]:
        """Yield the case's warnings and each slide's, under the export's names."""
        worded = self._scrubber.message if self.neutral else str
        for text in self.result.case_warnings:
            yield worded(without_accessions(text)) if self.neutral else text
        for slide, name in zip(self.result.slides, self.names, strict=True):
            yield from (f"{name}: {worded(text)}" for text in slide.features.warnings)
        yield from self._class_warnings()
        yield from self.absences()

    def _class_warnings(self) -> Iterator[str]:
        return map(self._scrubber.message if self.neutral else str, self._classified[1])

    def cautions(self) -> Iterator[str]:
        """Tell whoever exports of any doubt about the classes, and what became of typed text."""
        yield from self._class_warnings()
        review, slides = self.result.review, range(len(self.names))
        typed = (
            *(region.name for index in slides for region in self.annotations(index)),
            *(mark.note for mark in review.marks),
            *(drawing.name for drawing in review.drawings),
            *(conclusion.text + conclusion.first_text for conclusion in review.conclusions),
        )
        if self.neutral and self.class_map and NUMBERED in "".join(self.class_map.classes):
            yield "Tissue classes with names of your own were numbered, as those can name anyone."
        if self.neutral and any(typed):
            yield _NOTES_KEPT if self.keep_notes else _NOTES_LEFT_OUT

    @cached_property
    def _scrubber(self) -> Scrubber:
        return scrubber_of(
            self.result, self.case_name, self.names, self.model.name, self.reader_names
        )

    def absences(self) -> Iterator[str]:
        """Yield a warning for each slide whose file was not found."""
        for slide, image, name in zip(self.result.slides, self.slides, self.names, strict=True):
            if slide.source.kind == "slide" and image is None:
                yield f"{name}: The slide was not found, so its tissue is not pictured."


def _opened(slide: SlideResult) -> Slide | None:
    """Open a result's slide. Give None for a feature file, or a moved or changed slide."""
    if slide.source.kind != "slide" or not first_match(slide.source, [slide.source.path]):
        return None
    return open_slide(slide.source.path)
