"""List what a spreadsheet has that a model could learn, with the counts of its classes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.options import TableOptions
from napari_moozy.tables.classes import class_labels
from napari_moozy.tables.columns import is_site_column
from napari_moozy.tables.numbers import is_continuous
from napari_moozy.tables.read import read_case_table
from napari_moozy.tables.splits import label_columns
from napari_moozy.tables.survival import read_outcomes, usual_survival_columns
from napari_moozy.tables.table import Table, first_conflict
from napari_moozy.tables.wording import counted

_MOST_RARE_CLASSES = 10


class LabelChoice(NamedTuple):
    """This is something to learn: its name, its counts in words, and the trainer's argument."""

    name: str
    counts: str
    argument: str


def label_choices(path: Path, options: TableOptions) -> list[LabelChoice]:
    """Read a table, and give a choice for each survival outcome and for each other column."""
    return list(_choices(read_case_table(path, options, lambda _: None)))


def _choices(table: Table) -> Iterator[LabelChoice]:
    cases = table.texts(str(table.case_column or table.slide_column))
    paired = set()
    for pair in usual_survival_columns(table):
        with suppress(MoozyError):  # Its columns can still be chosen by hand, and then say why.
            outcomes, _ = read_outcomes(table, pair, lambda _: None)
            events = {case: it.event for case, it in zip(cases, outcomes, strict=True) if it}
            counts = f"{sum(events.values()):,} events among {len(events):,} cases"
            name = f"{pair.time} with {pair.event}"
            yield LabelChoice(name, counts, f"--survival={pair.time},{pair.event}")
            paired.update(pair.names)
    for column in (column for column in label_columns(table) if column not in paired):
        try:
            labels = class_labels(table, column, lambda _: None)
        except MoozyError as error:
            yield LabelChoice(column, str(error), f"--label={column}")
            continue
        is_of_slides = bool(table.slide_column and first_conflict(cases, labels))
        samples = range(len(labels)) if is_of_slides else cases
        given = {sample: label for sample, label in zip(samples, labels, strict=True) if label}
        sizes = Counter(given.values())
        counts = counted(sizes)
        if is_continuous(labels) and not is_site_column(column):
            counts = _range_of(table, column)
        elif len(sizes) > max(_MOST_RARE_CLASSES, len(given) / 2):
            continue  # It is free text.
        if is_of_slides:
            yield LabelChoice(column, f"for single slides; {counts}", f"--slide-label={column}")
        elif given:
            yield LabelChoice(column, counts, f"--label={column}")


def _range_of(table: Table, column: str) -> str:
    try:
        numbers = [number for number in table.numbers(column) if number is not None]
    except MoozyError as error:
        return str(error).removeprefix(f"{table.path}, ")
    return f"numbers from {min(numbers):g} to {max(numbers):g}"
