"""Hold a table that has been read, and give its columns as texts or as numbers."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.options import USUAL_TABLE, TableOptions
from napari_moozy.tables.columns import PATIENT_COLUMNS, column_key
from napari_moozy.tables.numbers import decimal_marks, number_in
from napari_moozy.tables.wording import Say, counted, listed

_MISSING = re.compile(
    r"|n[/.]?a\.?|nan|nat|null|<(na|null)>|\\n|[.?]|'?--?|not (reported|applicable|available)"
    r"|\[(not [a-z ]+|unknown|discrepancy|pending)\]",  # TCGA's
    re.IGNORECASE,
)
# A spreadsheet's failed formula, in any language: #REF!, #WERT!, #¿NOMBRE?, #N/A, Err:502, ####.
_ERROR = re.compile(
    r"#[¡¿]?[^\W\d][\w/. ]*[!?]|#(\w/\w|nv|getting_data|saknas|n/a n/a|#+)|err:\d{3}", re.IGNORECASE
)
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?e\+\d\d", re.IGNORECASE)
_DITTO_MARKS = frozenset(['"', "''", "〃", "”", "″"])
_SCORE = re.compile(r"\d?\++|\+/-|±")


def is_error(text: str) -> bool:
    """Tell whether a cell holds a spreadsheet's error, such as #REF!."""
    return bool(_ERROR.fullmatch(text))


def is_missing(text: str) -> bool:
    """Tell whether a cell has no value: it is blank or an error, or says so, as NA does."""
    return bool(_MISSING.fullmatch(text)) or is_error(text)


@dataclass(frozen=True)
class Table:
    """A table holds trimmed text. ``lines`` are the rows' numbers as an editor shows them."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    case_column: str | None = None
    slide_column: str | None = None
    options: TableOptions = USUAL_TABLE  # that it was read with

    @property
    def patient_column(self) -> str | None:
        """This column ties together the cases of one patient, if the table has such a one."""
        others = (self.find(name) for name in PATIENT_COLUMNS)
        return next((name for name in others if name not in (None, self.case_column)), None)

    @cached_property
    def _titles_by_key(self) -> dict[str, list[str]]:
        titles: dict[str, list[str]] = {}
        for title in self.header:
            titles.setdefault(column_key(title), []).append(title)
        return titles

    def where(self, row: int) -> str:
        """Word the file and the row, to begin a message."""
        return f"{self.path}, row {self.lines[row]}"

    def rows_listed(self, rows: Sequence[int]) -> str:
        """Word some rows by the numbers that the user sees, as in "rows 2, 4"."""
        numbers = listed(str(self.lines[row]) for row in rows)
        return f"rows {numbers}" if len(rows) > 1 else f"row {numbers}"

    def find(self, *names: str) -> str | None:
        """Give the header of the first of these columns that the table has."""
        for name in names:
            found = self._titles_by_key.get(column_key(name), [])
            if len(found) > 1:  # R tells x1 and x.1 apart.
                marks = re.findall("[.-]", name)
                found = [title for title in found if re.findall("[.-]", title) == marks] or found
            if len(found) > 1:
                raise MoozyError(f"{self.path} has two columns called {found[0]}. Rename one.")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> str:
        """Find one of these columns, or refuse the table."""
        if column := self.find(*names):
            return column
        raise self.lacking(" or ".join(names))

    def lacking(self, wanted: str, *settings: str) -> MoozyError:
        """Make the refusal of a table that lacks a column, which lists those that it has."""
        return MoozyError(
            f"{self.path} has no column {wanted}. Add or rename one; it has "
            f"{', '.join(filter(None, self.header[:12]))}{'…' if len(self.header) > 12 else ''}.",
            settings=settings,
        )

    def with_columns(self, columns: Mapping[str, Sequence[str]], source: str) -> "Table":
        """Add columns that were made from ``source``, and refuse a name that is taken."""
        if taken := next(filter(None, map(self.find, columns)), None):
            raise MoozyError(f"{source} adds a column {taken}, which {self.path} has. Rename one.")
        rows = [
            [*row, *(cells[at] for cells in columns.values())] for at, row in enumerate(self.rows)
        ]
        return replace(self, header=[*self.header, *columns], rows=rows)

    def cells(self, column: str) -> list[str]:
        """Give a column's cells as they are written."""
        index = self.header.index(column)
        return [row[index] for row in self.rows]

    def texts(self, column: str) -> list[str | None]:
        """Give a column's cells, with None for those that are missing."""
        cells = self.cells(column)
        missing = set(filter(is_missing, set(cells)))
        if any(map(_SCORE.fullmatch, set(cells))):  # Then "-" is a score too.
            missing.discard("-")
        return [None if cell in missing else cell for cell in cells]

    def numbers(self, column: str, below: float = math.inf) -> list[float | None]:
        """Read a column of numbers, with decimal points or commas.

        1,234 is read only if the other cells, or the bound ``below``, show which it is.
        """
        cells = self.texts(column)
        marks = decimal_marks(filter(None, cells))
        if not marks and below <= 1000:
            marks = {mark for text in cells for mark in ".," if mark in (text or "")}
        return [
            None if text is None else number_in(text, marks, f"{self.where(row)}: {column}")
            for row, text in enumerate(cells)
        ]

    def report_missing(self, column: str, say: Say) -> None:
        """Say which of a column's cells are taken as blank although something is in them."""
        pairs = zip(self.cells(column), self.texts(column), strict=True)
        if written := Counter(cell for cell, text in pairs if cell and text is None):
            say(f"{self.path}: in {column}, read {counted(written)} as no value.")

    def error_rows(self, column: str) -> list[int]:
        """Give the rows in which a column holds a spreadsheet's error."""
        return [row for row, cell in enumerate(self.cells(column)) if is_error(cell)]

    def require_no_dittos(self, column: str) -> None:
        """Refuse ditto marks, which would be read as a name or a class of their own."""
        if rows := [row for row, cell in enumerate(self.cells(column)) if cell in _DITTO_MARKS]:
            raise MoozyError(
                f"{self.path}, {self.rows_listed(rows)}: {column} is a ditto mark. Write it out."
            )

    def require_intact_names(self, column: str) -> None:
        """Refuse IDs that are lost, as they would merge patients or split one."""
        self.require_no_errors(column)
        self.require_no_dittos(column)
        for row, cell in enumerate(self.cells(column)):
            if _ROUNDED_ID.fullmatch(cell):
                raise MoozyError(
                    f"{self.where(row)}: {column} is {cell}, a long ID that a spreadsheet has "
                    "rounded. Copy the IDs from their source into a column formatted as text."
                )

    def require_no_errors(self, column: str) -> None:
        """Refuse a spreadsheet's error in a column where a blank would mean something."""
        if rows := self.error_rows(column):
            raise MoozyError(
                f"{self.path}, {self.rows_listed(rows)}: {column} is "
                f"{self.cells(column)[rows[0]]}. Correct the formula, or type the value."
            )


def first_conflict(keys: Iterable[Hashable], values: Sequence[object]) -> list[int]:
    """Find the first two rows that give one key two values. None is no key and no value."""
    first_row: dict[Hashable, int] = {}
    for row, (key, value) in enumerate(zip(keys, values, strict=True)):
        if None not in (key, value) and values[first_row.setdefault(key, row)] != value:
            return [first_row[key], row]
    return []
