"""Step through the hotspots, and give each a verdict and a note."""

from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_moozy.export.places import Place
from napari_moozy.heatmaps.legend import shortened
from napari_moozy.map_kinds import map_kind
from napari_moozy.store.reviews.review import Verdict
from napari_moozy.viewer.background.main_thread import follow
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.panels.gallery import Gallery
from napari_moozy.viewer.panels.widgets import Note, TextBox, allow, button, column, row, toggle
from napari_moozy.viewer.session.heatmap import HOTSPOTS, Heatmap
from napari_moozy.viewer.session.reading.record import Record
from napari_moozy.viewer.session.search import Tile

_VERDICT_WORDS = {None: "", "agree": "✓ Agree", "disagree": "× Disagree", "artefact": "! Artefact"}
_TIPS: dict[Verdict, str] = {
    "agree": "Or press A",
    "disagree": "Or press D",
    "artefact": "It is a fold, ink, blur or the like. Or press X",
}


class Hotspots(QWidget):
    """This shows the tour as a gallery, with the chosen place's question and verdict below it."""

    moved = Signal()  # to a place

    def __init__(self, heatmap: Heatmap, record: Record, camera: Camera) -> None:
        super().__init__()
        self._case, self._heatmap, self._record = heatmap.case, heatmap, record
        self._starts_when_ready = False
        self.about, self.question, self.unsigned = Note(), Note(), Note()
        self.gallery = Gallery(self._case, camera, 76)
        self.gallery.currentRowChanged.connect(self._moved_on)
        self.previous = button("←", partial(self.step, -1), "The place before (P)")
        self.next = button("→", partial(self.step, 1), "The next place (N)")
        self.verdicts = {
            verdict: toggle(verdict.capitalize(), partial(self._clicked, verdict), tip)
            for verdict, tip in _TIPS.items()
        }
        self.note = TextBox("Note on this place (T)", 2, self._note_typed, ends_at_enter=True)
        for arrow in (self.previous, self.next):
            arrow.setFixedWidth(26)
        self._controls = QWidget()
        buttons = row(self.previous, *self.verdicts.values(), self.next)
        column(
            self._controls,
            self.gallery,
            self.question,
            self.unsigned,
            buttons,
            self.note,
            stretch=self.gallery,
        )
        column(self, self.about, self._controls, stretch=self._controls).addStretch()
        follow(self, self._case.started, self._case_started)

    @property
    def place(self) -> Place | None:
        """This is the place that is chosen."""
        index, places = self.gallery.currentRow(), self._places
        is_shown = 0 <= index < len(places) == len(self.gallery.tiles)
        is_shown = is_shown and places[index].square == self.gallery.tiles[index].square
        return places[index] if is_shown else None

    @property
    def summary(self) -> str:
        """This is the chosen place's question and verdict, in one line."""
        place = self.place
        return f"{self.question.text()}  {self._said(place)}".strip() if place else ""

    def step(self, places: int) -> None:
        """Go so many places on, or back. If the hotspots are being found, go to the first then."""
        self.refresh()
        if count := self.gallery.count():
            current = self.gallery.currentRow()
            self.gallery.setCurrentRow((current + places) % count if current >= 0 else 0)
        else:
            self._starts_when_ready = self._is_finding

    def judge(self, verdict: Verdict) -> None:
        """Give the chosen place this verdict, or clear it if it has it."""
        place, status = self.place, self._record.review.status
        if obstacle := self._obstacle():
            status.say(obstacle)
        elif place:
            status.say("")
            is_given = self._record.mark_on(place).verdict == verdict
            self._record.judge(place, None if is_given else verdict)
        self.refresh()

    def refresh(self) -> None:
        """Show the session as it is now."""
        slides, places = self._heatmap.tour.slides, self._places
        tiles = []
        for place in places:
            slide = slides[place.slide_index]
            title = place.title + " ✎" * bool(self._record.mark_on(place).note)
            tiles.append(
                Tile(slide.source.path, slide.name, place.square, title, self._said(place))
            )
        self.gallery.show_tiles(tiles)
        done = sum(self._record.mark_on(place).verdict is not None for place in places)
        about = f"{map_kind(self._heatmap.style.kind).title}: {done} of {len(places)} judged."
        is_finding = self._is_finding
        none = "Finding the hotspots…" if is_finding else "This map has no hotspots."
        self.about.say(self._case.no_maps or (about if places else none))
        self._controls.setVisible(bool(places))
        if self._starts_when_ready and not is_finding:
            self._starts_when_ready = False
            self.gallery.setCurrentRow(0)
        self._show_current()

    @property
    def _places(self) -> list[Place]:
        return list(self._heatmap.tour.places) if self._case.with_maps else []

    @property
    def _is_finding(self) -> bool:
        return self._heatmap.jobs.is_running(HOTSPOTS)

    def _obstacle(self) -> str | None:
        unchosen = None if self.place else "Choose a hotspot first: press N."
        return self._case.no_maps or self._case.no_recording or unchosen

    def _said(self, place: Place) -> str:
        words = _VERDICT_WORDS[self._record.mark_on(place).verdict]
        if words and not self._record.is_stored(place):  # It must not pass for one that is kept.
            return f"{words[0]} not saved"
        unsigned = self._record.unsigned_on(place)
        return words or (f"({unsigned.verdict or 'note'})" if unsigned else "")

    def _case_started(self) -> None:
        self._starts_when_ready = False
        self.gallery.show_tiles([])

    def _moved_on(self, index: int) -> None:
        self._heatmap.restyle(instead=None)  # The hotspots are the chosen map's.
        self._show_current()
        if index >= 0:
            self.moved.emit()

    def _show_current(self) -> None:
        place = self.place
        mark = self._record.mark_on(place) if place else None
        allow(*self.verdicts.values(), self.note, unless=self._obstacle())
        for verdict, control in self.verdicts.items():
            control.setChecked(bool(mark and mark.verdict == verdict))
        self.note.show_text(mark.note if mark else "")
        unsigned = self._record.unsigned_on(place) if place else None
        said = (_VERDICT_WORDS[unsigned.verdict], unsigned.note) if unsigned else ()
        self.unsigned.say(f"With no name: {' '.join(filter(None, said))}" if said else "")
        if place:
            slide = self.gallery.tiles[self.gallery.currentRow()].slide_name
            self.question.say(
                f"{place.title}, on {shortened(slide, 16)}.\n{self._record.question_about(place)}"
            )
        else:
            self.question.say("Click a picture, or press N.")

    def _clicked(self, verdict: Verdict, _: bool) -> None:
        self.judge(verdict)

    def _note_typed(self, text: str) -> None:
        if place := self.place:
            self._record.write_note(place, text)
