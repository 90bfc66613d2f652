"""The forms before a run: how tissue is found and shown, and which model runs how."""

from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_moozy.options import LESS_EXACT
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.viewer.panels.choices import CHECKPOINT_FILE, OWN_SCALE, SCALES, model_choices
from napari_moozy.viewer.panels.forms import Form, slider
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, column
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.slides import Slides

_STEPS = 20
_SENSITIVITY_TIP = "Move it right to keep paler and smaller tissue, left to drop smears and dirt."
_ICC_TIP = "Show the colours that the scanner's profile gives. The model always gets raw pixels."
_FAST_TIP = (
    "Where there is no GPU, encode patches in the fastest precision that stays close to the exact "
    "one on a few patches of each slide."
)
_TIME_TIP = (
    "Stop encoding after this long, and keep an even sample of the patches as the result. It is "
    "marked as sampled, and can be completed later."
)
_TIME_LIMITS = [("None", 0), *((f"{minutes} min", minutes) for minutes in (1, 2, 5, 10, 30, 60))]
_UPSAMPLE_TIP = (
    "Enlarge a scan up to twice, as from 10x to 20x. Its patches lack the finest detail."
)
_FOLDER = "A training run, or a folder of weights…"


class AnalysisForm(QWidget):
    """This shows and sets the options of the next analysis."""

    def __init__(self, slides: Slides, analysis: Analysis) -> None:
        super().__init__()
        self._slides, self._analysis, self.note = slides, analysis, Note()
        sensitivity, self._reading = slider(
            "Tissue sensitivity", _STEPS, tracking=False, tooltip=_SENSITIVITY_TIP
        )
        self.tissue = Form(self._set_sensitivity, step=sensitivity)
        self.look = Form(
            slides.set_look,
            in_a_row=True,
            shows_outline=CheckBox(text="Tissue outline"),
            uses_icc=CheckBox(text="ICC colour", tooltip=_ICC_TIP),
        )
        self.options = Form(
            self._choose,
            model=ComboBox(label="Model"),
            magnification=ComboBox(label="Patches", choices=SCALES),
            upsample=CheckBox(text="Upsample coarse scans", tooltip=_UPSAMPLE_TIP),
            fast=CheckBox(text="Fast on the CPU: less exact", tooltip=_FAST_TIP),
            minutes=ComboBox(label="Time budget", choices=_TIME_LIMITS, tooltip=_TIME_TIP),
        )
        column(self, self.tissue.widget, self.look.widget, self.options.widget, self.note)

    def refresh(self, busy: str | None) -> None:
        """Show the case's options. ``busy`` says why they cannot be changed, during a run."""
        slides = self._slides
        entries, options = slides.case.entries, slides.case.options
        for form in (self.tissue, self.look):
            form.widget.setVisible(any(entry.slide for entry in entries))
        step = round(options.tissue_sensitivity * _STEPS)
        if step != self.tissue["step"].value:  # Setting it would end a drag.
            self.tissue.show_values(step=step)
        self._reading.setText(f"{options.tissue_sensitivity:.2f}")
        self.tissue.allow("step", unless=busy)
        has_icc = any(entry.has_icc_profile for entry in entries)
        no_icc = None if has_icc else "No slide here has a colour profile."
        self.look.show_values(shows_outline=slides.shows_outline)
        self.look.show_values(uses_icc=slides.uses_icc and has_icc)
        self.look.allow("uses_icc", unless=no_icc)

        named = MODELS.get(options.model)
        self.options.offer("model", [*model_choices(options.model), (_FOLDER, _FOLDER)])
        self.options.show_values(
            model=options.model,
            magnification=options.magnification or OWN_SCALE,
            upsample=options.upsample,
            fast=options.precision in LESS_EXACT,
            minutes=self._analysis.time_budget_minutes,
        )
        self.options.allow("model", "magnification", "upsample", "fast", unless=busy)
        self.note.say(
            named.about if named else "", WARNING_COLOUR if named and named.caveat else None
        )

    def _set_sensitivity(self, step: int) -> None:
        self._slides.choose(tissue_sensitivity=step / _STEPS)

    def _choose(self, model: str | None = None, fast: bool | None = None, **others: int) -> None:
        if model == CHECKPOINT_FILE:
            model, _ = QFileDialog.getOpenFileName(
                self, CHECKPOINT_FILE, filter="Checkpoints (*.pt *.pth)"
            )
        elif model == _FOLDER:
            model = QFileDialog.getExistingDirectory(self, _FOLDER)
        if model:
            self._slides.choose(model=model)
        elif fast is not None:
            self._slides.choose(precision="fast" if fast else "auto")
        elif "minutes" in others:
            self._analysis.time_budget_minutes = others["minutes"]
        elif others.get("magnification") == OWN_SCALE:
            self._slides.choose(magnification=None)
        else:
            self._slides.choose(**others)
        self.refresh(self._analysis.busy)  # A dialog that was cancelled leaves its own line chosen.
