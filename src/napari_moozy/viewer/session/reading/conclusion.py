"""End a case: the reader's conclusion, a study's scores, and marking the case as reviewed."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from napari_moozy.store.reviews.review import UNSIGNED, Conclusion, Review, Score
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.events import Status
from napari_moozy.viewer.session.heatmap import Heatmap
from napari_moozy.viewer.session.history import Step
from napari_moozy.viewer.session.review import Reviewing


@dataclass(eq=False)
class Concluding:
    """This part keeps the reader's conclusion with its time. A first conclusion is never undone."""

    case: OpenCase
    status: Status
    review: Reviewing
    heatmap: Heatmap

    @property
    def conclusion(self) -> Conclusion:
        """This is the reader's own conclusion, or an empty one."""
        return next(iter(self.case.own_record.conclusions), Conclusion(self.case.reader))

    @property
    def unsigned(self) -> str:
        """This is the text of a conclusion with no name, for a reader who has one."""
        case = self.case
        shown = case.review.seen_by(UNSIGNED).conclusions if case.reader and not case.study else ()
        return "".join(conclusion.text for conclusion in shown)

    @property
    def score(self) -> Score | None:
        """These are the reader's scores of the chosen map, or None if no study asks for them."""
        case, result, map_name = self.case, self.case.with_maps, self.heatmap.style.kind
        if case.study is None or result is None or not map_name:
            return None
        model = result.provenance.model
        empty = Score(case.reader, model.name, model.sha256, map_name, slides=case.fingerprints)
        empty = replace(empty, is_sampled=result.sampling is not None)
        return next((score for score in case.record.scores if score.key == empty.key), empty)

    @property
    def obstacle(self) -> str | None:
        """This says what is to be done before ``finish``, if anything."""
        case, score = self.case, self.score
        if case.no_recording:
            return case.no_recording
        if any(entry.opening and not entry.fingerprint for entry in case.entries):
            return "Let the slides finish opening first."
        is_written = self.conclusion.text.strip()
        if case.blinds.heatmap:
            return None if is_written else "Write a first conclusion from the slides alone."
        if case.study and case.result is None:
            return "Wait for the analysis, so that you can score its heatmap."
        record = case.own_record
        if not (is_written or record.marks or record.drawings or score):  # A key pressed twice.
            return "Give a verdict or write a conclusion first. To skip a case, press ]."
        is_unscored = score and not (score.shift and score.gap)
        return "Give the shift and the gap scores first." if is_unscored else None

    def write(self, text: str) -> None:
        """Set the conclusion as it is typed."""
        self.review.edit(partial(self._concluded, text=text), is_typed=True)

    def give_score(self, scale: str, value: int | None) -> None:
        """Set the chosen map's "shift" or "gap", or with None clear it."""
        if (before := self.score) and not self.case.no_recording:
            given: dict[str, Any] = {scale: value}
            scores = replace(before, **given), before
            forward, back = (partial(Review.with_score, score=score) for score in scores)
            self.review.history.take(Step(f"the {scale} score", forward, back))

    def finish(self) -> bool:
        """Mark the case as reviewed, and tell whether that was done.

        Where a study still hides the heatmap, this only keeps the first conclusion, which shows it.
        """
        obstacle, is_first = self.obstacle, self.case.blinds.heatmap
        self.status.say(obstacle or "")
        if obstacle is None:
            changes = {"first_text": self.conclusion.text} if is_first else {"is_finished": True}
            self.review.edit(partial(self._concluded, **changes))
        return obstacle is None and not is_first

    def reopen(self) -> None:
        """Mark the case as not yet reviewed."""
        self.review.edit(partial(self._concluded, is_finished=False))

    def _concluded(self, review: Review, **changes: Any) -> Review:
        case, earlier = self.case, self.conclusion
        hidden = case.study.hidden if case.study else ()
        if earlier.time:  # It was blinded only to what was hidden at every change.
            hidden = tuple(name for name in hidden if name in earlier.blinded_to)
        elif case.blinds.heatmap and case.own_record.marks:  # They saw the case before the study.
            hidden = ()
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        signed = replace(
            earlier, reader=case.reader, time=now, blinded_to=hidden, slides=case.fingerprints
        )
        return review.with_conclusion(replace(signed, **changes))
