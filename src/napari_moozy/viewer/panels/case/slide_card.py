"""One attached slide in the case panel."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QFrame, QHBoxLayout, QLabel, QLineEdit, QVBoxLayout
from superqt import QElidingLabel

from napari_moozy.slide_files import slide_path
from napari_moozy.viewer.panels.widgets import (
    ERROR_COLOUR,
    WARNING_COLOUR,
    Note,
    as_tip,
    button,
    narrow,
    pixmap,
    row,
)
from napari_moozy.viewer.session.entries import Entry
from napari_moozy.viewer.session.slides import Slides

_THUMBNAIL_SIDE = 56
_UNPAIR_TIP = "Stop using its file of patches."


class SlideCard(QFrame):
    """A card shows a file's picture, pixel size and checks, with buttons to move and remove it."""

    def __init__(self, slides: Slides, path: Path) -> None:
        super().__init__()
        self._slides, self._path = slides, path
        self.setObjectName("card")
        self.setStyleSheet("#card { border: 1px solid #66808080; border-radius: 4px }")
        self.setToolTip(as_tip(str(path)))

        self.picture = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        self.picture.setFixedSize(_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
        self.title = narrow(QElidingLabel())
        self.title.setTextFormat(Qt.TextFormat.PlainText)
        self.title.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.title.setStyleSheet("font-weight: bold")
        self.up = button("↑", lambda: slides.move(path, -1), "Move earlier")
        self.down = button("↓", lambda: slides.move(path, 1), "Move later")
        self.remove = button("×", lambda: slides.remove(path), "Remove from the case")
        for control in (self.up, self.down, self.remove):
            control.setFixedSize(22, 22)
        self.mpp = QLineEdit(placeholderText="?", toolTip="Microns per pixel; type to change it")
        self.mpp.setFixedWidth(58)
        self.mpp.editingFinished.connect(self._mpp_edited)
        self.mpp_source, self.facts, self.warnings, self.problem = Note(), Note(), Note(), Note()
        self.find = button("Find the file…", self._ask_where)
        self.unpair = button("Cut its patches here", lambda: slides.unpair(path), _UNPAIR_TIP)

        text = QVBoxLayout(spacing=2)
        text.addLayout(row(self.title, self.up, self.down, self.remove, stretch=self.title))
        text.addLayout(row(self.mpp, self.mpp_source, stretch=self.mpp_source))
        top = QHBoxLayout(spacing=5)
        top.addWidget(self.picture, alignment=Qt.AlignmentFlag.AlignTop)
        top.addLayout(text, 1)
        layout = QVBoxLayout(self, spacing=2)
        layout.setContentsMargins(5, 5, 5, 5)
        layout.addLayout(top)
        for widget in (self.facts, self.warnings, self.problem, self.find, self.unpair):
            layout.addWidget(widget)

    def show_entry(self, entry: Entry, name: str, kept: int, share: float | None) -> None:
        """Show a file, how many of its patches the regions leave, and its share of the case."""
        self.title.setText(name)
        if entry.thumbnail is not None:
            fit = Qt.AspectRatioMode.KeepAspectRatio
            smooth = Qt.TransformationMode.SmoothTransformation
            self.picture.setPixmap(pixmap(entry.thumbnail).scaled(self.picture.size(), fit, smooth))
        self.picture.setVisible(entry.thumbnail is not None)
        self.mpp.setVisible(entry.slide is not None)
        if not self.mpp.isModified() and not entry.opening:
            self.mpp.setText("" if entry.mpp is None else f"{entry.mpp:.4g}")
        self.mpp_source.say(entry.slide.pixel_size.unit_and_source if entry.slide else "")
        waiting = "Checking…" if entry.slide else "Opening…"
        result = self._slides.case.analysed(entry.path)
        analysed = len(result.features.grid) if result else None
        share = None if self._slides.case.blinds.heatmap else share
        self.facts.say(waiting if entry.opening else _facts(entry, kept, analysed, share))
        self.warnings.say(" ".join(entry.warnings), WARNING_COLOUR)
        self.problem.say("" if entry.opening else entry.problem or "", ERROR_COLOUR)
        self.find.setVisible(entry.missing)
        self.unpair.setVisible(entry.patches is not None and not entry.missing)

    def _mpp_edited(self) -> None:
        if not self.mpp.isModified():
            return
        self.mpp.setModified(False)
        try:
            mpp = float(self.mpp.text().replace(",", "."))
        except ValueError:
            self.problem.say("Enter the pixel size as a number, such as 0.5.", ERROR_COLOUR)
        else:
            self.mpp.clearFocus()  # The next digit typed is meant for the magnification.
            self._slides.set_mpp(self._path, mpp)

    def _ask_where(self) -> None:
        found, _ = QFileDialog.getOpenFileName(self, f"Where is {self._path.name}?")
        if found:
            self._slides.relink(self._path, slide_path(Path(found)))


def _facts(entry: Entry, kept: int, analysed: int | None, share: float | None) -> str:
    parts = []
    if entry.tissue_mm2 is not None:
        parts.append(f"{entry.tissue_mm2:,.{2 if entry.tissue_mm2 < 1 else 1}f} mm² of tissue")
    elif entry.grid is not None and entry.slide is None and not entry.missing:
        parts.append("Features only")
    if entry.grid is not None:
        parts.append(f"{len(entry.grid):,} patch{'es' if len(entry.grid) > 1 else ''}")
    if entry.grid is not None and kept != len(entry.grid):
        parts.append(f"{kept:,} after regions")
    if analysed is not None and analysed != kept:
        parts.append(f"{analysed:,} analysed")
    passed = ", ".join(entry.passed)
    lines = [", ".join(parts), passed[:1].upper() + passed[1:]]
    if entry.patches is not None:
        lines.insert(1, f"Patches from {entry.patches.name}")
    if share is not None:
        lines.append(f"{share:.0%} of the case's relevance")
    return "\n".join(filter(None, lines))
