"""This form takes slides and a spreadsheet, and shows what would be learned and at what cost."""

from functools import partial
from pathlib import Path

from magicgui.widgets import ComboBox, SpinBox
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from napari_moozy.errors import MoozyError
from napari_moozy.options import TableOptions
from napari_moozy.records import Progress
from napari_moozy.store.encoder_presets import PRESETS
from napari_moozy.tables.read import column_titles
from napari_moozy.viewer.background.main_thread import jobs_of
from napari_moozy.viewer.panels.forms import Form, path_field, text_field, typed_path
from napari_moozy.viewer.panels.widgets import ERROR_COLOUR, Note, column, folded, heading
from napari_moozy.viewer.session.training import launcher
from napari_moozy.viewer.session.training.label_choices import LabelChoice, label_choices

_PAUSE_MS = 500  # after the last edit, before a table is read or a run is estimated
_ARGUMENT = Qt.ItemDataRole.UserRole
_TABLES = "*.csv *.tsv *.txt *.xlsx"
_STARTS = [
    ("Nothing: a small model", ""),
    ("Pretraining on these slides", "--pretrain"),
    ("The published MOOZY (needs a GPU)", "--init=moozy"),
]
_ENCODERS = [
    ("That of the features, or Lunit", ""),
    *((f"{preset.title} ({preset.licence})", preset.name) for preset in PRESETS.values()),
    ("Demo (for synthetic slides only)", "demo"),
]
_BEST_BY = [("Lowest loss", "loss"), ("Highest AUC", "auc"), ("Highest C, for survival", "c_index")]
_CHECKING = "check"


class FitForm(QWidget):
    """This form turns its choices into arguments of ``moozy-train fit``."""

    def __init__(self) -> None:
        super().__init__()
        self.jobs = jobs_of(self)
        self._read: object = None
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS, timeout=self._check)
        self.fields = Form(
            self._edited,
            slides=path_field("Slides", "a folder of slides or features"),
            table=path_field("Spreadsheet", "patients and labels", mode="r", filter=_TABLES),
            output=path_field("Run folder", "a new or empty folder"),
        )
        self.labels = QListWidget(wordWrap=True, visible=False, maximumHeight=170)
        self.labels.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.labels.itemChanged.connect(lambda _: self._edited())
        as_recipe = {"min": 0, "value": 0}
        self.settings = Form(
            self._edited,
            start=ComboBox(label="Start from", choices=_STARTS),
            patch_encoder=ComboBox(label="Patch encoder", choices=_ENCODERS),
            epochs=SpinBox(label="Epochs", tooltip="Passes over the patients", **as_recipe),
            batch=SpinBox(label="Batch", tooltip="Patients in each update", **as_recipe),
            best_by=ComboBox(label="Keep the", choices=_BEST_BY),
            test_percent=SpinBox(label="Test share, %", min=5, max=90, value=20),
            min_class_count=SpinBox(label="Smallest class", min=1, value=10),
            seed=SpinBox(label="Seed", value=42),
            mpp=text_field("µm per pixel", "for slides that do not say"),
            time=ComboBox(label="Survival time", tooltip="If the list above lacks it"),
            event=ComboBox(label="Its events"),
            case_column=ComboBox(label="Patients in"),
            slide_column=ComboBox(label="Slides in"),
        )
        for name in ("epochs", "batch"):
            self.settings[name].native.setSpecialValueText("as the recipe says")
        self.plan = Note("Choose the slides and the spreadsheet.")
        parts = heading("Learn"), self.labels, self.plan, folded("Settings", self.settings.widget)
        column(self, self.fields.widget, *parts).addStretch()
        self._offer_columns([])
        self.jobs.failed.connect(lambda text: self.plan.say(text, ERROR_COLOUR))

    def arguments(self) -> list[str]:
        """Give the trainer's arguments, except the run's folder and where it trains."""
        table, slides = (typed_path(self.fields[name]) for name in ("table", "slides"))
        if not (table and slides):
            raise MoozyError("Choose the slides and the spreadsheet.")
        chosen = self.settings.values()
        items = map(self.labels.item, range(self.labels.count()))
        tasks = [it.data(_ARGUMENT) for it in items if it.checkState() == Qt.CheckState.Checked]
        if chosen["time"] or chosen["event"]:
            if not (chosen["time"] and chosen["event"]):
                raise MoozyError("Choose both the survival time and its events, or neither.")
            tasks.append(f"--survival={chosen['time']},{chosen['event']}")
        if not tasks:
            raise MoozyError("Tick the columns to learn.")
        flags = ("patch_encoder", "min_class_count", "mpp", "case_column", "slide_column")
        options = [f"--{name.replace('_', '-')}={chosen[name]}" for name in flags if chosen[name]]
        options += [f"--test-share={chosen['test_percent'] / 100}", f"--set=seed={chosen['seed']}"]
        changed = (name for name in ("epochs", "batch", "best_by") if chosen[name])
        options += [f"--set=train.{name}={chosen[name]}" for name in changed]
        files = str(Path(table).expanduser().absolute()), f"--slides={Path(slides).expanduser()}"
        return ["fit", *files, *tasks, *options, *filter(None, [chosen["start"]])]

    def _edited(self, **changes: object) -> None:
        if "output" not in changes:
            self.jobs.stop(_CHECKING)
            self.plan.say("Checking…")
            self._pause.start()

    def _check(self) -> None:
        """Read the table if it is a new one, or else have the trainer check and estimate."""
        names = (self.settings[name].value or None for name in ("case_column", "slide_column"))
        table, options = typed_path(self.fields["table"]), TableOptions(None, *names)
        if table and self._read != (table, options):
            self._read = table, options
            self.labels.clear()
            self.jobs.start(
                "table", partial(_read, Path(table).expanduser(), options), self._listed
            )
            return
        try:
            work = partial(launcher.sketch, self.arguments())
        except MoozyError as error:
            self.plan.say(str(error))
        else:
            self.jobs.start(_CHECKING, work, self.plan.say)

    def _listed(self, found: tuple[list[str], list[LabelChoice] | MoozyError]) -> None:
        titles, choices = found
        self._offer_columns(titles)
        if isinstance(choices, MoozyError):
            self._read = None
            self.plan.say(f"{choices} Its columns can be named under Settings.", ERROR_COLOUR)
            return
        for choice in choices:
            item = QListWidgetItem(f"{choice.name}: {choice.counts}")
            item.setData(_ARGUMENT, choice.argument)
            item.setCheckState(Qt.CheckState.Unchecked)
            self.labels.addItem(item)
        self.labels.show()
        self._check()

    def _offer_columns(self, titles: list[str]) -> None:
        columns = [(title, title) for title in titles]
        for name in ("time", "event"):
            self.settings.offer(name, [("None", ""), *columns])
        for name in ("case_column", "slide_column"):
            self.settings.offer(name, [("The usual column", ""), *columns])


def _read(
    table: Path, options: TableOptions, progress: Progress
) -> tuple[list[str], list[LabelChoice] | MoozyError]:
    """Give a table's titles, which help even if it cannot be read yet, and its labels."""
    titles = column_titles(table, options)
    try:
        return titles, label_choices(table, options)
    except MoozyError as error:
        return titles, error
