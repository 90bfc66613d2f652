"""Write on the canvas itself, so that every screenshot says whose slides it shows, and what."""

import textwrap
from collections.abc import Sequence

from napari.components import ViewerModel
from napari.components.overlays import TextOverlay
from qtpy.QtGui import QFont, QFontMetricsF, QGuiApplication

from napari_moozy.heatmaps.legend import model_line
from napari_moozy.map_kinds import MapKind
from napari_moozy.records import ModelIdentity
from napari_moozy.viewer.canvas.layer_data import INK

_NAME_SIZE, _WARNING_SIZE, _NOTICE_SIZE = 12, 8, 7  # in points
_TOP_MARGINS, _BOTTOM_MARGINS = 215, 24  # in pixels. The corner map takes most of the first.
_VISPY_ENLARGES = 1.38  # It draws text up to so much larger than Qt does.


class Wording:
    """This holds the case's name with any warnings, and the line about its heatmap."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._canvas, overlays = viewer.canvas, viewer.canvas.overlays
        look = {"position": "top_left", "box": True}
        self.name = TextOverlay(color=INK, font_size=_NAME_SIZE, box_color="white", **look)
        self.warning = TextOverlay(color=INK, font_size=_WARNING_SIZE, box_color="#ffd54f", **look)
        self.notice = overlays.text
        overlays["moozy_name"], overlays["moozy_warning"] = self.name, self.warning
        self._name = ""
        self._warnings: list[str] = []
        self._notices: list[str] = []
        viewer.canvas.events.size.connect(self._resized)

    def show(self, name: str, warnings: Sequence[str], notices: Sequence[str]) -> None:
        """Write these. Of the ``notices``, the first that fits on one line is taken."""
        if (name, warnings, notices) == (self._name, self._warnings, self._notices):
            return
        if name and not self._name:
            # Overlays stack in the order of their first showing, and the scale bar goes over this.
            look = {"position": "bottom_left", "color": INK, "font_size": _NOTICE_SIZE}
            self.notice.update({"box": True, "box_color": "white", **look, "visible": True})
            self._canvas.overlay_tiling.bottom_left = "vertical"
        self._name, self._warnings, self._notices = name, list(warnings), list(notices)
        self._write()

    def _resized(self) -> None:
        if self._name:  # Until there is a case, napari's text overlay may be someone else's.
            self._write()

    def _write(self) -> None:
        top, bottom = (self._canvas.size[1] - end for end in (_TOP_MARGINS, _BOTTOM_MARGINS))
        _put(self.name, _wrapped(self._name, _NAME_SIZE, top))
        lines = [_wrapped(warning, _WARNING_SIZE, top) for warning in self._warnings]
        _put(self.warning, "\n".join(lines))
        notices = [_wrapped(notice, _NOTICE_SIZE, bottom) for notice in self._notices]
        _put(self.notice, min(notices, key=lambda text: text.count("\n"), default=""))


def notices(kind: MapKind, model: ModelIdentity, is_model_hidden: bool) -> list[str]:
    """Say what a map is and is not, and which model made it: with the map's title, and without."""
    made_by = model_line(model, is_model_hidden)
    gist = kind.gist[0].upper() + kind.gist[1:]
    return [f"{kind.title}: {kind.gist}. {made_by}", f"{gist}. {made_by}"]


def _wrapped(text: str, size: int, pixels: float) -> str:
    """Break a text that is wider than its room. Nothing is ever cut off."""
    width = _VISPY_ENLARGES * QFontMetricsF(
        QFont(QGuiApplication.font().family(), size)
    ).horizontalAdvance(text)
    if width <= pixels or not text:
        return text
    return textwrap.fill(text, max(12, int(0.95 * len(text) * pixels / width)))


def _put(overlay: TextOverlay, text: str) -> None:
    overlay.update({"text": text, "visible": bool(text)})
