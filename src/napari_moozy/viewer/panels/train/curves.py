"""A run's logged values against its updates."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QSizePolicy, QVBoxLayout, QWidget

Curves = dict[str, dict[str, list[tuple[int, float]]]]  # by value, then by side
_MAX_POINTS = 1500


def curves_of(metrics: Sequence[Mapping[str, Any]]) -> Curves:
    curves: Curves = defaultdict(lambda: defaultdict(list))
    for row in metrics:
        for side, name, value in _values(row):
            curves[name][side].append((row["step"], value))
    return curves


class TrainCurves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._curves: Curves = {}
        self.value = QComboBox()
        self.value.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.value.currentIndexChanged.connect(self._draw)
        self.plot = FigureCanvasQTAgg(Figure(layout="constrained"))
        self.plot.setMinimumSize(240, 200)
        self.axes = self.plot.figure.add_subplot()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.value)
        layout.addWidget(self.plot, 1)

    def show_curves(self, curves: Curves) -> None:
        self.setVisible(bool(curves))
        if curves == self._curves:
            return
        if list(curves) != list(self._curves):
            with QSignalBlocker(self.value):
                chosen = self.value.currentText()
                self.value.clear()
                self.value.addItems(list(curves))
                self.value.setCurrentText(chosen)
        self._curves = curves
        self._draw()

    def _draw(self) -> None:
        self.axes.clear()
        for side, points in self._curves.get(self.value.currentText(), {}).items():
            steps, values = zip(*points[:: 1 + len(points) // _MAX_POINTS], strict=True)
            style = ".-C1" if side == "validation" else "-C0"
            self.axes.plot(steps, values, style, label=side, linewidth=1)
            self.axes.legend(fontsize="small", frameon=False)
        self.axes.set_xlabel("update", fontsize="small")
        self.axes.tick_params(labelsize="small")
        self.plot.draw_idle()


def _values(row: Mapping[str, Any]) -> Iterator[tuple[str, str, float]]:
    validation = row.get("validation", {})
    for side, values in (("training", row), ("validation", validation)):
        for name, value in values.items():
            if isinstance(value, float):
                yield side, name, value
    for task, scores in validation.get("tasks", {}).items():
        yield from (("validation", f"{task}: {k}", v) for k, v in scores.items() if k != "samples")
