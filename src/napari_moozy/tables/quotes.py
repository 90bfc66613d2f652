"""Find the quotation marks that were typed as text, and that swallow the cells after them.

A stray one that is never closed is easy to see. Two of them, such as ditto marks, make valid CSV:
one cell that runs from the first to the second. What gives that cell away is that it holds the
separators of the rows that it swallowed. A real note's commas have spaces after them.
"""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.tables.sheets import Row


def require_no_stray_quote(rows: Sequence[Row], separator: str, path: Path) -> None:
    """Refuse a text table in which a quote hides cells or rows. ``rows`` begin with the header."""
    unquoted = (row.source[0] for row in rows if '"' not in row.source[0])
    is_spaced = any(f"{separator} " in line for line in unquoted)
    dividing = re.compile(re.escape(separator) + ("" if is_spaced else r"(?! (?!\s*$))"))
    width = len(rows[0].cells)
    widths = [len(row.cells) for row in rows if len(row.source) == 1] or [width]
    narrowest, widest = min(widths), max(widths)
    for row in rows:
        if len(row.source) > 1:
            fits = narrowest <= len(row.cells) <= widest
            is_stray = not fits or _hides_rows(row, separator, dividing)
        else:  # Quotes in two cells of one row enclose the separators that the row then lacks.
            lacking = width - len(row.cells)
            is_stray = (
                lacking > 0 and '"' in row.source[0] and _hides_cells(row, separator, lacking)
            )
        if is_stray:
            raise MoozyError(
                f'{path}, row {row.number} has a quotation mark (") that is not closed within its '
                "cell, so what follows it would be lost. Remove it, write out any ditto marks, or "
                "save the table as xlsx."
            )


def _hides_rows(row: Row, separator: str, dividing: re.Pattern[str]) -> bool:
    """Tell whether a row that lies on several lines is really several rows."""

    def separators_in(line: str) -> int:
        return line.count(separator) if dividing.search(line) else 0

    try:
        cells = _untrimmed(row, separator, strict=True)
    except csv.Error:  # The quote is never closed, or is closed in the middle of a cell.
        return True
    for column, cell in enumerate(cells):
        first, *others = re.split("\r\n?|\n", cell)
        if not others:
            continue
        # The first line would be the rest of one row, and the last line the start of another.
        after, before = separators_in(first), separators_in(others[-1])
        ends_a_row = after > 0 and after == len(cells) - 1 - column
        if ends_a_row or (before >= column and (column or after or len(cells) == 1)):
            return True
        if any(separators_in(line) >= max(len(cells) - 1, 1) for line in others):
            return True
    return False


def _hides_cells(row: Row, separator: str, lacking: int) -> bool:
    """Tell whether the cells that a short row lacks lie within quotes, and are not just blank."""
    cells = [cell.strip(" ") for cell in _untrimmed(row, separator)]
    is_ditto = any(cell.startswith(separator) and cell.endswith(separator) for cell in cells)
    return is_ditto or sum(cell.count(separator) for cell in cells) == lacking


def _untrimmed(row: Row, separator: str, strict: bool = False) -> list[str]:
    return next(csv.reader(row.source, delimiter=separator, skipinitialspace=True, strict=strict))
