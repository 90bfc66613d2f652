"""The forms before a run: how tissue is found and shown, and which model runs how."""

from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_moozy.pipeline.registry import MODELS
from napari_moozy.viewer.panels.choices import CHECKPOINT_FILE, OWN_SCALE, SCALES, model_choices
from napari_moozy.viewer.panels.forms import Form, slider
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, column
from napari_moozy.viewer.session.slides import Slides

_STEPS = 20
_SENSITIVITY_TIP = "Move it right to keep paler and smaller tissue, left to drop smears and dirt."
_ICC_TIP = "Show the colours that the scanner's profile gives. The model always gets raw pixels."
_INT8_TIP = "Faster where there is no GPU. It is checked on a few patches of each slide."
_UPSAMPLE_TIP = (
    "Enlarge a scan up to twice, as from 10x to 20x. Its patches lack the finest detail."
)
_FOLDER = "A training run, or a folder of weights…"


class AnalysisForm(QWidget):
    """This shows and sets the options of the next analysis."""

    def __init__(self, slides: Slides) -> None:
        super().__init__()
        self._slides, self.note = slides, Note()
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
            int8=CheckBox(text="int8 on the CPU: less exact", tooltip=_INT8_TIP),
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
        is_int8 = options.precision == "int8"
        self.options.show_values(
            model=options.model,
            magnification=options.magnification or OWN_SCALE,
            upsample=options.upsample,
            int8=is_int8,
        )
        self.options.allow("model", "magnification", "upsample", "int8", unless=busy)
        self.note.say(
            named.about if named else "", WARNING_COLOUR if named and named.caveat else None
        )

    def _set_sensitivity(self, step: int) -> None:
        self._slides.choose(tissue_sensitivity=step / _STEPS)

    def _choose(self, model: str | None = None, int8: bool | None = None, **others: int) -> None:
        if model == CHECKPOINT_FILE:
            model, _ = QFileDialog.getOpenFileName(
                self, CHECKPOINT_FILE, filter="Checkpoints (*.pt *.pth)"
            )
        elif model == _FOLDER:
            model = QFileDialog.getExistingDirectory(self, _FOLDER)
        if model:
            self._slides.choose(model=model)
        elif int8 is not None:
            self._slides.choose(precision="int8" if int8 else "auto")
        elif others.get("magnification") == OWN_SCALE:
            self._slides.choose(magnification=None)
        else:
            self._slides.choose(**others)
        self.refresh(None)  # A dialog that was cancelled leaves its own line chosen.
