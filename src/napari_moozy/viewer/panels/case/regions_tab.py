"""Regions to include or exclude, and what the case would be without some of its patches."""

from functools import partial
from pathlib import Path

import shapely
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QGridLayout,
    QListWidget,
    QListWidgetItem,
    QVBoxLayout,
    QWidget,
)

from napari_moozy.export import what_if
from napari_moozy.map_kinds import WHAT_IF
from napari_moozy.records import Annotation, Role, WhatIf
from napari_moozy.viewer.background.threads import ANALYSIS
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.widgets import (
    WARNING_COLOUR,
    Note,
    allow,
    button,
    heading,
    narrow,
    row,
    toggle,
    tool_toggle,
)
from napari_moozy.viewer.session.entries import Entry

_KEY = Qt.ItemDataRole.UserRole
_DRAW = "Then hold the mouse button, and circle an area"
_ABOUT = (
    "A slide with a region to include is used only there. Regions apply to a what-if and to the "
    "next analysis."
)
_ROLES: tuple[Role, ...] = ("include", "exclude")


class RegionsTab(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._state = controller, controller.state
        state, reviewer = controller.state, controller.reviewer
        self._listed: object = None
        self._compared: object = None
        self.draw = {it: tool_toggle(f"Draw to {it}", state, it, _DRAW) for it in _ROLES}
        self.load = {
            it: button(f"Import to {it}…", partial(self._ask_file, it), "GeoJSON, as from QuPath")
            for it in _ROLES
        }
        self.target = narrow(QComboBox(toolTip="The slide that an imported file belongs to"))
        self._chosen_target = ""
        self.target.activated.connect(self._target_chosen)
        self.about = Note()
        self.regions, self.slides = _short_list(), _short_list()
        self.regions.currentRowChanged.connect(self.refresh)
        self.remove = button(
            "Remove the region",
            lambda: reviewer.remove_region(self.regions.currentItem().data(_KEY)),
        )
        self.slides.itemChanged.connect(
            lambda it: reviewer.tick(it.data(_KEY), it.checkState() == Qt.CheckState.Checked)
        )
        self.recompute = button(
            "Recompute",
            lambda: reviewer.recompute(controller.new_reporter()),
            "From the stored features. The original stays.",
        )
        self.show_map = toggle(
            "Show its heatmap", lambda on: state.show(instead=WHAT_IF if on else None)
        )
        self.outcome, self.stale = Note(), Note()
        self.comparison = QGridLayout(verticalSpacing=2)

        layout = QVBoxLayout(self, spacing=5)
        layout.addWidget(self.about)
        for widgets in (
            self.draw.values(),
            [self.target],
            self.load.values(),
            [self.regions],
            [self.remove],
        ):
            layout.addLayout(row(*widgets))
        layout.addWidget(heading("What if"))
        layout.addWidget(self.slides)
        layout.addLayout(row(self.recompute, self.show_map))
        layout.addWidget(self.stale)
        layout.addWidget(self.outcome)
        layout.addLayout(self.comparison)
        layout.addStretch()

    def refresh(self) -> None:
        state = self._state
        ready = [
            (it, name)
            for it, name in zip(state.entries, state.names, strict=True)
            if it.grid and it.fingerprint
        ]
        self._fill_lists(ready)
        for role in _ROLES:
            self.draw[role].setChecked(state.tool == role)
        for each in (*self.draw.values(), *self.load.values(), self.target):
            allow(each, None if ready else "Add a slide first, and let it open.")
        is_drawing = state.tool in _ROLES
        self.about.say(
            "Hold the mouse button and circle an area. Esc stops." if is_drawing else _ABOUT
        )
        allow(self.remove, None if self.regions.currentItem() else "Choose a region in the list.")
        self.regions.setVisible(bool(self.regions.count()))
        self.remove.setVisible(bool(self.regions.count()))
        allow(self.slides, state.no_result)
        allow(self.recompute, self._no_recompute())
        self.show_map.setChecked(state.display.instead == WHAT_IF)
        allow(self.show_map, None if WHAT_IF in state.derived else "Press Recompute first.")
        self._show_outcome()

    def _choice(self) -> tuple[str, ...]:
        return self._state.review.choice(entry.fingerprint for entry in self._state.entries)

    def _no_recompute(self) -> str | None:
        state = self._state
        if state.no_result or state.result is None:
            return state.no_result
        if self._controller.tasks.is_running(ANALYSIS):
            return "Wait for the run, or cancel it."
        applied = {region.id for slide in state.result.slides for region in slide.annotations}
        return "Untick a slide or draw a region first." if set(self._choice()) <= applied else None

    def _fill_lists(self, ready: list[tuple[Entry, str]]) -> None:
        review = self._state.review
        wanted = (
            review.annotations,
            review.unticked,
            [(it.fingerprint, it.mpp, name) for it, name in ready],
        )
        if wanted == self._listed:
            return
        self._listed = wanted
        with QSignalBlocker(self.regions), QSignalBlocker(self.slides):
            for each in (self.regions, self.target):
                each.clear()
            # Kept, not cleared: Qt is still handling the click on one of these.
            while self.slides.count() > len(ready):
                self.slides.takeItem(len(ready))
            for index, (entry, name) in enumerate(ready):
                self.target.addItem(f"Import onto {name}", str(entry.path))
                item = self.slides.item(index) or QListWidgetItem(self.slides)
                item.setText(name)
                item.setData(_KEY, entry.fingerprint)
                is_out = entry.fingerprint in review.unticked
                item.setCheckState(Qt.CheckState.Unchecked if is_out else Qt.CheckState.Checked)
                for region in review.annotations_of(entry.fingerprint):
                    QListWidgetItem(_described(region, entry, name), self.regions).setData(
                        _KEY, region.id
                    )
        self.target.setCurrentIndex(max(0, self.target.findData(self._chosen_target)))
        for each in (self.regions, self.slides):
            each.setFixedHeight(10 + max(18, each.sizeHintForRow(0)) * min(5, max(1, each.count())))

    def _show_outcome(self) -> None:
        result, outcome = self._state.result, self._state.review.what_if
        if self._state.no_result or not (result and outcome and outcome.original == result.key):
            outcome = None
        self.stale.say(self._doubt(outcome), WARNING_COLOUR)
        self.outcome.say(what_if.movement(outcome) if outcome else self._state.no_result or "")
        rows = what_if.comparison(result, outcome, self._state.names) if result and outcome else []
        if rows != self._compared:
            self._compared = rows
            while item := self.comparison.takeAt(0):
                item.widget().hide()
                item.widget().deleteLater()
            for number, cells in enumerate(rows):
                for column, text in enumerate(cells):
                    self.comparison.addWidget(
                        Note(text) if number else heading(text), number, column
                    )
                    self.comparison.setColumnStretch(column, 1)

    def _doubt(self, outcome: WhatIf | None) -> str:
        slides = self._state.result.slides if self._state.result else ()
        if {region.id for slide in slides for region in slide.annotations} - set(self._choice()):
            return "A region of the analysis is gone. Analyse again to bring its patches back."
        is_stale = outcome is not None and outcome.choice != self._choice()
        return "The regions or ticks have changed since this was computed." if is_stale else ""

    def _target_chosen(self) -> None:
        self._chosen_target = self.target.currentData()

    def _ask_file(self, role: Role) -> None:
        kinds = "GeoJSON (*.geojson *.json);;All files (*)"
        file, _ = QFileDialog.getOpenFileName(self, f"Outlines to {role}", filter=kinds)
        if file:
            self._controller.reviewer.import_file(Path(file), role, Path(self.target.currentData()))


def _short_list() -> QListWidget:
    widget = QListWidget(textElideMode=Qt.TextElideMode.ElideMiddle)
    widget.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    widget.setStyleSheet(
        "QListWidget::indicator:unchecked { border: 1px solid #909090; margin: 1px }"
    )
    return widget


def _described(region: Annotation, entry: Entry, slide_name: str) -> str:
    area = shapely.from_wkt(region.level0_wkt).area
    size = f"{area * entry.mpp**2 / 1e6:,.2f} mm²" if entry.mpp else ""
    return " ".join(filter(None, (region.role.capitalize(), region.name, size, f"on {slide_name}")))
