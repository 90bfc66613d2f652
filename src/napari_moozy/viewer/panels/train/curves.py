"""A run's logged values against its updates."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from magicgui.widgets import ComboBox
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtWidgets import QWidget

from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.widgets import column

Curves = dict[str, dict[str, list[tuple[int, float]]]]  # by value, then by side
_MAX_POINTS = 1500


def curves_of(metrics: Sequence[Mapping[str, Any]]) -> Curves:
    """Gather the rows of a run's metrics into a curve for each value and side."""
    curves: Curves = defaultdict(lambda: defaultdict(list))
    for row in metrics:
        for side, name, value in _values(row):
            curves[name][side].append((row["step"], value))
    return curves


class TrainCurves(QWidget):
    """This plots one logged value at a time, for training and for validation."""

    def __init__(self) -> None:
        super().__init__()
        self._curves: Curves = {}
        self.form = Form(self._draw, in_a_row=True, shown=ComboBox())
        self.plot = FigureCanvasQTAgg(Figure(layout="constrained"))
        self.plot.setMinimumSize(240, 200)
        self.axes = self.plot.figure.add_subplot()
        column(self, self.form.widget, self.plot, stretch=self.plot)

    def show_curves(self, curves: Curves) -> None:
        """Show a run's curves, or nothing if it has none."""
        self.setVisible(bool(curves))
        if curves != self._curves:
            self._curves = curves
            self.form.offer("shown", [(name, name) for name in curves])
            self._draw(self.form["shown"].value)

    def _draw(self, shown: str) -> None:
        self.axes.clear()
        for side, points in self._curves.get(shown, {}).items():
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
        for name in (name for name in scores if name != "samples"):
            yield "validation", f"{task}: {name}", scores[name]
