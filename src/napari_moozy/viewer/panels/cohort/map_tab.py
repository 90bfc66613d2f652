"""The Map tab: the cohort's map, and the cases that are most like the open one."""

from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QPixmap
from qtpy.QtWidgets import QFileDialog, QListWidget, QListWidgetItem, QWidget

from napari_moozy.cohort.map import METHODS
from napari_moozy.export.scatter import draw_groups, draw_numbers
from napari_moozy.store.cohort import Cohort
from napari_moozy.store.manifest import picture_file, thumbnail_name
from napari_moozy.viewer.panels.embedding_plot import EmbeddingPlot
from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.widgets import (
    Note,
    allow,
    ask_new_file,
    button,
    column,
    heading,
    row,
)
from napari_moozy.viewer.session.beside import Beside
from napari_moozy.viewer.session.cohort import MAP, OpenCohort
from napari_moozy.viewer.session.files import CaseFiles

_ICON_SIZE = QSize(44, 44)
_CASE = Qt.ItemDataRole.UserRole
_FOUND = (
    "By distance, not by the plot, and without this patient. They go into the report. Click one to "
    "see it beside this case, or double-click to open it."
)


class MapTab(QWidget):
    """This tab plots the cohort, where a click opens a case, and lists similar cases."""

    def __init__(self, cohort: OpenCohort, files: CaseFiles, beside: Beside) -> None:
        super().__init__()
        self._cohort, self._files, self._beside = cohort, files, beside
        self._drawn: tuple[object, ...] = ()
        self._listed: object = None
        self._star: Any = None
        self.form = Form(
            lambda **_: cohort.show_map(**self.form.values()),
            in_a_row=True,
            of_slides=ComboBox(choices=[("Cases", False), ("Slides", True)]),
            method=ComboBox(choices=METHODS),
            column=ComboBox(tooltip="The column that colours the points"),
        )
        self.form["method"].native.activated.connect(self._try_again)
        self.plot = EmbeddingPlot(lasso=False)
        self.plot.clicked.connect(self._open_point)
        self.plot.hovered.connect(self._hover)
        self.about, self.similar_note = Note(), Note()
        # Or else hovering would shake the plot.
        self.about.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        self.similar = QListWidget(iconSize=_ICON_SIZE, minimumHeight=150)
        self.similar.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.similar.itemClicked.connect(lambda item: self._show_beside(item.data(_CASE)))
        self.similar.itemDoubleClicked.connect(lambda item: self._open(item.data(_CASE)))
        self.save = button("Save map…", self._ask_figures, "As PDF and SVG, with its points")
        tip = "Each case's labels, embedding and predictions, as CSV or AnnData"
        self.export = button("Export cases…", self._ask_export, tip)
        saving = row(self.save, self.export)
        similar = saving, heading("Similar cases"), self.similar_note, self.similar
        layout = column(self, self.form.widget, self.plot, self.about, *similar)
        layout.setContentsMargins(4, 6, 4, 4)
        layout.setStretchFactor(self.plot, 3)
        layout.setStretchFactor(self.similar, 2)

    def refresh(self) -> None:
        """Show the session as it is now."""
        cohort = self._cohort
        self.form.offer("column", [(name, name) for name in cohort.columns])
        self.form.show_values(of_slides=cohort.of_slides, method=cohort.method)
        if cohort.column in cohort.columns:
            self.form.show_values(column=cohort.column)
        self.form.allow("of_slides", "method", unless=None if cohort.index else cohort.no_labels)
        self.form.allow("column", unless=cohort.no_labels)
        allow(self.save, self.export, unless=cohort.busy if cohort.index else cohort.no_labels)
        self._redraw()
        self._hover(-1)
        self._list_similar()

    def _ask_figures(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder for the map"):
            self._cohort.write_map(Path(folder))

    def _ask_export(self) -> None:
        if path := ask_new_file(self, "Export the cases", "cases", ".csv", ".h5ad"):
            self._cohort.export(path)

    def _try_again(self) -> None:
        """Choosing the same method again is no edit, but should repeat a layout that failed."""
        if not self._cohort.jobs.is_running(MAP):
            self._cohort.show_map(**self.form.values())

    def _redraw(self) -> None:
        laid_out, colouring = self._cohort.map, self._cohort.colouring
        if self._drawn != (laid_out, colouring):
            self._drawn, self._star = (laid_out, colouring), None
            self.plot.clear_points()
            if laid_out and colouring:
                figure, xy = self.plot.figure, laid_out.xy
                if colouring.names is None:
                    points = draw_numbers(figure, xy, colouring.values)
                else:
                    points = draw_groups(figure, xy, colouring.values, colouring.names)
                self.plot.take(points, xy)
                (self._star,) = points.axes.plot([], [], "*", ms=15, mfc="gold", mec="black")
        star_xy = np.reshape(self._cohort.place.xy, (-1, 2))
        if self._star is not None and not np.array_equal(self._star.get_xydata(), star_xy):
            self._star.set_data(*star_xy.T)
            self.plot.draw_idle()

    def _hover(self, point: int) -> None:
        index, laid_out, colouring = self._cohort.index, self._cohort.map, self._cohort.colouring
        if point < 0 or not (index and laid_out and colouring):
            self.plot.show_preview(None)
            self.about.say(self._about())
            return
        cohort, case = index.cohort, int(laid_out.case_of_point[point])
        slide = point if laid_out.of_slides else None
        name = cohort.case_ids[case] + ("" if slide is None else f", {cohort.slide_names[slide]}")
        self.about.say(f"{name}: {colouring.texts[point]}" if self._cohort.column else name)
        self.plot.show_preview(_thumbnail(cohort, case, slide))

    def _about(self) -> str:
        if self._cohort.index is None:
            return "Open a cohort, make one from a table, or try the sample."
        if self._cohort.jobs.is_running(MAP):
            return f"Computing the {self._cohort.method}…"
        star = " The star is the open case." if self._cohort.place.xy else ""
        return f"Click a point to open its case.{star}"

    def _list_similar(self) -> None:
        index, neighbours = self._cohort.index, self._cohort.place.neighbours
        self.similar_note.say(
            f"{_FOUND} {neighbours.caveat}".strip() if neighbours else self._cohort.place.absence
        )
        if neighbours == self._listed or index is None:
            return
        self._listed = neighbours
        self.similar.clear()
        for neighbour in neighbours.found if neighbours else ():
            text = f"{neighbour.case_id}\n{neighbour.distance:.3g}   {neighbour.label}"
            icon = QIcon(_thumbnail(index.cohort, neighbour.case, None) or QPixmap())
            QListWidgetItem(icon, text, self.similar).setData(_CASE, neighbour.case)

    def _open_point(self, point: int) -> None:
        if self._cohort.map is not None:
            self._open(int(self._cohort.map.case_of_point[point]))

    def _show_beside(self, case: int) -> None:
        assert self._cohort.index is not None
        self._beside.show(self._cohort.index.cohort.case_folder(case))

    def _open(self, case: int) -> None:
        assert self._cohort.index is not None
        cohort = self._cohort.index.cohort
        self._files.open_case(cohort.case_folder(case), cohort.manifest.options.model)


def _thumbnail(cohort: Cohort, case: int, slide: int | None) -> QPixmap | None:
    """Load the picture of one slide, or of the case's first. Feature files have none."""
    name = cohort.slide_names[np.searchsorted(cohort.slide_case, case) if slide is None else slide]
    picture = QPixmap(str(cohort.case_folder(case) / picture_file(thumbnail_name(name))))
    return None if picture.isNull() else picture
