"""Find similar: a chosen patch, and its like on every slide."""

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_moozy.map_kinds import SIMILARITY
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.gallery import Gallery
from napari_moozy.viewer.panels.widgets import Note, allow, button, row, tool_toggle

_FOUND = (
    "The most alike, with each slide's best, and without the chosen patch's neighbours. The "
    "number is the cosine of their features: 1 is the same."
)


class SimilarTab(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state = state = controller.state
        self.pick = tool_toggle("Pick a patch", state, "similar", "Then click on a slide")
        self.clear = button("Back to the heatmap", self._clear)
        self.about = Note()
        self.gallery = Gallery(controller, 96)

        layout = QVBoxLayout(self, spacing=5)
        layout.addLayout(row(self.pick, self.clear))
        layout.addWidget(self.about)
        layout.addWidget(self.gallery, 1)

    def refresh(self) -> None:
        state = self._state
        self.pick.setChecked(state.tool == "similar")
        allow(self.pick, state.no_maps)
        is_on = state.display.instead == SIMILARITY or state.tool == "similar"
        allow(self.clear, None if is_on else "The similarity map is not being shown.")
        start = (
            "Click a patch of tissue on a slide."
            if is_on
            else "Press Pick a patch, then click one."
        )
        self.about.say(state.no_maps or (_FOUND if state.alike else start))
        self.gallery.show_tiles(state.alike)

    def _clear(self) -> None:
        self._state.choose(tool=None)
        self._state.show(instead=None)
