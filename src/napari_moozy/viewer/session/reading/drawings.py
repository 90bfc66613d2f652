"""Make, name, move and delete the reader's rulers, areas, arrows and notes."""

import uuid
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from psygnal import Signal

from napari_moozy.store.reviews.review import Drawing, DrawingKind, Review
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.entries import Entry
from napari_moozy.viewer.session.events import Evented, Status
from napari_moozy.viewer.session.history import History, Step


@dataclass(eq=False)
class Drawings(Evented):
    """This part changes the drawings that the reader sees. Each change can be undone."""

    case: OpenCase
    status: Status
    history: History
    chosen_id: str | None = None

    drawn = Signal()  # The new drawing is the chosen one.

    @property
    def listed(self) -> list[tuple[Drawing, Entry]]:
        """These are the reader's drawings on the attached slides, each with its slide."""
        attached = {entry.fingerprint: entry for entry in reversed(self.case.entries)}
        drawings = self.case.record.drawings
        return [(each, attached[each.slide]) for each in drawings if each.slide in attached]

    @property
    def chosen(self) -> Drawing | None:
        """This is the drawing that can be named, moved or deleted."""
        return next((each for each, _ in self.listed if each.id == self.chosen_id), None)

    def add(self, kind: DrawingKind, entry: Entry, level0_xy: np.ndarray) -> None:
        """Add a drawing to a slide, and choose it."""
        if self.case.no_recording or entry.fingerprint is None:
            self.status.say(
                self.case.no_recording or f"Let {entry.path.name} finish opening first."
            )
            return
        points, reader = _points(level0_xy), self.case.reader
        drawing = Drawing(uuid.uuid4().hex, entry.fingerprint, kind, points, reader=reader)
        self._swap(f"drawing the {kind}", None, drawing)
        self.chosen_id = drawing.id
        self.drawn.emit()

    def move(self, level0_xy: np.ndarray) -> None:
        """Put the chosen drawing's points elsewhere on its slide."""
        if drawing := self.chosen:
            moved = replace(drawing, level0_xy=_points(level0_xy))
            self._swap(f"moving the {drawing.kind}", drawing, moved)

    def name(self, text: str) -> None:
        """Name the chosen drawing, as the name is typed."""
        if drawing := self.chosen:
            named = replace(drawing, name=text)
            self._swap(f"naming the {drawing.kind}", drawing, named, is_typed=True)

    def delete(self) -> None:
        """Delete the chosen drawing."""
        if drawing := self.chosen:
            self._swap(f"deleting the {drawing.kind}", drawing, None)

    def _swap(
        self, words: str, before: Drawing | None, after: Drawing | None, is_typed: bool = False
    ) -> None:
        drawing = before or after
        assert drawing is not None
        if drawing.reader != self.case.reader:
            self.status.say(
                f"This {drawing.kind} was drawn with no name. Clear yours to change it."
            )
            return
        forward, back = (partial(_put, drawing.id, state) for state in (after, before))
        self.history.take(Step(words, forward, back, drawing.id if is_typed else None))


def _put(drawing_id: str, drawing: Drawing | None, review: Review) -> Review:
    others = tuple(other for other in review.drawings if other.id != drawing_id)
    return review.with_drawing(drawing) if drawing else replace(review, drawings=others)


def _points(level0_xy: np.ndarray) -> tuple[tuple[float, float], ...]:
    return tuple((x, y) for x, y in np.round(level0_xy.astype(float), 2).tolist())
