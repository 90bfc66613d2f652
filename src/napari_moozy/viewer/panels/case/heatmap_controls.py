"""The heatmap's controls and its legend."""

from collections.abc import Callable

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QFrame, QLabel, QSlider, QWidget

from napari_moozy.heatmaps import legend
from napari_moozy.map_kinds import map_kind
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, allow, as_tip, narrow, row
from napari_moozy.viewer.session.state import CaseState


class HeatmapControls(QWidget):
    def __init__(self, state: CaseState) -> None:
        super().__init__()
        self._state = state
        self._readings: list[Callable[[], None]] = []
        self._form = QFormLayout(self, verticalSpacing=4)
        self._form.setContentsMargins(0, 0, 0, 0)
        display = state.display

        self.visible = QCheckBox(
            "Show", toolTip="Or hold H to look underneath", checked=display.visible
        )
        self.visible.toggled.connect(lambda on: state.show(visible=on))
        self.kind = narrow(QComboBox())
        self.kind.currentIndexChanged.connect(lambda _: state.show_map(self.kind.currentData()))
        self._form.addRow(self.visible, self.kind)
        self.ranking = QComboBox()
        self.ranking.addItems([legend.scale_line(within).capitalize() for within in (False, True)])
        self.ranking.setCurrentIndex(int(display.within_slide))
        self.ranking.currentIndexChanged.connect(lambda index: state.show(within_slide=bool(index)))
        self._form.addRow("Scale", self.ranking)

        self.opacity = self._slider("Opacity", "opacity", 100, lambda it: f"{it:.0%}")
        self.fades = QCheckBox("Fade at high power", checked=display.fades)
        self.fades.toggled.connect(lambda on: state.show(fades=on))
        self._form.addRow("", self.fades)
        self.threshold = self._slider("Threshold", "threshold", 99, self._threshold_text)
        self.smoothing = self._slider(
            "Smoothing", "smoothing", 300, lambda it: f"{it:.1f} patch" if it else "none"
        )
        self.low, self.high = QLabel(), QLabel()
        self.bar = _colour_bar()
        self._form.addRow(row(self.low, self.bar, self.high, stretch=self.bar))
        self.meaning, self.notice = Note(), Note()
        self._form.addRow(self.meaning)
        self._form.addRow(self.notice)

    def refresh(self) -> None:
        state, result = self._state, self._state.with_maps
        if result is None:
            return
        with QSignalBlocker(self.kind):
            kinds = [*result.slides[0].maps, *state.derived_kinds]
            if kinds != [self.kind.itemData(index) for index in range(self.kind.count())]:
                self.kind.clear()
                for kind in kinds:
                    self.kind.addItem(map_kind(kind).title, kind)
            self.kind.setCurrentIndex(
                kinds.index(state.display.shown) if state.display.shown in kinds else -1
            )
        with QSignalBlocker(self.visible):
            self.visible.setChecked(state.display.visible)
        words = map_kind(state.display.shown)
        for each in (self.ranking, self.threshold, self.smoothing):
            allow(each, None if words.is_graded else "This map shows groups, not a scale.")
        self.bar.setVisible(words.is_graded)
        for show_reading in self._readings:
            show_reading()
        self.kind.setToolTip(as_tip(f"{words.title}\n\n{words.help}"))
        self.low.setText(words.low)
        self.high.setText(words.high)
        self.meaning.say(f"{words.meaning} {legend.model_line(result.provenance.model)}")
        flat = all(np.isnan(slide.maps[state.display.kind]).all() for slide in result.slides)
        rasters = (
            state.painted.rasters.values() if state.painted and state.display.threshold else ()
        )
        is_empty = bool(rasters) and all(np.isnan(it.values).all() for it in rasters)
        emptied = "Nothing passes the threshold at this smoothing." if is_empty else ""
        self.notice.say(legend.NO_MAP if flat else emptied, WARNING_COLOUR)

    def _threshold_text(self, threshold: float) -> str:
        if not threshold:
            return "all"
        is_signed = map_kind(self._state.display.shown).is_signed
        return f"over {threshold:.0%}" if is_signed else f"top {1 - threshold:.0%}"

    def _slider(self, label: str, field: str, most: int, text: Callable[[float], str]) -> QSlider:
        """A slider in hundredths of a field of the display."""
        value = getattr(self._state.display, field)
        slider = QSlider(Qt.Orientation.Horizontal, maximum=most, value=round(100 * value))
        reading = QLabel(minimumWidth=62)
        self._readings.append(lambda: reading.setText(text(getattr(self._state.display, field))))
        slider.valueChanged.connect(
            lambda hundredths: self._state.show(**{field: hundredths / 100})
        )
        self._form.addRow(label, row(slider, reading, stretch=slider))
        return slider


def _colour_bar() -> QFrame:
    colours = colormaps[legend.COLORMAP]
    stops = ", ".join(f"stop:{at:.1f} {to_hex(colours(at))}" for at in np.linspace(0, 1, 11))
    bar = QFrame()
    bar.setFixedHeight(12)
    bar.setStyleSheet(f"background: qlineargradient(x1:0, x2:1, {stops})")
    return bar
