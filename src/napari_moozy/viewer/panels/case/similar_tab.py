"""The Similar tab: a chosen patch, and its like on every slide."""

from functools import partial

from qtpy.QtWidgets import QWidget

from napari_moozy.map_kinds import SIMILARITY
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.panels.gallery import Gallery
from napari_moozy.viewer.panels.widgets import Note, allow, button, column, row, toggle
from napari_moozy.viewer.session.review import Reviewing
from napari_moozy.viewer.session.search import Search

_FOUND = (
    "The most alike, with each slide's best, and without the chosen patch's neighbours. The "
    "nearer the number is to 1, the more alike they look to the model."
)
_CLICK, _PRESS = "Click a patch of tissue on a slide.", "Press Pick a patch, then click one."


class SimilarTab(QWidget):
    """This hands out the tool that picks a patch, and shows what the search found."""

    def __init__(self, search: Search, review: Reviewing, camera: Camera) -> None:
        super().__init__()
        self._search, self._review = search, review
        take_tool = partial(review.take_tool, "similar")
        self.pick = toggle("Pick a patch", take_tool, "Then click on a slide")
        self.clear = button("Back to the heatmap", self._clear)
        self.about, self.gallery = Note(), Gallery(search.case, camera, 76)
        column(self, row(self.pick, self.clear), self.about, self.gallery, stretch=self.gallery)

    def refresh(self) -> None:
        """Show the session as it is now."""
        search, is_picking = self._search, self._review.tool == "similar"
        is_on = is_picking or search.heatmap.style.instead == SIMILARITY
        self.pick.setChecked(is_picking)
        allow(self.pick, unless=search.case.no_exploring)
        allow(self.clear, unless=None if is_on else "The similarity map is not being shown.")
        start = _CLICK if is_on else _PRESS
        self.about.say(search.case.no_exploring or (_FOUND if search.alike else start))
        self.gallery.show_tiles(search.alike if search.case.explorable else ())

    def _clear(self) -> None:
        self._review.tool = None
        self._search.heatmap.restyle(instead=None)
