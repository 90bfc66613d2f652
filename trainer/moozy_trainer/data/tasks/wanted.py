"""Choose the columns of a clinical table that tasks are made from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from napari_moozy.errors import MoozyError
from napari_moozy.tables.columns import CASE_COLUMNS, SLIDE_COLUMNS
from napari_moozy.tables.splits import split_columns
from napari_moozy.tables.survival import SurvivalColumns, survival_columns, usual_survival_columns
from napari_moozy.tables.table import Table


@dataclass(frozen=True)
class Wanted:
    """A task is to be made from a column of classes, or from columns of times and events."""

    source: str | SurvivalColumns
    level: Literal["case", "slide"] = "case"

    @property
    def is_survival(self) -> bool:
        """This tells a task of survival from one of classes."""
        return isinstance(self.source, SurvivalColumns)

    @property
    def name(self) -> str:
        """A task is called after its column, without a unit of time: os_days gives os."""
        if isinstance(self.source, str):
            return self.source
        return (
            re.sub(r"(?i)[\s_.(]*(days|months|years|time)\)?$", "", self.source.time) or "survival"
        )


def named_tasks(
    table: Table, labels: Sequence[str], slide_labels: Sequence[str], survival: Sequence[str]
) -> list[Wanted]:
    """Find the columns that the user named."""
    if slide_labels and not table.slide_column:
        raise table.lacking("of slides, which a slide's label needs", "slide_column")
    wanted = [Wanted(column) for column in map(table.require, labels)]
    wanted += [Wanted(column, "slide") for column in map(table.require, slide_labels)]
    for pair in survival:
        time, _, event = pair.partition(",")
        if not event or "," in event.partition("=")[0]:
            raise MoozyError(f"--survival {pair} is not two columns, as in os_days,os_event.")
        wanted.append(Wanted(survival_columns(table, time, event)))
    return list(dict.fromkeys(wanted))


def usual_tasks(table: Table) -> list[Wanted]:
    """Take each pair of columns such as os_days and os_event, and every other column as classes."""
    pairs = list(usual_survival_columns(table))
    used = {table.case_column, table.slide_column, "", *split_columns(table)}
    used |= {table.find(name) for name in (*CASE_COLUMNS, *SLIDE_COLUMNS)}
    used |= {name for pair in pairs for name in pair.names}
    others = (table.require(column) for column in table.header if column not in used)
    return [*map(Wanted, pairs), *map(Wanted, others)]
