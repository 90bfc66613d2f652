"""The Review tab: who is reading, and from the top down what they do with a case."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel, QLineEdit, QWidget

from napari_moozy.store.reviews.review import DrawingKind, Verdict
from napari_moozy.viewer.background.main_thread import follow
from napari_moozy.viewer.panels.keys import Key
from napari_moozy.viewer.panels.review.conclusion import SCALES, ConclusionBox
from napari_moozy.viewer.panels.review.drawing_list import TOOLS, DrawingList
from napari_moozy.viewer.panels.review.hotspots import Hotspots
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, column, row
from napari_moozy.viewer.workspace import Workspace

_VERDICT_KEYS: dict[Verdict, str] = {"agree": "A", "disagree": "D", "artefact": "X"}
_SCORE_KEYS = {"shift": "Ctrl", "gap": "Alt"}
_NAME_TIP = "Each reader has a separate record. Type another name to turn to theirs."


class ReviewTab(QWidget):
    """This tab holds one reader's record of the open case."""

    used = Signal()  # A key has acted on it, and so it must be seen.

    def __init__(self, workspace: Workspace, finish: Callable[[], object]) -> None:
        super().__init__()
        session, camera, self._frame = workspace.session, workspace.camera, workspace.frame
        self._session, self._case, self._finish = session, session.case, finish
        self.reader = QLineEdit(placeholderText="Your name", toolTip=_NAME_TIP)
        self.reader.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.reader.editingFinished.connect(self._reader_typed)
        self.others, self.unsaved = Note(), Note()
        self.hotspots = Hotspots(session.heatmap, session.record, camera)
        self.drawings = DrawingList(
            session.drawings, session.review, workspace.drawing_layers, camera
        )
        self.conclusion = ConclusionBox(session.concluding, finish)
        top = row(QLabel("Reader"), self.reader, stretch=self.reader), self.others, self.unsaved
        column(self, *top, self.hotspots, self.drawings, self.conclusion, stretch=self.hotspots)
        self.hotspots.moved.connect(self.used)
        follow(self, session.drawings.drawn, self._drawn)

    @property
    def keys(self) -> list[Key]:
        """These are the keys of a review."""
        session, tour = self._session, self.hotspots
        actions: list[tuple[tuple[str, ...], str, Callable[[], object]]] = [
            (("N",), "The next hotspot", partial(tour.step, 1)),
            (("P",), "The hotspot before", partial(tour.step, -1)),
        ]
        for verdict, name in _VERDICT_KEYS.items():
            actions.append(((name,), verdict.capitalize(), partial(tour.judge, verdict)))
        actions.append((("T",), "Type a note on the hotspot", self._type_note))
        for kind, (name, how) in TOOLS.items():
            actions.append(((name,), f"{kind.capitalize()}. {how}", partial(self._take, kind)))
        actions += [
            (("Del", "Backspace"), "Delete the chosen drawing", session.drawings.delete),
            (("C",), "Type the conclusion", partial(self._type_in, self.conclusion.text)),
        ]
        keys = [Key(names, does, partial(self._act, action)) for names, does, action in actions]
        # These leave the tab as it is, since regions and examples are undone too.
        keys.append(Key(("Ctrl+Z",), "Undo", session.review.history.undo))
        keys.append(Key(("Ctrl+Y", "Ctrl+Shift+Z"), "Redo", session.review.history.redo))
        for scale, (values, _) in SCALES.items():
            for value in values:
                score = partial(self._act, partial(session.concluding.give_score, scale, value))
                names = (f"{_SCORE_KEYS[scale]}+{value}",)
                keys.append(Key(names, f"The {scale} score, in a study", score, None, True))
        finish, does = partial(self._act, self._finish), "Finish the case, and open the next"
        return [*keys, Key(("Ctrl+Return", "Ctrl+Enter"), does, finish, is_always_ours=True)]

    def refresh(self) -> None:
        """Show the session as it is now."""
        case, review = self._case, self._session.review
        if not self.reader.hasFocus():
            self.reader.setText(case.reader)
        others = [name for name in case.review.readers if name not in ("", case.reader)]
        if case.study is not None:
            self.others.say(case.no_recording or "", WARNING_COLOUR)
        else:
            self.others.say(f"Also read by {', '.join(others)}." if others else "")
        is_homeless = case.folder is None and not review.is_stored
        self.unsaved.say("Your review is not saved: press Save." * is_homeless, WARNING_COLOUR)
        self.hotspots.refresh()
        self.drawings.refresh()
        self.conclusion.refresh(has_next=self._session.worklist.current is not None)

    def _act(self, action: Callable[[], object]) -> None:
        self.used.emit()
        action()

    def _take(self, kind: DrawingKind) -> None:
        review = self._session.review
        review.status.say(self._case.no_recording or "")
        review.take_tool(kind, review.tool != kind and not self._case.no_recording)

    def _type_in(self, field: QWidget) -> None:
        self._frame.set_full(False)
        self.refresh()
        # In a study, nothing can be written until the reader has a name.
        (self.reader if self._case.study and not self._case.reader else field).setFocus()

    def _type_note(self) -> None:
        if self.hotspots.place is None:  # The text that follows must not be taken for keys.
            self.hotspots.step(1)
        self._type_in(self.hotspots.note)

    def _drawn(self) -> None:
        drawing = self._session.drawings.chosen
        self.used.emit()
        if drawing and drawing.kind == "note":
            self._type_in(self.drawings.name)

    def _reader_typed(self) -> None:
        self._session.record.set_reader(self.reader.text())
        self.reader.clearFocus()
        self.refresh()
