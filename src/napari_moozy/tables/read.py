"""Read tables as people save them: CSV, TSV and xlsx, in any common encoding and layout."""

import codecs
import csv
import io
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_moozy.errors import MoozyError, require_file

PATIENT_COLUMNS = ("case_id", "patient", "patient_id", "case")
SLIDE_COLUMNS = ("filename", "slide_id", "slide", "wsi")

_DELIMITERS = ",;\t|"
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "--", "'--", "not reported"}
_TCGA_MISSING = re.compile(r"\[(not [a-z ]+|unknown|discrepancy)\]")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_SCORE = re.compile(r"\d?\++|\+/-|±")
_Lines = list[tuple[int, list[str]]]


def column_key(name: str) -> str:
    """Give the form that column names match in: without letter case, spaces or underscores."""
    return re.sub(r"[\s_]+", "", name).casefold()


def is_missing(text: str) -> bool:
    """Tell whether a cell is blank, or says so, as in NA or TCGA's [Not Available]."""
    return text.casefold() in _MISSING or bool(_TCGA_MISSING.fullmatch(text.casefold()))


@dataclass(frozen=True)
class Table:
    """A table holds trimmed text. ``lines`` are the rows' numbers as an editor shows them."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def where(self, row: int) -> str:
        """Word the file and the row, to begin a message."""
        return f"{self.path}, row {self.lines[row]}"

    def find(self, *names: str) -> str | None:
        """Give the header of the first of these columns that the table has."""
        keys = [column_key(title) for title in self.header]
        for key in (column_key(name) for name in names):
            if keys.count(key) > 1:
                twice = self.header[keys.index(key)]
                raise MoozyError(f"{self.path} has two columns called {twice}. Rename one.")
            if key in keys:
                return self.header[keys.index(key)]
        return None

    def require(self, *names: str) -> str:
        """Find one of these columns, or refuse the table."""
        if column := self.find(*names):
            return column
        raise MoozyError(
            f"{self.path} has no column {' or '.join(names)}. Add or rename one; it has "
            f"{', '.join(filter(None, self.header[:12]))}{'…' if len(self.header) > 12 else ''}."
        )

    def texts(self, column: str) -> list[str | None]:
        """Give a column's cells, with None for those that are missing."""
        index = self.header.index(column)
        cells = [row[index] for row in self.rows]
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


def read_table(
    path: Path,
    known_columns: Iterable[str] = (*PATIENT_COLUMNS, *SLIDE_COLUMNS),
    blank_corner: bool = False,
) -> Table:
    """Read a table whose header is the first row with one of ``known_columns``.

    Titles above it are skipped. With ``blank_corner``, a matrix may also begin with an empty cell,
    as R and pandas write it.
    """
    require_file(path)
    known = set(map(column_key, known_columns))
    contents = path.read_bytes()
    is_workbook = contents.startswith(b"PK")
    readings = _sheets(contents, path) if is_workbook else _splittings(contents, path)
    found = [lines[start:] for lines in readings if (start := _header_at(lines, known)) is not None]
    if blank_corner and not found:
        found = [lines[start:] for lines in readings if (start := _corner_at(lines)) is not None]
    if not found:
        raise MoozyError(
            f"{path} has no header row with a column called {', '.join(known_columns)}. Add or "
            "rename one."
        )
    if len(found) > 1 and is_workbook:
        raise MoozyError(f"{path} has several sheets that could be the table. Keep only one.")
    (_, header), *body = max(found, key=lambda lines: len(lines[0][1]))
    body = [(line, cells) for line, cells in body if any(cells) and cells != header]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise MoozyError(
                f"{path}, row {line} has more cells than the header. Put quotes around values "
                "that hold the separator."
            )
    if not body:
        raise MoozyError(f"{path} has a header but no rows. Check that it is the right file.")
    rows = [cells + [""] * (len(header) - len(cells)) for _, cells in body]
    return Table(path, header, rows, [line for line, _ in body])


def commonest_spellings(labels: Sequence[str | None]) -> dict[str, str]:
    """Map each label to one spelling, so that "Yes" and "yes", or 1 and 1.0, are one class."""
    as_written = Counter(label for label in labels if label is not None)
    counts: Counter[str] = Counter()
    for label, count in as_written.items():
        counts[_whole(label)] += count
    chosen: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        chosen.setdefault(_folded(label), label)
    return {label: chosen[_folded(_whole(label))] for label in as_written}


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _whole(label: str) -> str:
    number = re.fullmatch(r"(-?\d+)[.,]0{1,2}", label)
    return number[1] if number else " ".join(label.split())


def _header_at(lines: _Lines, known: set[str]) -> int | None:
    headers = (at for at, (_, cells) in enumerate(lines) if known & set(map(column_key, cells)))
    return next(headers, None)


def _corner_at(lines: _Lines) -> int | None:
    headers = (at for at, (_, cells) in enumerate(lines) if any(cells[1:2]) and not cells[0])
    return next(headers, None)


def _splittings(contents: bytes, path: Path) -> list[_Lines]:
    """Split the text at each separator that it may use."""
    text = _decoded(contents)
    splittings = []
    for mark in [mark for mark in _DELIMITERS if mark in text] or ",":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True)
        with suppress(csv.Error):
            splittings.append([(reader.line_num, list(map(_clean, cells))) for cells in reader])
    if not splittings or "\0" in text:
        raise MoozyError(f"{path} is not a table that can be read. Save it as CSV or xlsx.")
    return splittings


def _decoded(contents: bytes) -> str:
    if contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return contents.decode("utf-16", errors="replace")
    if b"\0" in contents[:2]:
        return contents.decode("utf-16-le" if contents[0] else "utf-16-be", errors="replace")
    try:
        return contents.decode("utf-8-sig")
    except UnicodeDecodeError:
        return contents.decode("cp1252", errors="replace")


def _sheets(contents: bytes, path: Path) -> list[_Lines]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(contents), data_only=True)
        return [
            [(line, [*map(_cell_text, row)]) for line, row in enumerate(sheet.iter_rows(), 1)]
            for sheet in book.worksheets
        ]
    except Exception as error:  # zip and XML damage raise many types
        raise MoozyError(f"{path} is not a workbook that can be read. Save it again.") from error


def _cell_text(cell: object) -> str:
    value, shown_as = getattr(cell, "value", None), getattr(cell, "number_format", "")
    if isinstance(value, int) and re.fullmatch("0+", shown_as):
        return str(value).zfill(len(shown_as))  # An ID that only its format gives leading zeros.
    if isinstance(value, float) and _GROUPED.fullmatch(str(value)):
        return f"{value}0"
    return "" if value is None else _clean(str(value))


def _clean(cell: str) -> str:
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFC", cell).replace("\ufeff", "").replace("\u200b", "").strip()


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Give the marks that these numbers show to be decimal ones."""
    return set(filter(None, map(_decimal_mark, texts)))


def _decimal_mark(text: str) -> str | None:
    """Give the mark that a number shows to be the decimal one, if it shows that."""
    marks = re.findall("[.,]", text)
    if not marks or _GROUPED.fullmatch(text):
        return None
    return {".": ",", ",": "."}[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1]


def number_in(text: str, marks: set[str], where: str) -> float:
    """Read one number, given its column's decimal ``marks``. ``where`` begins a refusal."""
    digits = re.sub(r"(?<=\d)[\s'](?=\d{3})", "", text).replace("\N{MINUS SIGN}", "-")
    if len(marks) > 1 or (not marks and _GROUPED.fullmatch(digits)):
        raise MoozyError(
            f"{where} is {text}, and the column does not show whether its points and commas "
            "mark decimals or thousands. Write its numbers alike, with no thousands separator."
        )
    decimal = "," if "," in marks else "."
    try:
        number = float(digits.replace("." if decimal == "," else ",", "").replace(decimal, "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise MoozyError(f"{where} is {text}, which is not a number. Correct it or clear it.")
    return number
