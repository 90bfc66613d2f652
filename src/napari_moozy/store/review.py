"""``review.json``: what a reader adds to a case. It is written at once, apart from the result.

Slides go by their fingerprints, so a review outlasts renaming, reordering and a new analysis.
"""

import json
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, TypeAdapter
from shapely import from_wkt

from napari_moozy.format_versions import newest_version
from napari_moozy.records import Annotation, Square, WhatIf
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.transaction import locked

REVIEW_FILE = "review.json"
_LOCK = ".moozy-review-lock"  # of its own, so that a note does not wait for a long save

Verdict = Literal["agree", "artefact"]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Mark:
    slide: str
    square: Square
    verdict: Verdict | None = None
    note: str = ""


@dataclass(frozen=True)
class Review:
    marks: tuple[Mark, ...] = ()
    annotations: Annotated[tuple[Annotation, ...], Field(alias="regions")] = ()
    unticked: tuple[str, ...] = ()
    what_if: WhatIf | None = None

    def mark_at(self, slide: str, square: Square) -> Mark:
        found = (it for it in self.marks if (it.slide, it.square) == (slide, square))
        return next(found, Mark(slide, square))

    def with_mark(self, mark: Mark) -> "Review":
        marks = {_place(it): it for it in (*self.marks, mark)}
        return replace(self, marks=tuple(it for it in marks.values() if it.verdict or it.note))

    def annotations_of(self, slide: str | None) -> tuple[Annotation, ...]:
        return tuple(annotation for annotation in self.annotations if annotation.slide == slide)

    def only(self, slides: Collection[str | None]) -> "Review":
        return replace(
            self,
            marks=tuple(mark for mark in self.marks if mark.slide in slides),
            annotations=tuple(
                annotation for annotation in self.annotations if annotation.slide in slides
            ),
            unticked=tuple(slide for slide in self.unticked if slide in slides),
        )

    def choice(self, slides: Iterable[str | None]) -> tuple[str, ...]:
        """What decides which patches of these slides count, in a form that can be compared."""
        present = set(slides)
        annotations = (
            annotation.id for annotation in self.annotations if annotation.slide in present
        )
        return tuple(sorted({*annotations, *(it for it in self.unticked if it in present)}))


def read_review(folder: Path) -> Review | None:
    """Read a case folder's review, or give None if it has none."""
    path = folder / REVIEW_FILE
    fix = "Restore it from a backup, or move it away to go on without the notes."
    return read_json(path, "review", _parsed, fix) if path.exists() else None


def _parsed(contents: object) -> Review:
    review = TypeAdapter(Review).validate_python(contents)
    if None in from_wkt([it.level0_wkt for it in review.annotations], on_invalid="ignore"):
        raise ValueError("An outline is not WKT.")
    return review


def save_review(folder: Path, before: Review | None, now: Review) -> Review:
    """Apply what changed since ``before`` to the stored review, and give that back.

    With no ``before``, a stored review stays as it is.
    """
    with writing_to(folder), locked(folder, name=_LOCK):
        stored = read_review(folder)
        if stored is None:
            review = now
        else:
            review = stored if before is None else merged(before, now, stored)
        if review != stored:
            contents = {"format_version": newest_version("review")}
            contents |= TypeAdapter(Review).dump_python(review, by_alias=True)
            write_atomically(folder / REVIEW_FILE, json.dumps(contents, indent=1).encode())
    return review


def merged(before: Review, ours: Review, theirs: Review) -> Review:
    """Both sides' changes. Where both rewrote one note, both texts stay."""
    review = Review(
        annotations=_merged_items(
            before.annotations, ours.annotations, theirs.annotations, lambda it: it.id
        ),
        unticked=_merged_items(before.unticked, ours.unticked, theirs.unticked, str),
        what_if=theirs.what_if if ours.what_if == before.what_if else ours.what_if,
    )
    for place in dict.fromkeys(map(_place, (*theirs.marks, *ours.marks))):
        was, our, their = (each.mark_at(*place) for each in (before, ours, theirs))
        verdict = their.verdict if our.verdict == was.verdict else our.verdict
        review = review.with_mark(Mark(*place, verdict, _note(was.note, our.note, their.note)))
    return review


def _place(mark: Mark) -> tuple[str, Square]:
    return mark.slide, mark.square


def _note(was: str, ours: str, theirs: str) -> str:
    if ours in (was, theirs):
        return theirs
    return ours if theirs == was else "\n".join(filter(None, (theirs, ours)))


def _merged_items(
    before: Iterable[Item],
    ours: Iterable[Item],
    theirs: Iterable[Item],
    key: Callable[[Item], Hashable],
) -> tuple[Item, ...]:
    was, our, their = ({key(item): item for item in side} for side in (before, ours, theirs))
    kept = {at: item for at, item in their.items() if at in our or at not in was}
    return tuple((kept | {at: item for at, item in our.items() if at not in was}).values())
