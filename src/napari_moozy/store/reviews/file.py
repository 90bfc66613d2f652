"""Keep a case's review in ``review.json``, at once and apart from the result.

Each save applies only what its writer changed, so that windows and readers can share a case.
"""

import json
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from shapely import from_wkt

from napari_moozy.records import Annotation, tissue_edits
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.locks import LEASE_SUFFIX, locked
from napari_moozy.store.reviews.review import Conclusion, Mark, Review

REVIEW_FILE = "review.json"
_LOCK = ".moozy-review-lock"  # of its own, so that a note does not wait for a long save
REVIEW_NAMES = (REVIEW_FILE, _LOCK, _LOCK + LEASE_SUFFIX)  # all that saving a review may leave

Item = TypeVar("Item")


def read_review(folder: Path) -> Review | None:
    """Read a case folder's review, or give None if it has none."""
    return parse_review(folder, _parsed) if (folder / REVIEW_FILE).exists() else None


def parse_review(folder: Path, parse: Callable[[Any], Review]) -> Review:
    """Read a review that must be there. ``parse`` may keep only a part, which is faster."""
    fix = "Restore it from a backup, or move it away to go on without the notes."
    return read_json(folder / REVIEW_FILE, "review", parse, fix)


def saved_edits(folder: Path) -> tuple[Annotation, ...]:
    """Give the corrections of the tissue in a case folder, which a new analysis keeps to."""
    return tissue_edits((read_review(folder) or Review()).annotations)


def _parsed(contents: object) -> Review:
    review = TypeAdapter(Review).validate_python(contents)
    shapes = [drawn.level0_wkt for part in (review.annotations, review.examples) for drawn in part]
    if None in from_wkt(shapes, on_invalid="ignore"):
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
            contents = {"format_version": 1 if _suits_version_1(review) else 2}
            contents |= TypeAdapter(Review).dump_python(review, by_alias=True)
            hold.renew()
            write_atomically(folder / REVIEW_FILE, json.dumps(contents, indent=1).encode())
    return review


def _suits_version_1(review: Review) -> bool:
    """Tell whether the first release would keep all of a review if it saved over it."""
    parts = review.drawings, review.conclusions, review.scores
    has_new_parts = any((*parts, review.examples, review.erased_examples, review.deletion_tests))
    has_new_marks = any(
        mark.reader or mark.question or mark.verdict == "disagree" for mark in review.marks
    )
    return not (has_new_parts or has_new_marks or tissue_edits(review.annotations))


def merged(before: Review, ours: Review, theirs: Review) -> Review:
    """Join both sides' changes since ``before``. Where both rewrote one text, both texts stay."""
    sides = before, ours, theirs
    by_key, by_id = attrgetter("key"), attrgetter("id")
    conclusions = (side.conclusions for side in sides)
    marks = _merged((side.marks for side in sides), by_key, _joined_marks)
    return Review(
        tuple(mark for mark in marks if mark.verdict or mark.note),
        _merged((side.annotations for side in sides), by_id),
        _merged((side.unticked for side in sides), str),
        theirs.what_if if ours.what_if == before.what_if else ours.what_if,
        _merged((side.drawings for side in sides), by_id),
        _merged(conclusions, attrgetter("reader"), _joined_conclusions),
        _merged((side.scores for side in sides), by_key),
        _merged((side.examples for side in sides), by_id),
        _merged((side.erased_examples for side in sides), str),
        _merged((side.deletion_tests for side in sides), by_key),
    )


def _merged(
    sides: Iterable[tuple[Item, ...]],
    key: Callable[[Item], Hashable],
    join: Callable[[Item | None, Item, Item], Item] = lambda was, ours, theirs: ours,
) -> tuple[Item, ...]:
    """Merge the lists before, ours and theirs. ``join`` settles an item that both sides changed.

    An item that one side changed and the other removed stays.
    """
    before, our, their = ({key(item): item for item in side} for side in sides)
    items: list[Item | None] = []
    for name in their | our:
        was, ours, theirs = before.get(name), our.get(name), their.get(name)
        if ours in (was, theirs):
            items.append(theirs)
        elif theirs == was:
            items.append(ours)
        else:
            items.append(join(was, ours, theirs) if ours and theirs else ours or theirs)
    return tuple(item for item in items if item is not None)


def _joined_marks(was: Mark | None, ours: Mark, theirs: Mark) -> Mark:
    was = was or Mark(ours.slide, ours.square)
    note = _joined_text(was.note, ours.note, theirs.note)
    if ours.verdict == was.verdict:
        return replace(theirs, note=note)
    if theirs.verdict not in (None, was.verdict, ours.verdict):  # Two readers gave no names.
        note = f"{note}\nThe verdict in another window was: {theirs.verdict}.".lstrip()
    return replace(ours, note=note)


def _joined_conclusions(was: Conclusion | None, ours: Conclusion, theirs: Conclusion) -> Conclusion:
    was = was or Conclusion(ours.reader)
    return replace(
        ours,
        text=_joined_text(was.text, ours.text, theirs.text),
        first_text=theirs.first_text or ours.first_text,
        is_finished=(theirs if ours.is_finished == was.is_finished else ours).is_finished,
    )


def _joined_text(was: str, ours: str, theirs: str) -> str:
    if ours in (was, theirs):
        return theirs
    return ours if theirs == was else "\n".join(filter(None, (theirs, ours)))
