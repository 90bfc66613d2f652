"""The tour: step through the hotspots, and give each a verdict and a note."""

from functools import partial

from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QPlainTextEdit, QVBoxLayout, QWidget

from napari_moozy.map_kinds import map_kind
from napari_moozy.store.review import Mark, Verdict
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.gallery import Gallery
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, allow, button, row, toggle
from napari_moozy.viewer.session.state import Tile

_VERDICT_WORDS = {None: "", "agree": "✓ Agree", "artefact": "✗ Artefact"}


class HotspotsTab(QWidget):
    needs_folder = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._state = controller, controller.state
        self._asked_for: str | None = None
        self.about, self.where, self.kept = Note(), Note(), Note()
        self.gallery = Gallery(controller, 96)
        self.gallery.currentRowChanged.connect(self._moved_on)
        self.previous = button("Previous", partial(self.step, -1), "Or press P")
        self.next = button("Next", partial(self.step, 1), "Or press N")
        self.agree = toggle("Agree", partial(self._judge, "agree"), "It matters. Or press A")
        self.artefact = toggle(
            "Artefact", partial(self._judge, "artefact"), "A fold, ink or blur. Or press X"
        )
        self.note = QPlainTextEdit(placeholderText="Note", tabChangesFocus=True)
        self.note.setFixedHeight(58)
        self.note.setStyleSheet(
            "QPlainTextEdit { border: 1px solid #80808080; border-radius: 2px }"
        )
        self.note.textChanged.connect(self._note_edited)

        layout = QVBoxLayout(self, spacing=5)
        layout.addWidget(self.about)
        layout.addWidget(self.gallery, 1)
        layout.addWidget(self.where)
        layout.addLayout(row(self.previous, self.next, self.agree, self.artefact))
        layout.addWidget(self.note)
        layout.addWidget(self.kept)

    def step(self, places: int) -> None:
        if count := self.gallery.count():
            current = self.gallery.currentRow()
            self.gallery.setCurrentRow((current + places) % count if current >= 0 else 0)

    def refresh(self) -> None:
        state, tour, tiles = self._state, self._state.tour, []
        marks = [self._mark(index) for index in range(len(tour.places))]
        for place, mark in zip(tour.places, marks, strict=True):
            slide = tour.slides[place.slide_index]
            said = " ".join(filter(None, (_VERDICT_WORDS[mark.verdict], mark.note and "✎")))
            tiles.append(Tile(slide.source.path, slide.name, place.square, place.title, said))
        self.gallery.show_tiles(tiles)
        done = f"{sum(mark.verdict is not None for mark in marks)} of {len(marks)} reviewed."
        about = f"{map_kind(state.display.kind).title}: the highest regions, then low ones. {done}"
        self.about.say(state.no_maps or (about if marks else "This map has no hotspots."))
        if state.folder is None:
            self.kept.say("Save the case to keep your review." if marks else "", WARNING_COLOUR)
        else:
            self.kept.say("Verdicts and notes are saved as you make them.")
        self._show_current()

    def _moved_on(self) -> None:
        if self._state.display.instead is not None:  # The hotspots are the chosen map's.
            self._state.show(instead=None)
        self._show_current()
        if self._state.review.marks:
            self._offer_saving()

    def _mark(self, index: int) -> Mark:
        place = self._state.tour.places[index]
        return self._state.review.mark_at(place.mark.slide, place.square)

    def _current(self) -> Mark | None:
        index = self.gallery.currentRow()
        return self._mark(index) if 0 <= index < len(self._state.tour.places) else None

    def _show_current(self) -> None:
        mark, empty = (
            self._current(),
            None if self.gallery.count() else "There are no hotspots yet.",
        )
        for each in (self.previous, self.next):
            allow(each, self._state.no_maps or empty)
        for each in (self.agree, self.artefact, self.note):
            allow(
                each, self._state.no_maps or empty or (None if mark else "Choose a hotspot first.")
            )
        self.agree.setChecked(bool(mark and mark.verdict == "agree"))
        self.artefact.setChecked(bool(mark and mark.verdict == "artefact"))
        if self.note.toPlainText() != (text := mark.note if mark else ""):
            with QSignalBlocker(self.note):
                self.note.setPlainText(text)
        tile = self.gallery.tiles[self.gallery.currentRow()] if mark else None
        start = "" if empty else "Click a picture, or press N."
        self.where.say(f"{tile.caption}, on {tile.slide_name}" if tile else start)

    def _judge(self, verdict: Verdict, is_given: bool) -> None:
        if mark := self._current():
            self._controller.reviewer.mark(
                mark.slide, mark.square, verdict=verdict if is_given else None
            )
            self._offer_saving()

    def _offer_saving(self) -> None:
        result = self._state.result
        if self._state.folder is None and result and self._asked_for != result.key:
            self._asked_for = result.key
            self.needs_folder.emit()

    def _note_edited(self) -> None:
        if mark := self._current():
            self._controller.reviewer.mark(mark.slide, mark.square, note=self.note.toPlainText())
