"""Split a file into rows of cells, in each way that it can be read, before a header is known."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.tables.numbers import unambiguous
from napari_moozy.tables.text import tidied

_SEPARATORS = ",;\t|"
_SPACED_AS_BY_R = re.compile(r'"[^"]*" "')


class Row(NamedTuple):
    """A row has its number as an editor shows it. One of a text file has the lines it lies on."""

    number: int
    cells: list[str]
    source: Sequence[str] = ()


@dataclass(frozen=True)
class Sheet:
    """A sheet is the filled rows of a worksheet, or of a text that is split at one separator."""

    rows: list[Row]
    separator: str = ""
    title: str = ""


def text_sheets(text: str) -> list[Sheet]:
    """Split a text at each separator that it may use."""
    separators = [mark for mark in _SEPARATORS if mark in text] or [","]
    if _SPACED_AS_BY_R.match(text):
        separators.append(" ")
    return [_split(text, separator) for separator in separators]


def _split(text: str, separator: str) -> Sheet:
    """Split a text at one separator. A quote that is never closed takes all that follows it."""
    # The added line shows a quote that is left open on the last one.
    lines = [*io.StringIO(text, newline=""), "\n"]
    csv.field_size_limit(max(csv.field_size_limit(), len(text) + 1))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    for cells in reader:
        if any(tidy := list(map(tidied, cells))) or reader.line_num > start + 1:
            rows.append(Row(start + 1, tidy, lines[start : reader.line_num]))
        start = reader.line_num
    return Sheet(rows, separator)


def workbook_sheets(contents: bytes, path: Path) -> list[Sheet]:
    """Read the values of each visible sheet of an xlsx file."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(contents), read_only=True, data_only=True)
            return [
                _worksheet(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"
            ]
    except Exception as error:  # zip and XML damage raise many types
        raise MoozyError(
            f"{path} is not a workbook that can be read. Save it again, as xlsx."
        ) from error


def _worksheet(sheet: Any) -> Sheet:
    """Keep the rows and columns that hold a value. A format alone can lie a million rows away."""
    sheet.reset_dimensions()
    rows = enumerate(sheet.iter_rows(), 1)
    filled = {number: texts for number, cells in rows if cells and (texts := _texts(cells))}
    columns = sorted({column for texts in filled.values() for column in texts})
    kept = [Row(number, [texts.get(at, "") for at in columns]) for number, texts in filled.items()]
    return Sheet(kept, title=sheet.title)


def _texts(cells: Iterable[Any]) -> dict[int, str]:
    """Give the text of each filled cell, by its column."""
    return {cell.column: text for cell in cells if cell.value is not None and (text := _text(cell))}


def _text(cell: Any) -> str:
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        # This is an ID that only its format gives leading zeros.
        return str(cell.value).zfill(len(cell.number_format))
    return unambiguous(cell.value) if isinstance(cell.value, float) else tidied(str(cell.value))
