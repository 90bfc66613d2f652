"""A review is all that readers add to a case: verdicts, drawings, conclusions and regions.

Slides go by their fingerprints, so a review outlasts renaming, reordering and a new analysis.
Verdicts, drawings, conclusions and scores carry their reader's name, and together are that reader's
record. Regions change the analysis, and examples its tissue classes, so those belong to the case.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import shapely
from pydantic import Field, FiniteFloat

from napari_moozy.records import Annotation, Square, WhatIf, patch_regions
from napari_moozy.store.reviews.deletion import DeletionTest

Verdict = Literal["agree", "disagree", "artefact"]
DrawingKind = Literal["ruler", "area", "arrow", "note"]
UNSIGNED = ""  # the reader of what was recorded with no name, as all of the first release's was
SHIFTS, GAPS = range(1, 6), range(1, 4)
LEAST_POINTS = {"note": 1, "ruler": 2, "arrow": 2, "area": 3}


@dataclass(frozen=True)
class Mark:
    """A mark is a reader's verdict and note on one square of a slide."""

    slide: str
    square: Square
    verdict: Verdict | None = None
    note: str = ""
    reader: str = UNSIGNED
    question: str = ""  # that the verdict answers; the first release asked none

    @property
    def key(self) -> tuple[str, Square, str]:
        """A review has one mark for each square and reader."""
        return self.slide, self.square, self.reader


@dataclass(frozen=True)
class Drawing:
    """A drawing is a ruler, an area, an arrow or a note. It has no effect on the analysis.

    An arrow points at its last point, and a note's ``name`` is its text.
    """

    id: str
    slide: str
    kind: DrawingKind
    level0_xy: tuple[tuple[FiniteFloat, FiniteFloat], ...]
    name: str = ""
    reader: str = UNSIGNED

    def __post_init__(self) -> None:
        if len(self.level0_xy) < LEAST_POINTS[self.kind]:
            raise ValueError(f"A drawn {self.kind} has too few points.")

    @property
    def shape(self) -> shapely.Geometry:
        """This is a point, a line or a valid area, in level-0 pixels."""
        if self.kind == "area":  # A hand's outline often crosses itself.
            outline = shapely.Polygon(self.level0_xy)
            return shapely.make_valid(outline, method="structure", keep_collapsed=False)
        if self.kind == "note":
            return shapely.Point(self.level0_xy[0])
        return shapely.LineString(self.level0_xy)

    def length_um(self, mpp: float | None) -> float | None:
        """Give a ruler's length, if the slide's pixel size is known."""
        return self.shape.length * mpp if self.kind == "ruler" and mpp else None

    def area_um2(self, mpp: float | None) -> float | None:
        """Give an area's size, if the slide's pixel size is known."""
        return self.shape.area * mpp**2 if self.kind == "area" and mpp else None

    def measurement(self, mpp: float | None) -> str:
        """Word a ruler's length or an area's size. Other drawings measure nothing."""
        if (length := self.length_um(mpp)) is not None:
            if length < 999.5:
                return f"{length:.{1 if length < 99.95 else 0}f} µm"
            return f"{length / 1e3:.2f} mm"
        if (area := self.area_um2(mpp)) is not None:
            return f"{area:,.0f} µm²" if area < 1e5 else f"{area / 1e6:,.2f} mm²"
        return "no pixel size" if self.kind in ("ruler", "area") else ""


@dataclass(frozen=True)
class Example:
    """An example is a point or an outline that a user marked as being of a tissue class."""

    id: str
    slide: str
    tissue_class: str
    level0_wkt: str


@dataclass(frozen=True)
class Conclusion:
    """This is what one reader concluded, and when they last changed or finished it."""

    reader: str = UNSIGNED
    text: str = ""
    time: str = ""  # ISO 8601, with the offset from UTC
    is_finished: bool = False
    first_text: str = ""  # as it stood when a study showed the heatmap
    blinded_to: tuple[str, ...] = ()  # fields of the study's ``Blinds``
    slides: tuple[str, ...] = ()  # that the case had then


@dataclass(frozen=True)
class Score:
    """This is a reader's shift and gap scores of one model's map, as in the paper's section 5."""

    reader: str
    model: str
    model_sha256: str
    map: str
    shift: Annotated[int, Field(ge=SHIFTS[0], le=SHIFTS[-1])] | None = None
    gap: Annotated[int, Field(ge=GAPS[0], le=GAPS[-1])] | None = None
    slides: tuple[str, ...] = ()  # that the map is of
    is_sampled: bool = False  # The map was of a sample of the patches.

    @property
    def key(self) -> tuple[str, str, str, bool]:
        """A review has one score for each reader, model and map, and another for its sample."""
        return self.reader, self.model_sha256, self.map, self.is_sampled


@dataclass(frozen=True)
class Review:
    """A review holds every reader's record, and what was marked or tried on the case."""

    marks: tuple[Mark, ...] = ()
    annotations: Annotated[tuple[Annotation, ...], Field(alias="regions")] = ()
    unticked: tuple[str, ...] = ()
    what_if: WhatIf | None = None
    drawings: tuple[Drawing, ...] = ()
    conclusions: tuple[Conclusion, ...] = ()
    scores: tuple[Score, ...] = ()
    examples: tuple[Example, ...] = ()
    erased_examples: tuple[str, ...] = ()  # IDs of marks that a classifier may still hold
    deletion_tests: tuple[DeletionTest, ...] = ()

    @property
    def readers(self) -> list[str]:
        """These are the names of all who have recorded something, in order."""
        parts = self.marks, self.drawings, self.conclusions, self.scores
        return sorted({item.reader for part in parts for item in part})

    def spelling_of(self, reader: str) -> str:
        """Give a name as it is written here, so that its letter case starts no second record."""
        return next((name for name in self.readers if name.casefold() == reader.casefold()), reader)

    def seen_by(self, reader: str, alone: bool = False) -> "Review":
        """Keep one reader's record, with what is unsigned wherever they have nothing of their own.

        A reader who works ``alone``, as in a study, sees nothing that is unsigned.
        """
        reader = self.spelling_of(reader)
        names = [reader] if alone else [UNSIGNED, reader]  # The later one wins.
        marks = {mark.key[:2]: mark for name in names for mark in self.marks if mark.reader == name}
        concluded = [each for name in names for each in self.conclusions if each.reader == name]
        return replace(
            self,
            marks=tuple(marks.values()),
            drawings=tuple(drawing for drawing in self.drawings if drawing.reader in names),
            conclusions=tuple(concluded[-1:]),
            scores=tuple(score for score in self.scores if score.reader == reader),
        )

    def is_finished_by(self, reader: str, alone: bool = False) -> bool:
        """Tell whether a reader is to see the case as reviewed."""
        return any(each.is_finished for each in self.seen_by(reader, alone).conclusions)

    def mark_at(self, slide: str, square: Square) -> Mark:
        """Give the mark on a square, or an empty one. Ask this of one reader's record."""
        found = (mark for mark in self.marks if (mark.slide, mark.square) == (slide, square))
        return next(found, Mark(slide, square))

    def with_mark(self, mark: Mark) -> "Review":
        """Put a mark in place of its reader's on that square. An empty one only removes that."""
        marks = {other.key: other for other in (*self.marks, mark)}
        return replace(self, marks=tuple(new for new in marks.values() if new.verdict or new.note))

    def with_drawing(self, drawing: Drawing) -> "Review":
        """Add a drawing, or put it in place of the one with its ID."""
        drawings = {other.id: other for other in (*self.drawings, drawing)}
        return replace(self, drawings=tuple(drawings.values()))

    def with_conclusion(self, conclusion: Conclusion) -> "Review":
        """Put a conclusion in place of its reader's."""
        conclusions = {other.reader: other for other in (*self.conclusions, conclusion)}
        return replace(self, conclusions=tuple(conclusions.values()))

    def with_score(self, score: Score) -> "Review":
        """Put a score in place of its reader's of that map. An empty one only removes that."""
        scores = {other.key: other for other in (*self.scores, score)}.values()
        return replace(self, scores=tuple(each for each in scores if each.shift or each.gap))

    def with_deletion_test(self, test: DeletionTest) -> "Review":
        """Put a test in place of the last one of that analysis and map."""
        tests = {other.key: other for other in (*self.deletion_tests, test)}
        return replace(self, deletion_tests=tuple(tests.values()))

    def annotations_of(self, slide: str | None) -> tuple[Annotation, ...]:
        """Give the outlines on the slide with this fingerprint."""
        return tuple(annotation for annotation in self.annotations if annotation.slide == slide)

    def only(self, slides: Collection[str | None]) -> "Review":
        """Keep what concerns the slides with these fingerprints."""

        def is_of_these(item: Conclusion | Score) -> bool:
            return not item.slides or any(slide in slides for slide in item.slides)

        return replace(
            self,
            marks=tuple(mark for mark in self.marks if mark.slide in slides),
            annotations=tuple(drawn for drawn in self.annotations if drawn.slide in slides),
            unticked=tuple(slide for slide in self.unticked if slide in slides),
            drawings=tuple(drawing for drawing in self.drawings if drawing.slide in slides),
            conclusions=tuple(filter(is_of_these, self.conclusions)),
            scores=tuple(filter(is_of_these, self.scores)),
            examples=tuple(example for example in self.examples if example.slide in slides),
        )

    def choice(self, slides: Iterable[str | None]) -> tuple[str, ...]:
        """Give what decides which patches of these slides count, in a form that can be compared."""
        review = self.only(set(slides))
        regions = patch_regions(review.annotations)
        return tuple(sorted({*(region.id for region in regions), *review.unticked}))
