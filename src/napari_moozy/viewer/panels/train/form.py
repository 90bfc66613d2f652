"""This form starts any recipe on features and tasks that have already been made."""

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QWidget

from napari_moozy.errors import MoozyError
from napari_moozy.viewer.panels.forms import Form, path_field, text_field, typed_path
from napari_moozy.viewer.panels.train.place import PlaceForm, words_of
from napari_moozy.viewer.panels.widgets import Note, column

_DATA = ("features", "tasks", "init", "expression")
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
        )
        column(self, self.fields.widget, self.about).addStretch()
        self._refresh()

    def offer(self, recipes: dict[str, str]) -> None:
        """List the bundled recipes, which come with a line about each."""
        self._summaries = recipes
        self.fields.offer("recipe", [(name, name) for name in (*recipes, _FROM_A_FILE)])
        self.fields["recipe"].value = "finetune"

    def arguments(self, place: PlaceForm) -> list[str]:
        """Give the trainer's arguments for a new run, except its folder."""
        recipe = self.fields["recipe"].value
        if recipe == _FROM_A_FILE:
            recipe = typed_path(self.fields["recipe_file"])
        if not recipe:
            raise MoozyError("Choose a recipe.")
        paths = {name: typed_path(self.fields[name]) for name in _DATA}
        data = [f"--{name}={path}" for name, path in paths.items() if path]
        settings = [f"--set={word}" for word in words_of(self.fields["settings"].value)]
        return [*place.recipe_arguments(recipe), *data, *settings]

    def _refresh(self) -> None:
        recipe = self.fields["recipe"].value
        self.about.say(self._summaries.get(recipe, ""))
        self.fields["recipe_file"].visible = recipe == _FROM_A_FILE
