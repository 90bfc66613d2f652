"""Small pictures of places on the slides. A click goes there."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem

from napari_moozy.records import Pixels, Progress, Square
from napari_moozy.slides.slide import Slide
from napari_moozy.viewer.background.main_thread import jobs_of
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.panels.widgets import as_tip, pixmap
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.search import Tile

_LOOK = "QListWidget { font-size: 10px } QListWidget::item:selected { border: 2px solid #ffab00 }"


class Gallery(QListWidget):
    """This pictures tiles, reading them in the background."""

    def __init__(self, case: OpenCase, camera: Camera, side: int) -> None:
        super().__init__(viewMode=QListView.ViewMode.IconMode, styleSheet=_LOOK)
        self._case, self._camera, self._side = case, camera, side
        self.loading = jobs_of(self)
        self.tiles: list[Tile] = []
        self._pictured: list[tuple[Path, Square, bool]] = []
        self.setIconSize(QSize(side, side))
        self.setGridSize(QSize(side + 4, side + 36))
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setMinimumHeight(side + 42)
        self.currentRowChanged.connect(self._go)
        self.itemClicked.connect(lambda _: self._go(self.currentRow()))

    def sizeHint(self) -> QSize:
        """Ask for one row, and take what is spare: a taller wish would make the tab scroll."""
        return QSize(self._side, self.minimumHeight())

    def show_tiles(self, tiles: Sequence[Tile]) -> None:
        """Show these tiles. Pictures are read again only if the places have changed."""
        opened = {entry.path: entry.slide for entry in self._case.entries}
        slides = [opened.get(tile.path) for tile in tiles]
        wanted = [(tile.path, tile.square, opened.get(tile.path) is not None) for tile in tiles]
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
                picture = pixmap(pixels)
                icon = QIcon(picture)
                icon.addPixmap(picture, QIcon.Mode.Selected)  # or Qt would tint the stain
                self.item(index).setIcon(icon)

    def _go(self, index: int) -> None:
        if index >= 0:
            self._camera.go_to(self.tiles[index].path, self.tiles[index].square)

    def focusInEvent(self, event: object) -> None:
        """Do nothing, where Qt would choose the first picture and so move the view."""
