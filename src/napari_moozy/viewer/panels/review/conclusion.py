"""The reader's conclusion, a study's scores, and the button that ends the case."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from qtpy.QtWidgets import QWidget

from napari_moozy.store.reviews.review import GAPS, SHIFTS
from napari_moozy.viewer.panels.widgets import Note, TextBox, allow, button, column, row, toggle
from napari_moozy.viewer.session.reading.conclusion import Concluding

SCALES = {  # as in section 5 of the paper
    "shift": (SHIFTS, "Shift: 1 cancer-focused, 3 balanced, 5 non-cancer-focused"),
    "gap": (GAPS, "Gaps in relevant tissue: 1 rare, 3 frequent"),
}


class ConclusionBox(QWidget):
    """This takes the conclusion, and says who finished the case and when."""

    def __init__(self, concluding: Concluding, finish: Callable[[], object]) -> None:
        super().__init__()
        self._concluding = concluding
        self.text = TextBox("Conclusion (C; Esc leaves it)", 3, concluding.write)
        self.first, self.signed, self._scales = Note(), Note(), QWidget()
        self.scores = {
            scale: {
                value: toggle(str(value), partial(self._score, scale, value)) for value in values
            }
            for scale, (values, _) in SCALES.items()
        }
        rows = column(self._scales)
        for scale, (_, meaning) in SCALES.items():
            rows.addWidget(Note(meaning))
            rows.addLayout(row(*self.scores[scale].values()))
        self.finish = button("", finish, "Ctrl+Enter")
        self.finish.setStyleSheet("font-weight: bold; padding: 6px")
        self.reopen = button("Reopen", concluding.reopen, "Mark the case as not yet reviewed")
        signed = row(self.signed, self.reopen, stretch=self.signed)
        column(self, self.first, self.text, self._scales, signed, self.finish)

    def refresh(self, has_next: bool) -> None:
        """Show the session as it is now. ``has_next`` says that the case is on a worklist."""
        case, conclusion = self._concluding.case, self._concluding.conclusion
        self.text.show_text(conclusion.text)
        has_changed = conclusion.first_text not in ("", conclusion.text)
        earlier = f"With no name: {text}" if (text := self._concluding.unsigned) else ""
        self.first.say(f"Before the heatmap: {conclusion.first_text}" if has_changed else earlier)
        score = self._concluding.score
        self._scales.setVisible(score is not None)
        for scale, controls in self.scores.items():
            for value, control in controls.items():
                control.setChecked(getattr(score, scale, None) == value)
            allow(*controls.values(), unless=case.no_recording)
        self.reopen.setVisible(conclusion.is_finished)
        by = f" by {conclusion.reader}" if conclusion.reader else ""
        self.signed.say(f"Reviewed{by}, {_local(conclusion.time)}" * conclusion.is_finished)
        ending = "Finish, and open the next case" if has_next else "Finish"
        self.finish.setText("Keep this, and show the heatmap" if case.blinds.heatmap else ending)
        allow(self.text, self.finish, unless=case.no_recording)

    def _score(self, scale: str, value: int, is_on: bool) -> None:
        self._concluding.give_score(scale, value if is_on else None)


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%d %b %Y, %H:%M}" if time else ""
