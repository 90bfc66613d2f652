"""Forms of magicgui widgets that show the session's values and report the user's edits."""

from collections.abc import Callable, Iterable
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit, LineEdit, Select, Slider
from qtpy.QtWidgets import QAbstractItemView, QLabel

from napari_moozy.viewer.panels.widgets import allow, narrow

_LIST_LINES = 6
_LABEL_PADDING = 14  # in pixels; napari adds about so much to a label's text


class Form:
    """A form holds fields by name. Each edit by the user calls ``on_edit(name=value)``."""

    def __init__(
        self, on_edit: Callable[..., object] | None = None, in_a_row: bool = False, **fields: Any
    ) -> None:
        self._fields = fields
        self._offered: dict[str, list[tuple[str, object]]] = {}
        for name, field in fields.items():
            field.name = name
            if isinstance(field, ComboBox):
                narrow(field.native)
            if on_edit:
                field.changed.connect(lambda value, name=name: on_edit(**{name: value}))
        layout = "horizontal" if in_a_row else "vertical"
        self._container = Container(widgets=[*fields.values()], layout=layout, labels=not in_a_row)
        self._container.margins = (0, 0, 0, 0)
        self.widget = self._container.native
        self.widget.layout().setSpacing(4)
        # napari's style sheet overrides the width that magicgui lines its labels up with.
        labels = [field.label for field in fields.values() if not isinstance(field, CheckBox)]
        widest = max(map(self.widget.fontMetrics().horizontalAdvance, labels), default=0)
        self.widget.setStyleSheet(f"QLabel {{ min-width: {widest + _LABEL_PADDING}px }}")

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def values(self) -> dict[str, Any]:
        """Give what each field holds."""
        return {name: field.value for name, field in self._fields.items()}

    def show_values(self, **values: object) -> None:
        """Set fields without that counting as an edit."""
        for name, value in values.items():
            with self[name].changed.blocked():
                self[name].value = value

    def offer(self, name: str, choices: Iterable[tuple[str, object]]) -> None:
        """Set a list's labels and values. What was chosen stays so, if it is still offered."""
        offered = list(choices)
        if offered != self._offered.get(name):
            self._offered[name] = offered
            field, chosen = self[name], self[name].value
            with field.changed.blocked():
                field.choices = ()  # magicgui would keep the order of those that stay.
                field.choices = lambda _: offered  # It resets a plain list when it is moved.
                if isinstance(field, Select):
                    field.value = [value for value in chosen if value in field.choices]
                elif chosen in field.choices:
                    field.value = chosen

    def allow(self, *names: str, unless: str | None) -> None:
        """Enable fields, or else disable them with a tip that says why."""
        allow(*(self[name].native for name in names), unless=unless)


def slider(label: str, most: int, **options: Any) -> tuple[Slider, QLabel]:
    """Make a slider, and the label beside it. magicgui's own readout would swallow the keys."""
    field = Slider(label=label, max=most, readout=False, **options)
    reading = QLabel(styleSheet="min-width: 62px")
    field.native.layout().addWidget(reading)
    return field, reading


def text_field(label: str, hint: str) -> LineEdit:
    """Make a line of text, which shows a hint while it is empty."""
    field = LineEdit(label=label)
    field.native.setPlaceholderText(hint)
    return field


def ticked_list(label: str, tip: str = "") -> Select:
    """Make a short list, in which a click chooses a line or lets it go."""
    field = Select(label=label, tooltip=tip)
    field.native.setSelectionMode(QAbstractItemView.SelectionMode.MultiSelection)
    field.native.setFixedHeight(_LIST_LINES * field.native.fontMetrics().lineSpacing())
    return field


def path_field(label: str, hint: str, mode: str = "d", **options: Any) -> FileEdit:
    """Make a field for a folder, or with mode "r" for a file. ``typed_path`` reads it."""
    field = FileEdit(label=label, mode=mode, nullable=True, **options)
    field.line_edit.native.setPlaceholderText(hint)
    field.choose_btn.text, field.choose_btn.tooltip = "…", "Browse"
    return field


def typed_path(field: FileEdit) -> str:
    """Give a path as it was typed, since it may be a model's name. It is empty if none was."""
    return field.line_edit.value.strip()
