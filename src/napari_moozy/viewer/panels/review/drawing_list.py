"""The tools that draw, undo and redo, and the list of the reader's drawings."""

from functools import partial

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QLineEdit, QListWidget, QWidget

from napari_moozy.store.reviews.review import DrawingKind
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.canvas.drawings import DrawingLayers
from napari_moozy.viewer.panels.widgets import Note, allow, button, column, row, toggle
from napari_moozy.viewer.session.reading.drawings import Drawings
from napari_moozy.viewer.session.review import Reviewing

TOOLS: dict[DrawingKind, tuple[str, str]] = {  # with the key, and how to use it
    "ruler": ("M", "Drag from one end to the other."),
    "area": ("O", "Hold the mouse button and circle it."),
    "arrow": ("W", "Drag toward what it points at."),
    "note": ("K", "Click where it belongs."),
}
_MOST_ROWS = 3


class DrawingList(QWidget):
    """This hands out the tools. The chosen drawing can be named and deleted here."""

    def __init__(
        self, drawings: Drawings, review: Reviewing, layers: DrawingLayers, camera: Camera
    ) -> None:
        super().__init__()
        self._drawings, self._review, self._camera = drawings, review, camera
        self._layers = layers
        self.tools = {
            kind: toggle(kind.capitalize(), partial(review.take_tool, kind), f"{how} ({key})")
            for kind, (key, how) in TOOLS.items()
        }
        self.undo = button("↶", review.history.undo, "Undo (Ctrl+Z)")
        self.redo = button("↷", review.history.redo, "Redo (Ctrl+Y)")
        for control in (self.undo, self.redo):
            control.setFixedWidth(26)
        self.hint, self.list = Note(), QListWidget()
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.currentRowChanged.connect(self._go)
        self.name = QLineEdit(placeholderText="Its name, or the note")
        self.name.textEdited.connect(lambda text: drawings.name(text))
        self.name.returnPressed.connect(self.name.clearFocus)
        self.delete = button("Delete", drawings.delete, "Or press Delete")
        tools = row(*self.tools.values(), self.undo, self.redo)
        column(self, tools, self.hint, self.list, row(self.name, self.delete, stretch=self.name))

    def refresh(self) -> None:
        """Show the session as it is now."""
        case, history, chosen = self._drawings.case, self._review.history, self._drawings.chosen
        for kind, control in self.tools.items():
            control.setChecked(self._review.tool == kind)
        allow(*self.tools.values(), unless=case.no_recording)
        allow(self.undo, unless=None if history.done else "Nothing to undo.")
        allow(self.redo, unless=None if history.undone else "Nothing to redo.")
        in_use = [how for kind, (_, how) in TOOLS.items() if self._review.tool == kind]
        self.hint.say("".join(f"{how} Esc stops." for how in in_use))
        self._fill_list()
        for control in (self.name, self.delete):
            control.setVisible(chosen is not None)
        if chosen and self.name.text() != chosen.name:
            self.name.setText(chosen.name)

    def _fill_list(self) -> None:
        case, listed = self._drawings.case, self._drawings.listed
        names = dict(zip((entry.path for entry in case.entries), case.names, strict=True))
        lines = []
        for drawing, entry in listed:
            words = drawing.kind.capitalize(), drawing.measurement(entry.mpp), drawing.name
            lines.append(f"{' '.join(filter(None, words))}, on {names[entry.path]}")
        ids = [drawing.id for drawing, _ in listed]
        with QSignalBlocker(self.list):
            if lines != [self.list.item(at).text() for at in range(self.list.count())]:
                self.list.clear()
                self.list.addItems(lines)
            chosen = self._drawings.chosen_id
            self.list.setCurrentRow(ids.index(chosen) if chosen in ids else -1)
        self.list.setVisible(bool(lines))
        self.list.setFixedHeight(8 + min(_MOST_ROWS, len(lines)) * self.list.sizeHintForRow(0))

    def _go(self, index: int) -> None:
        if 0 <= index < len(listed := self._drawings.listed):
            self._drawings.chosen_id = listed[index][0].id
        for placed in self._layers.placed:
            if placed.drawing.id == self._drawings.chosen_id:
                self._camera.centre_on(placed.world_yx.mean(axis=0))
