"""Keep the areas of taught tissue classes in a cohort, and add them to its labels as columns."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.atomic import write_file
from napari_moozy.tables.columns import column_key
from napari_moozy.tables.read import read_own_table
from napari_moozy.tables.table import Table
from napari_moozy.tables.write import csv_bytes, from_cell

TISSUE_TABLE = "tissue.csv"
SHARE, MM2, LEVEL = " share", " mm2", " high or low"  # These follow a class's name.
_CASE, _STAMP, _NOTICE = "case_id", "stamp", "notice"


class MeasuredCase(NamedTuple):
    """This is one case's row. The stamp joins the keys of its analysis, slides and classifier."""

    stamp: str
    numbers: dict[str, float | None]  # by column
    notice: str


def write_tissue_table(folder: Path, cases: Mapping[str, MeasuredCase]) -> None:
    """Write the areas of the cases, which all have the same columns."""
    columns = [*next(iter(cases.values())).numbers]
    rows = [(name, *case.numbers.values(), case.stamp, case.notice) for name, case in cases.items()]
    write_file(folder / TISSUE_TABLE, csv_bytes([(_CASE, *columns, _STAMP, _NOTICE), *rows]))


def read_tissue_table(folder: Path) -> dict[str, MeasuredCase]:
    """Read the areas of the cases, if any were measured."""
    if not (path := folder / TISSUE_TABLE).exists():
        return {}
    try:
        table = read_own_table(path)
        names, stamps, notices = map(table.cells, map(table.require, (_CASE, _STAMP, _NOTICE)))
        titles = [title for title in table.header if title.endswith((SHARE, MM2))]
        columns = {from_cell(title): table.numbers(title) for title in titles}
    except MoozyError as error:
        raise MoozyError(
            f"{path} is not a table of tissue areas as it was written. Move it away, and apply the "
            "classifier again."
        ) from error
    cases = {}
    for row, name in enumerate(map(from_cell, names)):
        numbers = {title: column[row] for title, column in columns.items()}
        cases[name] = MeasuredCase(stamps[row], numbers, notices[row])
    return cases


def with_tissue_columns(labels: Table, cases: Mapping[str, MeasuredCase]) -> Table:
    """Add each area and share, and whether a share is above the cohort's median."""
    columns: dict[str, dict[str, str]] = {}
    for title in next(iter(cases.values())).numbers if cases else ():
        numbers = {name: case.numbers[title] for name, case in cases.items()}
        known = {name: number for name, number in numbers.items() if number is not None}
        columns[title] = {name: f"{number:.6f}" for name, number in known.items()}
        if title.endswith(SHARE) and known:
            middle = median(known.values())
            levels = {name: "high" if share > middle else "low" for name, share in known.items()}
            columns[title.removesuffix(SHARE) + LEVEL] = levels
    taken = set(map(column_key, labels.header))
    titles = [f"{title} (taught)" if column_key(title) in taken else title for title in columns]
    rows = [
        [*row, *(column.get(name, "") for column in columns.values())]
        for name, row in zip(labels.cells(_CASE), labels.rows, strict=True)
    ]
    return replace(labels, header=[*labels.header, *titles], rows=rows)
