"""Keep what a reader adds to a case in ``review.json``, at once and apart from the result.

Slides go by their fingerprints, so a review outlasts renaming, reordering and a new analysis.
"""

import json
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, TypeAdapter
from shapely import from_wkt

from napari_moozy.records import Annotation, Square, WhatIf, patch_regions, tissue_edits
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.locks import locked

REVIEW_FILE = "review.json"
_LOCK = ".moozy-review-lock"  # of its own, so that a note does not wait for a long save

Verdict = Literal["agree", "artefact"]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Mark:
    """A mark is a reader's verdict and note on one square of a slide."""

    slide: str
    square: Square
    verdict: Verdict | None = None
    note: str = ""


@dataclass(frozen=True)
class Review:
    """A review holds a reader's marks and outlines, the slides left out, and the last what-if."""

    marks: tuple[Mark, ...] = ()
    annotations: Annotated[tuple[Annotation, ...], Field(alias="regions")] = ()
    unticked: tuple[str, ...] = ()
    what_if: WhatIf | None = None

    def mark_at(self, slide: str, square: Square) -> Mark:
        """Give the mark on a square, or an empty one."""
        found = (mark for mark in self.marks if (mark.slide, mark.square) == (slide, square))
        return next(found, Mark(slide, square))

    def with_mark(self, mark: Mark) -> "Review":
        """Put a mark in place of any on its square. An empty mark only removes that."""
        marks = {_place(other): other for other in (*self.marks, mark)}
        return replace(self, marks=tuple(new for new in marks.values() if new.verdict or new.note))

    def annotations_of(self, slide: str | None) -> tuple[Annotation, ...]:
        """Give the outlines on the slide with this fingerprint."""
        return tuple(annotation for annotation in self.annotations if annotation.slide == slide)

    def only(self, slides: Collection[str | None]) -> "Review":
        """Keep what concerns the slides with these fingerprints."""
        marks = tuple(mark for mark in self.marks if mark.slide in slides)
        annotations = tuple(drawn for drawn in self.annotations if drawn.slide in slides)
        unticked = tuple(slide for slide in self.unticked if slide in slides)
        return Review(marks, annotations, unticked, self.what_if)

    def choice(self, slides: Iterable[str | None]) -> tuple[str, ...]:
        """Give what decides which patches of these slides count, in a form that can be compared."""
        review = self.only(set(slides))
        regions = patch_regions(review.annotations)
        return tuple(sorted({*(region.id for region in regions), *review.unticked}))


def read_review(folder: Path) -> Review | None:
    """Read a case folder's review, or give None if it has none."""
    path = folder / REVIEW_FILE
    fix = "Restore it from a backup, or move it away to go on without the notes."
    return read_json(path, "review", _parsed, fix) if path.exists() else None


def saved_edits(folder: Path) -> tuple[Annotation, ...]:
    """Give the corrections of the tissue in a case folder, which a new analysis keeps to."""
    return tissue_edits((read_review(folder) or Review()).annotations)


def _parsed(contents: object) -> Review:
    review = TypeAdapter(Review).validate_python(contents)
    if None in from_wkt([drawn.level0_wkt for drawn in review.annotations], on_invalid="ignore"):
        raise ValueError("An outline is not WKT.")
    return review


def save_review(folder: Path, before: Review | None, now: Review) -> Review:
    """Apply what changed since ``before`` to the stored review, and give that back.

    With no ``before``, a stored review stays as it is.
    """
    with writing_to(folder), locked(folder / _LOCK) as hold:
        stored = read_review(folder)
        review = stored or now
        if stored and before:
            review = merged(before, now, stored)
        if review != stored:
            contents = {"format_version": 2 if tissue_edits(review.annotations) else 1}
            contents |= TypeAdapter(Review).dump_python(review, by_alias=True)
            hold.renew()
            write_atomically(folder / REVIEW_FILE, json.dumps(contents, indent=1).encode())
    return review


def merged(before: Review, ours: Review, theirs: Review) -> Review:
    """Join both sides' changes since ``before``. Where both rewrote one note, both texts stay."""
    sides = (before, ours, theirs)
    was, our, their = ({_place(mark): mark for mark in side.marks} for side in sides)
    marks = (
        _merged_mark(*(side.get(place) or Mark(*place) for side in (was, our, their)))
        for place in their | our
    )
    return Review(
        tuple(mark for mark in marks if mark.verdict or mark.note),
        _merged_items([side.annotations for side in sides], lambda drawn: drawn.id),
        _merged_items([side.unticked for side in sides], str),
        theirs.what_if if ours.what_if == before.what_if else ours.what_if,
    )


def _merged_mark(was: Mark, ours: Mark, theirs: Mark) -> Mark:
    verdict = theirs.verdict if ours.verdict == was.verdict else ours.verdict
    return Mark(*_place(was), verdict, _note(was.note, ours.note, theirs.note))


def _place(mark: Mark) -> tuple[str, Square]:
    return mark.slide, mark.square


def _note(was: str, ours: str, theirs: str) -> str:
    if ours in (was, theirs):
        return theirs
    return ours if theirs == was else "\n".join(filter(None, (theirs, ours)))


def _merged_items(
    sides: list[tuple[Item, ...]], key: Callable[[Item], Hashable]
) -> tuple[Item, ...]:
    """Merge the lists before, ours and theirs: apply our additions and removals to theirs."""
    was, our, their = ({key(item): item for item in side} for side in sides)
    kept = {at: item for at, item in their.items() if at in our or at not in was}
    return tuple((kept | {at: item for at, item in our.items() if at not in was}).values())
