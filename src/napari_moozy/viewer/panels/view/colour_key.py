"""The bar that shows which colour stands for what."""

import numpy as np
from matplotlib.colors import to_hex
from qtpy.QtWidgets import QFrame, QLabel, QWidget

from napari_moozy.heatmaps.legend import colour_line, overlay_colours
from napari_moozy.heatmaps.palettes import Palette
from napari_moozy.map_kinds import MapKind
from napari_moozy.viewer.panels.widgets import as_tip, column, row


class ColourKey(QWidget):
    """This shows a graded map's colours, between a word for each end."""

    def __init__(self) -> None:
        super().__init__()
        self.low, self.bar, self.high = QLabel(), QFrame(), QLabel()
        self.bar.setFixedHeight(9)
        self._shown: object = None
        column(self, row(self.low, self.bar, self.high, stretch=self.bar))

    def show_map(self, kind: MapKind | None, palette: Palette) -> None:
        """Show the key of a map. There is none for a map of groups, or for no map."""
        self.setVisible(kind is not None and kind.is_graded)
        if kind is None or (kind, palette) == self._shown:
            return
        self._shown = kind, palette
        self.low.setText(kind.low)
        self.high.setText(kind.high)
        self.setToolTip(as_tip(colour_line(kind, palette)))
        colours, stops = overlay_colours(kind, palette), []
        for level in np.linspace(0, 1, 17):
            rgba = to_hex(colours(level), keep_alpha=True)
            stops.append(f"stop:{level:.3f} #{rgba[7:]}{rgba[1:7]}")  # Qt puts the alpha first.
        self.bar.setStyleSheet(f"background: qlineargradient(x1:0, x2:1, {', '.join(stops)})")
