"""The Heatmap section: which map is shown and how, and the predictions that it can explain."""

import numpy as np
from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtWidgets import QWidget

from napari_moozy.heatmaps import legend
from napari_moozy.heatmaps.palettes import PALETTES
from napari_moozy.heatmaps.underlay import STRIPES
from napari_moozy.map_kinds import map_kind
from napari_moozy.store.case import CaseResult
from napari_moozy.viewer.panels.case.prediction_list import PredictionList
from napari_moozy.viewer.panels.forms import Form, slider
from napari_moozy.viewer.panels.view.colour_key import ColourKey
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, as_tip, column
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.heatmap import Heatmap

_IN_HUNDREDTHS = ("opacity", "threshold", "smoothing")  # fields of the style that sliders set
_CONTOUR_SMOOTHING = 50  # in hundredths. With none, contours trace every single patch.
_SWITCHES = ("visible", "as_contours", "greys_tissue", "fades")


class HeatmapTab(QWidget):
    """This chooses the heatmap and its style, and lists the model's predictions."""

    def __init__(self, heatmap: Heatmap, analysis: Analysis) -> None:
        super().__init__()
        self._heatmap = heatmap
        opacity, self._opacity = slider("Opacity", 100)
        threshold, self._threshold = slider("Threshold", 99)
        smoothing, self._smoothing = slider("Smoothing", 300)
        scales = [(legend.scale_line(within).capitalize(), within) for within in (False, True)]
        self.switches = Form(
            self._edit,
            in_a_row=True,
            visible=CheckBox(text="Show", tooltip="Or hold H to look underneath"),
            as_contours=CheckBox(text="Contours", tooltip="At ranks 50, 75 and 90%"),
            greys_tissue=CheckBox(text="Grey", tooltip="Grey tissue under the heatmap (G)"),
            fades=CheckBox(text="Fade", tooltip="Let the heatmap fade at high power"),
        )
        self.form = Form(
            self._edit,
            kind=ComboBox(label="Map"),
            within_slide=ComboBox(label="Scale", choices=scales),
            palette=ComboBox(label="Colours", choices=[(each.title, each) for each in PALETTES]),
            opacity=opacity,
            threshold=threshold,
            smoothing=smoothing,
        )
        self.key, self.absence, self.meaning, self.notice = ColourKey(), Note(), Note(), Note()
        self.controls, self.predictions = QWidget(), PredictionList(analysis)
        parts = self.switches.widget, self.form.widget, self.key, self.meaning, self.notice
        column(self.controls, *parts)
        column(self, self.absence, self.controls, self.predictions).addStretch(1)

    def refresh(self) -> None:
        """Show the session as it is now."""
        case = self._heatmap.case
        self.absence.say(case.no_maps or "")
        result = case.explorable if self._heatmap.own_kinds or self._heatmap.style.instead else None
        self.controls.setVisible(result is not None)
        if result:
            self._show_style()
            self._show_legend(result)
        self.predictions.refresh()

    def _show_style(self) -> None:
        style, form = self._heatmap.style, self.form
        names = [*self._heatmap.own_kinds, *self._heatmap.derived_kinds]
        form.offer("kind", [(map_kind(name).title, name) for name in names])
        self.switches.show_values(**{name: getattr(style, name) for name in _SWITCHES})
        form.show_values(within_slide=style.within_slide, palette=style.palette)
        form.show_values(**{name: round(100 * getattr(style, name)) for name in _IN_HUNDREDTHS})
        form.show_values(kind=style.shown if style.shown in form["kind"].choices else names[0])
        kind = map_kind(style.shown)
        about = "" if self._heatmap.case.blinds.model else f"\n{kind.help}"  # It may name a paper.
        form["kind"].tooltip = as_tip(kind.title + about)
        ungraded = None if kind.is_graded else "This map shows groups, not a scale."
        form.allow("within_slide", "palette", "threshold", "smoothing", unless=ungraded)
        self.switches.allow("as_contours", unless=ungraded)
        kept = f"over {style.threshold:.0%}" if kind.is_signed else f"top {1 - style.threshold:.0%}"
        self._opacity.setText(f"{style.opacity:.0%}")
        self._threshold.setText(kept if style.threshold else "all")
        self._smoothing.setText(f"{style.smoothing:.1f} patch" if style.smoothing else "none")

    def _show_legend(self, result: CaseResult) -> None:
        style, overlay = self._heatmap.style, self._heatmap.overlay
        kind, blinds = map_kind(style.shown), self._heatmap.case.blinds
        self.key.show_map(kind, style.palette)
        lines = [kind.meaning, STRIPES]
        if overlay and any(overlay.outlines.values()):
            lines.append("Grey lines part the model's regions. Cyan is the region of interest.")
        lines.append(legend.model_line(result.provenance.model, blinds.model))
        self.meaning.say(" ".join(lines))
        rasters = overlay.rasters.values() if overlay and style.threshold else ()
        is_empty = rasters and all(np.isnan(raster.values).all() for raster in rasters)
        emptied = "Nothing passes the threshold at this smoothing." if is_empty else ""
        is_missing = style.kind and style.kind not in result.kinds
        self.notice.say(legend.NO_MAP if is_missing else emptied, WARNING_COLOUR)

    def _edit(self, kind: str | None = None, **changes: float) -> None:
        if kind is not None:
            self._heatmap.show_map(kind)
        if changes.get("as_contours") and not self._heatmap.style.smoothing:
            changes["smoothing"] = _CONTOUR_SMOOTHING
        for name, value in changes.items():
            self._heatmap.restyle(**{name: value / 100 if name in _IN_HUNDREDTHS else value})
