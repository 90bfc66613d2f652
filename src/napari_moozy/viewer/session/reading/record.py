"""Say who is reading, and take that reader's verdicts and notes on the places of the tour."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from napari_moozy.export.places import Place
from napari_moozy.store.review import UNSIGNED, Mark, Review, Verdict
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.history import Step
from napari_moozy.viewer.session.review import Reviewing

_QUESTIONS = {
    "Hotspot": "The map ranks this place high. Does it matter to your reading?",
    "Low": "The map ranks this place low. Is it right to pass over it?",
}
_ABOUT_ANY_PLACE = "Does this place matter to your reading?"


@dataclass(eq=False)
class Record:
    """This part changes the record of the reader at the window, and never another reader's."""

    case: OpenCase
    review: Reviewing
    _as_opened: Review = field(default_factory=Review)

    def __post_init__(self) -> None:
        self.case.started.connect(self._begin)

    def set_reader(self, name: str) -> None:
        """Turn to a reader's record. One who had given no name signs what they just recorded."""
        case, name = self.case, " ".join(name.split())
        # "dr roe" must not start a second record beside that of "Dr Roe".
        known = {reader.casefold(): reader for reader in (UNSIGNED, *case.review.readers)}
        if case.reader == UNSIGNED and name.casefold() not in known and case.study is None:
            self.review.edit(partial(_signed, name, self._as_opened))
        self.review.store()
        case.reader = known.get(name.casefold(), name)

    def mark_on(self, place: Place) -> Mark:
        """Give the verdict and note that the reader sees on a place."""
        return self.case.record.mark_at(place.slide, place.square)

    def question_about(self, place: Place) -> str:
        """Give the question about a place. A verdict keeps its own, also under another map."""
        return self.mark_on(place).question or _QUESTIONS.get(place.kind, _ABOUT_ANY_PLACE)

    def is_stored(self, place: Place) -> bool:
        """Tell whether the verdict that the reader sees on a place is on the disk."""
        stored = self.review.stored.seen_by(self.case.reader, alone=self.case.study is not None)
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
        self._as_opened = self.case.review


def _signed(name: str, as_opened: Review, review: Review) -> Review:
    """Put a name to all that is unsigned, and has been recorded since the case was opened."""
    parts: dict[str, Any] = {}
    for part in ("marks", "drawings", "conclusions"):
        older = set(getattr(as_opened, part))
        parts[part] = tuple(
            replace(item, reader=name) if item.reader == UNSIGNED and item not in older else item
            for item in getattr(review, part)
        )
    return replace(review, **parts)
