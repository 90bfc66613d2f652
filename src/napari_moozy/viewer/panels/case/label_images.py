"""Show the labels and macro images of the open case's slides, and forget them on closing."""

from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QHBoxLayout, QLabel, QVBoxLayout, QWidget

from napari_moozy.errors import MoozyError
from napari_moozy.records import Pixels, Progress
from napari_moozy.slide_files import is_feature_file
from napari_moozy.slides.label_images import LabelImage, read_label_images
from napari_moozy.viewer.background.main_thread import follow, jobs_of
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, button, pixmap, row, scrolling
from napari_moozy.viewer.session.case import OpenCase

_BOXES = {"label": (240, 240), "macro": (460, 240)}  # width and height
_NEVER_KEPT = "These can name the patient. They are never saved or exported."


def no_labels(case: OpenCase) -> str | None:
    """Say why the labels cannot be shown now, if that is so."""
    if case.blinds.labels:
        return "The study hides the slides' labels from its readers."
    return None if case.entries else "Open a case first."


def show_labels(parent: QWidget, case: OpenCase) -> "LabelDialog":
    """Open the case's labels beside the window, in place of any that are open."""
    for earlier in parent.findChildren(LabelDialog):
        earlier.close()
    dialog = LabelDialog(parent, case)
    dialog.show()
    return dialog


class LabelDialog(QDialog):
    """This lists each slide's images. It closes as soon as they are no longer the open case's."""

    def __init__(self, parent: QWidget, case: OpenCase) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Labels")
        self._case, self._paths = case, [entry.path for entry in case.entries]
        self.jobs = jobs_of(self)
        refusal = no_labels(case)
        self.heading, self.message = Note(), Note(refusal or _NEVER_KEPT)
        self.slides: list[SlideLabels] = []
        page = QWidget()
        listed = QVBoxLayout(page)
        for path, name in () if refusal else zip(self._paths, case.names, strict=True):
            self.slides.append(SlideLabels(name, path))
            listed.addWidget(self.slides[-1])
        listed.addStretch()
        layout = QVBoxLayout(self)
        layout.addWidget(self.heading)
        layout.addWidget(scrolling(page), 1)
        layout.addLayout(row(self.message, button("Close", self.close), stretch=self.message))
        self.resize(780, min(640, 110 + 320 * len(self.slides)))
        self._show_name()

        follow(self, case.started, self.close)
        for event in (case.events.blinds, case.events.entries):
            follow(self, event, self._close_if_outdated)
        follow(self, case.events.case_id, self._show_name)
        if not refusal:
            self.jobs.start("labels", self._read)

    def _show_name(self) -> None:
        self.heading.say(self._case.name)
        self.heading.setStyleSheet("font-weight: bold; font-size: 16px")

    def _close_if_outdated(self) -> None:
        paths = [entry.path for entry in self._case.entries]
        if self._case.blinds.labels or paths != self._paths:
            self.close()

    def _read(self, progress: Progress) -> None:
        for slide, path in zip(self.slides, self._paths, strict=True):
            progress("Reading the labels", 0, 0)
            try:
                images = [] if is_feature_file(path) else read_label_images(path)
            except MoozyError as error:
                self.jobs.on_main_thread(partial(slide.status.say, str(error), WARNING_COLOUR))
            else:
                self.jobs.on_main_thread(partial(slide.show_images, images))


class SlideLabels(QWidget):
    """This shows one slide's images under its name and its folder's."""

    def __init__(self, name: str, path: Path) -> None:
        super().__init__()
        self.title, self.status = Note(f"{name}, in {path.parent.name}"), Note("Reading…")
        self.title.setStyleSheet("font-weight: bold")
        self.pictures: list[TurnablePicture] = []
        self._row = QHBoxLayout()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 6)
        layout.addWidget(self.title)
        layout.addWidget(self.status)
        layout.addLayout(self._row)

    def show_images(self, images: list[LabelImage]) -> None:
        """Show what was read, and say what the file lacks."""
        absent = [kind for kind in _BOXES if kind not in (image.kind for image in images)]
        self.status.say(f"This file has no {' or '.join(absent)} image." if absent else "")
        self.pictures = [TurnablePicture(image) for image in images]
        for picture in self.pictures:
            self._row.addWidget(picture)
        self._row.addStretch()


class TurnablePicture(QWidget):
    """This is one image, with a button that turns it by a quarter."""

    def __init__(self, image: LabelImage) -> None:
        super().__init__()
        self.pixels: Pixels = image.pixels
        self.picture = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        self.picture.setAccessibleName(f"The {image.kind} image")
        self.picture.setFixedSize(*_BOXES[image.kind])
        self.turn = button(f"Turn the {image.kind}", self._turn)
        self.turn.setAutoDefault(False)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.picture)
        layout.addWidget(self.turn, alignment=Qt.AlignmentFlag.AlignCenter)
        self._draw()

    def _turn(self) -> None:
        self.pixels = np.rot90(self.pixels, -1)
        self._draw()

    def _draw(self) -> None:
        fit = Qt.AspectRatioMode.KeepAspectRatio
        smooth = Qt.TransformationMode.SmoothTransformation
        density = self.devicePixelRatioF()
        fitted = pixmap(self.pixels).scaled(self.picture.size() * density, fit, smooth)
        fitted.setDevicePixelRatio(density)
        self.picture.setPixmap(fitted)
