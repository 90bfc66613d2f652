"""Choose the model and the magnification."""

from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QVBoxLayout, QWidget

from napari_moozy.options import MAGNIFICATIONS
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, row

_FILE, _FOLDER = "A checkpoint file…", "A training run, or a folder of weights…"
_INT8_TIP = "Checked on a few patches of each slide, and recorded with the case. A GPU ignores it."


class ModelChooser(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self.model = QComboBox(minimumContentsLength=12)
        self.model.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        for name, model in MODELS.items():
            self.model.addItem(model.title, name)
        self.model.addItems([_FILE, _FOLDER])
        self.model.activated.connect(self._model_chosen)
        self.magnification = QComboBox(toolTip="The magnification of the patches")
        self.magnification.addItems([f"at {each}x" for each in MAGNIFICATIONS])
        self.magnification.activated.connect(
            lambda index: controller.set_patching(magnification=MAGNIFICATIONS[index])
        )
        self.int8 = QCheckBox("Faster without a GPU, and less exact (int8)", toolTip=_INT8_TIP)
        self.int8.toggled.connect(lambda on: self._state.choose(int8=on))
        self.note = Note()

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(row(self.model, self.magnification, stretch=self.model))
        layout.addWidget(self.note)
        layout.addWidget(self.int8)

    def refresh(self) -> None:
        model = self._state.model
        if self.model.findData(model) < 0:
            self.model.insertItem(len(MODELS), Path(model).name, model)
        self.model.setCurrentIndex(self.model.findData(model))
        self.magnification.setCurrentIndex(MAGNIFICATIONS.index(self._state.magnification))
        named = MODELS.get(model)
        self.note.say(
            named.about if named else "", WARNING_COLOUR if named and named.caveat else None
        )

    def _model_chosen(self, index: int) -> None:
        model = self.model.itemData(index)
        if model is None and self.model.itemText(index) == _FILE:
            model, _ = QFileDialog.getOpenFileName(self, _FILE, filter="Checkpoints (*.pt *.pth)")
        elif model is None:
            model = QFileDialog.getExistingDirectory(self, _FOLDER)
        self._state.choose(model=model or self._state.model)
