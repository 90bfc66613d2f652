"""The Hotspots tab: step through the hotspots, and give each a verdict and a note."""

from dataclasses import replace
from functools import partial

from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QPlainTextEdit, QWidget

from napari_moozy.export.places import Place
from napari_moozy.map_kinds import map_kind
from napari_moozy.store.review import Mark, Verdict
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.panels.gallery import Gallery
from napari_moozy.viewer.panels.widgets import (
    WARNING_COLOUR,
    Note,
    allow,
    button,
    column,
    row,
    toggle,
)
from napari_moozy.viewer.session.heatmap import Heatmap
from napari_moozy.viewer.session.review import Reviewing
from napari_moozy.viewer.session.search import Tile

_VERDICT_WORDS = {None: "", "agree": "✓ Agree", "artefact": "✗ Artefact"}
_NOTE_LOOK = "QPlainTextEdit { border: 1px solid #80808080; border-radius: 2px }"


class HotspotsTab(QWidget):
    """This shows the tour as a gallery, with the chosen hotspot's verdict and note below it."""

    needs_folder = Signal()  # A verdict was given on a case that is not saved.

    def __init__(self, heatmap: Heatmap, review: Reviewing, camera: Camera) -> None:
        super().__init__()
        self._case, self._heatmap, self._review = heatmap.case, heatmap, review
        self._asked_for: str | None = None
        self.about, self.where, self.kept = Note(), Note(), Note()
        self.gallery = Gallery(self._case, camera, 96)
        self.gallery.currentRowChanged.connect(self._moved_on)
        self.previous = button("Previous", partial(self.step, -1), "Or press P")
        self.next = button("Next", partial(self.step, 1), "Or press N")
        self.agree = toggle("Agree", partial(self._judge, "agree"), "It matters. Or press A")
        tip = "A fold, ink or blur. Or press X"
        self.artefact = toggle("Artefact", partial(self._judge, "artefact"), tip)
        self.note = QPlainTextEdit(
            placeholderText="Note", tabChangesFocus=True, styleSheet=_NOTE_LOOK
        )
        self.note.setFixedHeight(58)
        self.note.textChanged.connect(self._note_edited)
        buttons = row(self.previous, self.next, self.agree, self.artefact)
        parts = self.about, self.gallery, self.where, buttons, self.note, self.kept
        column(self, *parts, stretch=self.gallery)

    def step(self, places: int) -> None:
        """Go so many hotspots on, or back."""
        if count := self.gallery.count():
            current = self.gallery.currentRow()
            self.gallery.setCurrentRow((current + places) % count if current >= 0 else 0)

    def refresh(self) -> None:
        """Show the session as it is now."""
        tour, tiles = self._heatmap.tour, []
        marks = [self._mark(place) for place in tour.places]
        for place, mark in zip(tour.places, marks, strict=True):
            slide = tour.slides[place.slide_index]
            said = " ".join(filter(None, (_VERDICT_WORDS[mark.verdict], mark.note and "✎")))
            tiles.append(Tile(slide.source.path, slide.name, place.square, place.title, said))
        self.gallery.show_tiles(tiles)
        done = f"{sum(mark.verdict is not None for mark in marks)} of {len(marks)} reviewed."
        title = map_kind(self._heatmap.style.kind).title
        about = f"{title}: the highest regions, then low ones. {done}"
        self.about.say(self._case.no_maps or (about if marks else "This map has no hotspots."))
        if self._case.folder is None:
            self.kept.say("Save the case to keep your review." if marks else "", WARNING_COLOUR)
        else:
            self.kept.say("Verdicts and notes are saved as you make them.")
        self._show_current()

    def _moved_on(self) -> None:
        self._heatmap.restyle(instead=None)  # The hotspots are the chosen map's.
        self._show_current()
        if self._case.review.marks:
            self._offer_saving()

    def _mark(self, place: Place) -> Mark:
        return self._case.record.mark_at(place.slide, place.square)

    def _current(self) -> Mark | None:
        index, places = self.gallery.currentRow(), self._heatmap.tour.places
        return self._mark(places[index]) if 0 <= index < len(places) else None

    def _show_current(self) -> None:
        mark = self._current()
        empty = self._case.no_maps or (
            None if self.gallery.count() else "There are no hotspots yet."
        )
        unchosen = None if mark else "Choose a hotspot first."
        allow(self.previous, self.next, unless=empty)
        allow(self.agree, self.artefact, self.note, unless=empty or unchosen)
        self.agree.setChecked(bool(mark and mark.verdict == "agree"))
        self.artefact.setChecked(bool(mark and mark.verdict == "artefact"))
        text = mark.note if mark else ""
        if self.note.toPlainText() != text:
            with QSignalBlocker(self.note):
                self.note.setPlainText(text)
        tile = self.gallery.tiles[self.gallery.currentRow()] if mark else None
        start = "" if empty else "Click a picture, or press N."
        self.where.say(f"{tile.caption}, on {tile.slide_name}" if tile else start)

    def _judge(self, verdict: Verdict, is_given: bool) -> None:
        if mark := self._current():
            self._review.mark(replace(mark, verdict=verdict if is_given else None))
            self._offer_saving()

    def _offer_saving(self) -> None:
        result = self._case.result
        if self._case.folder is None and result and self._asked_for != result.key:
            self._asked_for = result.key
            self.needs_folder.emit()

    def _note_edited(self) -> None:
        if mark := self._current():
            self._review.mark(replace(mark, note=self.note.toPlainText()))
