"""The choices that start a training run."""

import shlex
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFileDialog, QFormLayout, QLineEdit, QSpinBox, QWidget

from napari_moozy.errors import MoozyError
from napari_moozy.viewer.panels.widgets import Note, button, row


class TrainForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._form = QFormLayout(self, verticalSpacing=4)
        self._form.setContentsMargins(0, 0, 0, 0)
        self.recipe = QComboBox(editable=True, minimumContentsLength=12)
        self.recipe.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        browse = button("…", self._ask_recipe, "Choose a TOML file")
        self._form.addRow("Recipe", row(self.recipe, browse, stretch=self.recipe))
        self.about = Note()
        self._form.addRow(self.about)
        self.recipe.currentTextChanged.connect(self._describe_recipe)
        self.features = self._folder("Features", "from napari-moozy extract")
        self.tasks = self._folder("Tasks", "from moozy-train tasks; for labels")
        self.expression = self._folder("Expression", "a table; for CARE's alignment", is_file=True)
        self.init = self._folder("Start from", "a run, a file or moozy; optional")
        self.output = self._folder("Run folder", "a new or empty folder")
        self.settings = QLineEdit(placeholderText="train.batch=16 train.epochs=5")
        self._form.addRow("Settings", self.settings)

        self.where = QComboBox()
        self.where.addItems(["On this machine", "On Slurm"])
        self._form.addRow("Train", self.where)
        self.processes, self.nodes = QSpinBox(minimum=1), QSpinBox(minimum=1, maximum=999)
        self.gpus, self.cpus = QSpinBox(value=1), QSpinBox(minimum=1, maximum=999, value=8)
        self.sbatch = QLineEdit(placeholderText="partition=gpu account=lab")
        self._form.addRow("Processes", self.processes)
        self._slurm_rows = {
            "Nodes": self.nodes,
            "GPUs a node": self.gpus,
            "CPUs a task": self.cpus,
            "sbatch options": self.sbatch,
        }
        for label, widget in self._slurm_rows.items():
            self._form.addRow(label, widget)
        self.where.currentIndexChanged.connect(self._show_place)
        self._show_place()

    def offer(self, recipes: dict[str, str]) -> None:
        typed = self.recipe.currentText()
        for index, (name, summary) in enumerate(recipes.items()):
            self.recipe.addItem(name)
            self.recipe.setItemData(index, summary, Qt.ItemDataRole.ToolTipRole)
        self.recipe.setCurrentText(typed or "finetune")
        self._describe_recipe()

    def run_folder(self) -> Path:
        if not self.output.text().strip():
            raise MoozyError("Choose a run folder.")
        return Path(self.output.text().strip()).expanduser().resolve()

    def start_arguments(self) -> list[str]:
        fields = {"features": self.features, "tasks": self.tasks, "init": self.init}
        fields["expression"] = self.expression
        given = [f"--{name}={text}" for name, it in fields.items() if (text := it.text().strip())]
        settings = [f"--set={word}" for word in _words(self.settings)]
        return [*self.resume_arguments(self.recipe.currentText().strip()), *given, *settings]

    def resume_arguments(self, recipe: str) -> list[str]:
        if self.where.currentIndex() == 0:
            return ["run", recipe, f"--processes={self.processes.value()}"]
        counts = {"nodes": self.nodes, "gpus-per-node": self.gpus, "cpus-per-task": self.cpus}
        options = [f"--{name}={box.value()}" for name, box in counts.items()]
        return ["submit", recipe, *options, *(f"--sbatch={word}" for word in _words(self.sbatch))]

    def _folder(self, label: str, hint: str, is_file: bool = False) -> QLineEdit:
        field = QLineEdit(placeholderText=hint)

        def ask() -> None:
            if is_file:
                field.setText(QFileDialog.getOpenFileName(self, label)[0] or field.text())
            else:
                field.setText(QFileDialog.getExistingDirectory(self, label) or field.text())

        self._form.addRow(label, row(field, button("…", ask, "Browse"), stretch=field))
        return field

    def _ask_recipe(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Recipe", filter="Recipes (*.toml)")
        self.recipe.setCurrentText(file or self.recipe.currentText())

    def _describe_recipe(self) -> None:
        index = self.recipe.findText(self.recipe.currentText())
        self.about.say(self.recipe.itemData(index, Qt.ItemDataRole.ToolTipRole) or "")

    def _show_place(self) -> None:
        on_slurm = self.where.currentIndex() == 1
        for widget in (self.processes, *self._slurm_rows.values()):
            for part in (widget, self._form.labelForField(widget)):
                part.setVisible(on_slurm != (widget is self.processes))


def _words(field: QLineEdit) -> list[str]:
    try:
        return shlex.split(field.text())
    except ValueError as error:
        raise MoozyError(f"{field.text()} has a quote that is not closed. Close it.") from error
