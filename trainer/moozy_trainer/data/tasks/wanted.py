"""Choose the columns of a clinical table that tasks are made from."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from moozy_trainer.data.tasks.choices import TaskChoices
from moozy_trainer.data.tasks.folders import TaskKind
from moozy_trainer.data.tasks.mutations import mutation_columns
from moozy_trainer.data.tasks.rules import read_rules
from napari_moozy.errors import MoozyError, Remark
from napari_moozy.tables.classes import class_labels
from napari_moozy.tables.columns import is_site_column
from napari_moozy.tables.numbers import is_continuous
from napari_moozy.tables.splits import label_columns
from napari_moozy.tables.survival import SurvivalColumns, survival_columns, usual_survival_columns
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say

_NO_MEASUREMENT = re.compile(r"(?i)days|months|time|surviv|follow|date|(\b|_)(id|no|number)$")


@dataclass(frozen=True)
class Wanted:
    """A task is to be made from a column of classes or of values, or from times and events."""

    source: str | SurvivalColumns
    level: Literal["case", "slide"] = "case"
    is_value: bool = False
    is_named: bool = True  # by the user, so that a problem with it is refused and not passed over
    within: tuple[str, str] | None = None  # a column, and the value whose rows alone are labelled

    @property
    def kind(self) -> TaskKind:
        """This is the kind of head that the task gets."""
        if isinstance(self.source, SurvivalColumns):
            return "survival"
        return "regression" if self.is_value else "classification"

    @property
    def name(self) -> str:
        """A task is called after its column, without a unit of time: os_days gives os."""
        name = self.source
        if isinstance(name, SurvivalColumns):
            name = re.sub(r"(?i)[\s_.(]*(days|months|years|time)\)?$", "", name.time) or "survival"
        return f"{self.within[1]}_{name}" if self.within else name


def wanted_tasks(table: Table, choices: TaskChoices, say: Say) -> tuple[Table, list[Wanted]]:
    """Give the table with the columns that mutations and rules add, and the tasks to make of it."""
    derived = []
    if choices.gene and not choices.maf:
        raise MoozyError("--gene needs the mutations. Add --maf FILE.")
    if choices.maf:
        columns = mutation_columns(table, Path(choices.maf), choices.gene, say)
        table = table.with_columns(columns, choices.maf)
        derived += [Wanted(column, is_named=bool(choices.gene)) for column in columns]
    for name, rule in read_rules(Path(choices.rules)).items() if choices.rules else ():
        table = table.with_columns({name: rule.applied(name, table, say)}, str(choices.rules))
        derived += [Wanted(name, rule.level, is_named=False)] * rule.is_task
    named = _named_tasks(table, choices, say)
    derived = [task for task in derived if task.source not in (it.source for it in named)]
    wanted = [*named, *derived] or _usual_tasks(table)
    if not table.slide_column and any(task.level == "slide" for task in wanted):
        raise table.lacking("of slides, which a slide's label needs", "slide_column")
    if choices.by:
        column = table.require(choices.by)
        cohorts = class_labels(table, column, say)
        if blank := [row for row, name in enumerate(cohorts) if name is None]:
            say(f"{column} is blank in {table.rows_listed(blank)}, so those get no label.")
        wanted = [
            replace(task, within=(column, name))
            for name in sorted(set(filter(None, cohorts)))
            for task in wanted
            if task.source != column
        ]
    return table, wanted


def _named_tasks(table: Table, choices: TaskChoices, say: Say) -> list[Wanted]:
    """Find the columns that the user named."""

    def labelled(name: str, level: Literal["case", "slide"]) -> Wanted:
        column = table.require(name)
        if is_value := is_continuous(table.texts(column)) and not is_site_column(column):
            reading = f"{column} holds many different numbers, so it is learned as a value."
            say(Remark.of(reading, "If they number classes, use --class-label."))
        return Wanted(column, level, is_value)

    wanted = [labelled(name, "case") for name in choices.label]
    wanted += [labelled(name, "slide") for name in choices.slide_label]
    wanted += [Wanted(table.require(name)) for name in choices.class_label]
    wanted += [Wanted(table.require(name), is_value=True) for name in choices.value]
    for pair in choices.survival:
        time, _, event = pair.partition(",")
        if not event or "," in event.partition("=")[0]:
            raise MoozyError(f"--survival {pair} is not two columns, as in os_days,os_event.")
        wanted.append(Wanted(survival_columns(table, time, event)))
    return list(dict.fromkeys(wanted))


def _usual_tasks(table: Table) -> list[Wanted]:
    """Take each pair of columns such as os_days and os_event, and every other that is a label."""
    wanted = [Wanted(pair, is_named=False) for pair in usual_survival_columns(table)]
    paired = {name for pair in usual_survival_columns(table) for name in pair.names}
    for column in (column for column in label_columns(table) if column not in paired):
        # A time whose events are not known is censored, and an ID is no measurement.
        is_value = is_continuous(table.texts(column)) and not _NO_MEASUREMENT.search(column)
        wanted.append(
            Wanted(column, is_value=is_value and not is_site_column(column), is_named=False)
        )
    return wanted
