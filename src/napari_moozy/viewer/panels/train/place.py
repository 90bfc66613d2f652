"""This form says where a run trains: on this machine, or on Slurm."""

import shlex

from magicgui.widgets import ComboBox, SpinBox

from napari_moozy.errors import MoozyError
from napari_moozy.viewer.panels.forms import Form, text_field

_SLURM_COUNTS = ("nodes", "gpus_per_node", "cpus_per_task")


class PlaceForm(Form):
    """It shows only the fields of the place that is chosen."""

    def __init__(self) -> None:
        super().__init__(
            lambda **_: self._refresh(),
            on_slurm=ComboBox(
                label="Train", choices=[("On this machine", False), ("On Slurm", True)]
            ),
            processes=SpinBox(
                label="Processes", min=1, max=99, value=1, tooltip="One for each GPU"
            ),
            nodes=SpinBox(label="Nodes", min=1, value=1),
            gpus_per_node=SpinBox(label="GPUs a node", max=99, value=1),
            cpus_per_task=SpinBox(label="CPUs a task", min=1, value=8),
            sbatch=text_field("sbatch options", "partition=gpu account=lab"),
        )
        self._refresh()

    def fit_arguments(self) -> list[str]:
        """Give the options that make ``fit`` train there."""
        return [*["--slurm"] * self["on_slurm"].value, *self._options()]

    def recipe_arguments(self, recipe: str) -> list[str]:
        """Give the command and the options that train a recipe there."""
        return ["submit" if self["on_slurm"].value else "run", recipe, *self._options()]

    def _options(self) -> list[str]:
        chosen = self.values()
        if not chosen["on_slurm"]:
            return [f"--processes={chosen['processes']}"]
        counts = [f"--{name.replace('_', '-')}={chosen[name]}" for name in _SLURM_COUNTS]
        return [*counts, *(f"--sbatch={word}" for word in words_of(chosen["sbatch"]))]

    def _refresh(self) -> None:
        on_slurm = self["on_slurm"].value
        self["processes"].visible = not on_slurm
        for name in (*_SLURM_COUNTS, "sbatch"):
            self[name].visible = on_slurm


def words_of(text: str) -> list[str]:
    """Split typed options at spaces, except within quotes."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise MoozyError(f"{text} has a quote that is not closed. Close it.") from error
