"""The cohort's map, and the cases that are most like the open one."""

from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtGui import QIcon, QPixmap
from qtpy.QtWidgets import QComboBox, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from napari_moozy.export.scatter import draw_groups, draw_numbers
from napari_moozy.store.cohort import Cohort
from napari_moozy.store.manifest import picture_file, thumbnail_name
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.embedding_plot import EmbeddingPlot
from napari_moozy.viewer.panels.widgets import Note, allow, heading, narrow, row
from napari_moozy.viewer.session.cohort import MAP, METHODS

NO_COHORT = "Open a cohort first."
_ICON_SIDE = 44


class CohortMapTab(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._session = controller, controller.cohort
        session = controller.cohort
        self._drawn: tuple[object, ...] = ()
        self._listed: object = None
        self._star: Any = None
        self.level, self.method, self.column = (narrow(QComboBox()) for _ in range(3))
        self.level.addItems(["Cases", "Slides"])
        self.level.activated.connect(lambda at: session.choose(of_slides=bool(at)))
        self.method.addItems(list(METHODS))
        self.method.activated.connect(lambda at: session.choose(method=METHODS[at]))
        self.column.setToolTip("The column that colours the points")
        self.column.activated.connect(lambda at: session.choose(column=self.column.itemText(at)))
        self.plot = EmbeddingPlot(lasso=False)
        self.plot.clicked.connect(self._open_point)
        self.plot.hovered.connect(self._hover)
        self.about, self.similar_note = Note(), Note()
        self.about.setMinimumHeight(
            2 * self.fontMetrics().lineSpacing()
        )  # or hovering would shake the plot
        self.similar = QListWidget(iconSize=QSize(_ICON_SIDE, _ICON_SIDE), minimumHeight=150)
        self.similar.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.similar.itemClicked.connect(lambda it: self._open(it.data(Qt.ItemDataRole.UserRole)))

        layout = QVBoxLayout(self, spacing=4)
        layout.setContentsMargins(4, 6, 4, 4)
        layout.addLayout(row(self.level, self.method, self.column))
        layout.addWidget(self.plot, 3)
        for widget in (self.about, heading("Similar cases"), self.similar_note):
            layout.addWidget(widget)
        layout.addWidget(self.similar, 2)

    def refresh(self) -> None:
        session = self._session
        columns = session.index.cohort.columns if session.index else []
        if columns != [self.column.itemText(at) for at in range(self.column.count())]:
            self.column.clear()
            self.column.addItems(columns)
        self.column.setCurrentText(session.column or "")
        self.level.setCurrentIndex(int(session.of_slides))
        self.method.setCurrentText(session.method)
        for each in (self.level, self.method):
            allow(each, None if session.index else NO_COHORT)
        allow(
            self.column,
            None
            if columns
            else "The cohort's table has no other columns."
            if session.index
            else NO_COHORT,
        )
        self._redraw()
        self._hover(-1)
        self._list_similar()

    def _redraw(self) -> None:
        session, laid_out, colouring = self._session, self._session.map, self._session.colouring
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
        own = np.reshape(session.own_xy, (-1, 2))
        if self._star is not None and not np.array_equal(self._star.get_xydata(), own):
            self._star.set_data(*own.T)
            self.plot.draw_idle()

    def _hover(self, point: int) -> None:
        session, laid_out = self._session, self._session.map
        if point < 0 or not (session.index and laid_out and session.colouring):
            self.plot.show_preview(None)
            self.about.say(self._about())
            return
        cohort, case = session.index.cohort, int(laid_out.case_of_point[point])
        slide = point if laid_out.of_slides else None
        name = cohort.case_ids[case] + ("" if slide is None else f", {cohort.slide_names[slide]}")
        self.about.say(f"{name}: {session.colouring.texts[point]}" if session.column else name)
        self.plot.show_preview(_thumbnail(cohort, case, slide))

    def _about(self) -> str:
        session = self._session
        if session.index is None:
            return "Open a cohort, make one from a table, or try the sample."
        if session.tasks.is_running(MAP):
            return f"Computing the {session.method}…"
        star = " The star is the open case." if session.own_xy else ""
        return f"Click a point to open its case.{star}"

    def _list_similar(self) -> None:
        session, neighbours = self._session, self._session.neighbours
        found = "By distance, not by the plot, and without this patient. They go into the report."
        self.similar_note.say(found if neighbours else session.no_neighbours)
        if neighbours == self._listed or session.index is None:
            return
        self._listed = neighbours
        with QSignalBlocker(self.similar):
            self.similar.clear()
        for each in neighbours.found if neighbours else ():
            text = f"{each.case_id}\n{each.distance:.3g}   {each.label}"
            picture = _thumbnail(session.index.cohort, each.case, None)
            item = QListWidgetItem(QIcon(picture or QPixmap()), text, self.similar)
            item.setData(Qt.ItemDataRole.UserRole, each.case)

    def _open_point(self, point: int) -> None:
        if self._session.map is not None:
            self._open(int(self._session.map.case_of_point[point]))

    def _open(self, case: int) -> None:
        assert self._session.index is not None
        cohort = self._session.index.cohort
        self._controller.open_case(cohort.case_folder(case), cohort.manifest.options.model)


def _thumbnail(cohort: Cohort, case: int, slide: int | None) -> QPixmap | None:
    """Of one slide, or of the case's first. Feature files have none."""
    name = cohort.slide_names[np.searchsorted(cohort.slide_case, case) if slide is None else slide]
    picture = QPixmap(str(cohort.case_folder(case) / picture_file(thumbnail_name(name))))
    return None if picture.isNull() else picture
