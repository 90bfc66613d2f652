"""Plot the logged values of one run, or of several, against their updates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from magicgui.widgets import ComboBox
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtWidgets import QWidget

from napari_moozy.heatmaps.legend import shortened
from napari_moozy.store.training_run.scores import logged_values
from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.widgets import column

Curves = dict[str, dict[str, list[tuple[int, float]]]]  # by value, then by side
_MAX_POINTS = 1500


def curves_of(metrics: Sequence[Mapping[str, Any]]) -> Curves:
    """Gather the rows of a run's metrics into a curve for each value and side."""
    curves: Curves = defaultdict(lambda: defaultdict(list))
    for row in metrics:
        for side, name, value in logged_values(row):
            curves[name][side].append((row["step"], value))
    return curves


class TrainCurves(QWidget):
    """This plots one logged value at a time, for training and for validation."""

    def __init__(self) -> None:
        super().__init__()
        self._runs: dict[str, Curves] = {}
        self.form = Form(self._draw, in_a_row=True, shown=ComboBox())
        self.plot = FigureCanvasQTAgg(Figure(layout="constrained"))
        self.plot.setMinimumSize(240, 200)
        self.axes = self.plot.figure.add_subplot()
        column(self, self.form.widget, self.plot, stretch=self.plot)

    def show_curves(self, runs: dict[str, Curves]) -> None:
        """Lay the curves of some runs over each other, by name. Show nothing if they have none."""
        names = dict.fromkeys(name for curves in runs.values() for name in curves)
        self.setVisible(bool(names))
        if runs != self._runs:
            self._runs = runs
            self.form.offer("shown", [(name, name) for name in names])
            self._draw(self.form["shown"].value)

    def _draw(self, shown: str) -> None:
        self.axes.clear()
        is_alone, labels = len(self._runs) == 1, []
        for number, (run, curves) in enumerate(self._runs.items()):
            for side, points in curves.get(shown, {}).items():
                steps, values = zip(*points[:: 1 + len(points) // _MAX_POINTS], strict=True)
                is_held_out = side == "validation"
                style = f"{'.-' if is_held_out else '-'}C{int(is_held_out) if is_alone else number}"
                labels.append(side if is_alone else f"{shortened(run, 20)}, {side}")
                alpha = 1 if is_alone or is_held_out else 0.35
                self.axes.plot(steps, values, style, alpha=alpha, linewidth=1)
        if labels:
            key = self.axes.legend(self.axes.lines, labels, fontsize="small", frameon=False)
            for text in key.get_texts():
                text.set_parse_math(False)
        self.axes.set_xlabel("update", fontsize="small")
        self.axes.tick_params(labelsize="small")
        self.plot.draw_idle()
