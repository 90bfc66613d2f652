"""Small pictures of places on the slides. A click goes there."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem

from napari_moozy.records import Pixels, Progress, Square
from napari_moozy.slides.slide import Slide
from napari_moozy.viewer.background.threads import Tasks
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.widgets import as_tip, pixmap
from napari_moozy.viewer.session.state import Tile

_LOOK = "QListWidget { font-size: 11px } QListWidget::item:selected { border: 2px solid #00c853 }"


class Gallery(QListWidget):
    def __init__(self, controller: Controller, side: int) -> None:
        super().__init__(viewMode=QListView.ViewMode.IconMode, styleSheet=_LOOK)
        self._controller, self._side = controller, side
        self.loading = Tasks(self)
        self.tiles: list[Tile] = []
        self._pictured: list[tuple[Path, Square, bool]] = []
        self.setIconSize(QSize(side, side))
        self.setGridSize(QSize(side + 8, side + 38))
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setMinimumHeight(side + 46)
        self.currentRowChanged.connect(self._go)
        self.itemClicked.connect(lambda _: self._go(self.currentRow()))

    def show_tiles(self, tiles: Sequence[Tile]) -> None:
        entries = (self._controller.state.entry(tile.path) for tile in tiles)
        slides = [entry.slide if entry else None for entry in entries]
        wanted = [
            (it.path, it.square, own is not None) for it, own in zip(tiles, slides, strict=True)
        ]
        self.tiles = list(tiles)
        if wanted != self._pictured:
            self._pictured = wanted
            self._fill(slides)
        for index, tile in enumerate(tiles):
            self.item(index).setText(f"{tile.caption}\n{tile.detail}")
            absence = "" if slides[index] else "\nThere is no picture without the slide itself."
            self.item(index).setToolTip(as_tip(f"{tile.caption} on {tile.slide_name}{absence}"))

    def _fill(self, slides: list[Slide | None]) -> None:
        grey, squares = QPixmap(self._side, self._side), [tile.square for tile in self.tiles]
        grey.fill(QColor("#909090"))
        with QSignalBlocker(self):
            self.clear()
            for _ in slides:
                QListWidgetItem(QIcon(grey), "", self).setSizeHint(self.gridSize() - QSize(2, 2))

        def read(progress: Progress) -> list[Pixels | None]:
            pictures = []
            for slide, square in zip(slides, squares, strict=True):
                progress("", 0, 0)
                pictures.append(slide.square_picture(square, 2 * self._side) if slide else None)
            return pictures

        self.loading.start(None, read, self._show_pictures)

    def _show_pictures(self, pictures: list[Pixels | None]) -> None:
        for index, pixels in enumerate(pictures):
            if pixels is not None:
                icon = QIcon(picture := pixmap(pixels))
                icon.addPixmap(picture, QIcon.Mode.Selected)  # or Qt would tint the stain
                self.item(index).setIcon(icon)

    def _go(self, index: int) -> None:
        if index >= 0:
            self._controller.camera.go_to(self.tiles[index].path, self.tiles[index].square)

    def focusInEvent(self, event: object) -> None:
        """Qt would choose the first picture, and so move the view."""
