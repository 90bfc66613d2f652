"""The form that starts a training run, and the trainer's arguments that it stands for."""

import shlex
from pathlib import Path

from magicgui.widgets import ComboBox, SpinBox
from qtpy.QtWidgets import QWidget

from napari_moozy.errors import MoozyError
from napari_moozy.viewer.panels.forms import Form, path_field, text_field, typed_path
from napari_moozy.viewer.panels.widgets import Note, column

_DATA = ("features", "tasks", "init", "expression")
_SLURM_COUNTS = ("nodes", "gpus_per_node", "cpus_per_task")
_FROM_A_FILE = "From a file…"


class TrainForm(QWidget):
    """This form gathers a run's choices, and turns them into arguments of ``moozy-train``."""

    def __init__(self) -> None:
        super().__init__()
        self._summaries: dict[str, str] = {}
        self.about = Note()
        self.fields = Form(
            lambda **_: self._refresh(),
            recipe=ComboBox(label="Recipe"),
            recipe_file=path_field("Recipe file", "a TOML file", mode="r", filter="*.toml"),
            features=path_field("Features", "a folder of feature files"),
            tasks=path_field("Tasks", "a folder of tasks; for labels"),
            expression=path_field("Expression", "a table; for alignment", mode="r"),
            init=path_field("Start from", "a run, a file or moozy; optional"),
            output=path_field("Run folder", "a new or empty folder"),
            settings=text_field("Settings", "train.batch=16 train.epochs=5"),
            on_slurm=ComboBox(
                label="Train", choices=[("On this machine", False), ("On Slurm", True)]
            ),
            processes=SpinBox(label="Processes", min=1, max=99, value=1),
            nodes=SpinBox(label="Nodes", min=1, value=1),
            gpus_per_node=SpinBox(label="GPUs a node", max=99, value=1),
            cpus_per_task=SpinBox(label="CPUs a task", min=1, value=8),
            sbatch=text_field("sbatch options", "partition=gpu account=lab"),
        )
        column(self, self.fields.widget, self.about)
        self._refresh()

    def offer(self, recipes: dict[str, str]) -> None:
        """List the bundled recipes, which come with a line about each."""
        self._summaries = recipes
        self.fields.offer("recipe", [(name, name) for name in (*recipes, _FROM_A_FILE)])
        self.fields["recipe"].value = "finetune"

    def run_folder(self) -> Path:
        """Give the folder that a new run should go into."""
        if not (folder := typed_path(self.fields["output"])):
            raise MoozyError("Choose a run folder.")
        return Path(folder).expanduser().resolve()

    def start_arguments(self) -> list[str]:
        """Give the trainer's arguments for a new run, except its folder."""
        recipe = self.fields["recipe"].value
        if recipe == _FROM_A_FILE:
            recipe = typed_path(self.fields["recipe_file"])
        if not recipe:
            raise MoozyError("Choose a recipe.")
        paths = {name: typed_path(self.fields[name]) for name in _DATA}
        data = [f"--{name}={path}" for name, path in paths.items() if path]
        settings = [f"--set={word}" for word in _words(self.fields["settings"].value)]
        return [*self.resume_arguments(recipe), *data, *settings]

    def resume_arguments(self, recipe: str) -> list[str]:
        """Give the arguments that run a recipe where the form says: here, or on Slurm."""
        chosen = self.fields.values()
        if not chosen["on_slurm"]:
            return ["run", recipe, f"--processes={chosen['processes']}"]
        counts = [f"--{name.replace('_', '-')}={chosen[name]}" for name in _SLURM_COUNTS]
        return [
            "submit",
            recipe,
            *counts,
            *(f"--sbatch={word}" for word in _words(chosen["sbatch"])),
        ]

    def _refresh(self) -> None:
        recipe, on_slurm = self.fields["recipe"].value, self.fields["on_slurm"].value
        self.about.say(self._summaries.get(recipe, ""))
        self.fields["recipe_file"].visible = recipe == _FROM_A_FILE
        self.fields["processes"].visible = not on_slurm
        for name in (*_SLURM_COUNTS, "sbatch"):
            self.fields[name].visible = on_slurm


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise MoozyError(f"{text} has a quote that is not closed. Close it.") from error
