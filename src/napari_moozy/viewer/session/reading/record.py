"""Say who is reading, and take that reader's verdicts and notes on the places of the tour."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from napari_moozy.export.places import Place
from napari_moozy.store.reviews.review import UNSIGNED, Mark, Review, Verdict
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.history import Step
from napari_moozy.viewer.session.review import Reviewing

_QUESTIONS = {
    "Hotspot": "The map says that this place matters. Do you agree?",
    "Low": "The map says that this place matters little. Do you agree?",
}
_SIGNED_PARTS = ("marks", "drawings", "conclusions")
_ABOUT_ANY_PLACE = "Do you agree that this place matters?"


@dataclass(eq=False)
class Record:
    """This part changes the record of the reader at the window, and never another reader's."""

    case: OpenCase
    review: Reviewing
    _written: set[object] = field(default_factory=set)  # in this window, since the case opened

    def __post_init__(self) -> None:
        self.case.started.connect(self._begin)
        self.review.edited.connect(self._edited)

    def set_reader(self, name: str) -> None:
        """Turn to a reader's record. One who had given no name signs what they just recorded."""
        case = self.case
        name = case.review.spelling_of(" ".join(name.split()))
        is_new = case.reader == UNSIGNED and name not in (UNSIGNED, *case.review.readers)
        if is_new and case.study is None:  # What precedes a study may be its organiser's trial.
            self.review.edit(partial(self._signed, name))
        self.review.store()
        case.reader = name

    def mark_on(self, place: Place) -> Mark:
        """Give the reader's verdict and note on a place."""
        return self.case.own_record.mark_at(place.slide, place.square)

    def unsigned_on(self, place: Place) -> Mark | None:
        """Give what was said of a place with no name, which a reader who has one cannot change."""
        case = self.case
        if case.reader == UNSIGNED or case.study is not None:
            return None
        mark = case.review.seen_by(UNSIGNED).mark_at(place.slide, place.square)
        return mark if mark.verdict or mark.note else None

    def question_about(self, place: Place) -> str:
        """Give the question about a place. A verdict keeps its own, also under another map."""
        return self.mark_on(place).question or _QUESTIONS.get(place.kind, _ABOUT_ANY_PLACE)

    def is_stored(self, place: Place) -> bool:
        """Tell whether the reader's verdict on a place is on the disk."""
        stored = self.review.stored.seen_by(self.case.reader, alone=True)
        return stored.mark_at(place.slide, place.square).verdict == self.mark_on(place).verdict

    def judge(self, place: Place, verdict: Verdict | None) -> None:
        """Answer the question about a place, or with None take the answer back."""
        before, question = self.mark_on(place), self.question_about(place) if verdict else ""
        forward = partial(self._marked, place, verdict=verdict, question=question)
        back = partial(self._marked, place, verdict=before.verdict, question=before.question)
        words = f"{verdict.capitalize() if verdict else 'clearing the verdict'} on {place.title}"
        self.review.history.take(Step(words, forward, back))

    def write_note(self, place: Place, note: str) -> None:
        """Set a place's note as it is typed."""
        forward = partial(self._marked, place, note=note)
        back = partial(self._marked, place, note=self.mark_on(place).note)
        field = place.slide, place.square
        self.review.history.take(Step(f"the note on {place.title}", forward, back, field))

    def _marked(self, place: Place, review: Review, **changes: Any) -> Review:
        return review.with_mark(replace(self.mark_on(place), reader=self.case.reader, **changes))

    def _begin(self) -> None:
        self._written.clear()
        self.case.reader = self.case.review.spelling_of(self.case.reader)

    def _edited(self, before: Review, after: Review) -> None:
        for part in _SIGNED_PARTS:
            self._written |= set(getattr(after, part)) - set(getattr(before, part))

    def _signed(self, name: str, review: Review) -> Review:
        """Put a name to what this window has recorded with none, and to nothing of another's."""

        def signed(item: Any) -> Any:
            is_own = item.reader == UNSIGNED and item in self._written
            return replace(item, reader=name) if is_own else item

        parts: dict[str, Any] = {
            part: tuple(map(signed, getattr(review, part))) for part in _SIGNED_PARTS
        }
        return replace(review, **parts)
