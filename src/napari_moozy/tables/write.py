"""Write tables that a spreadsheet opens without running any cell as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA = re.compile(r"\s*=|[@\t\r\n]|[+-](?![\d.,]+(e[+-]?\d+)?$)")


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """Write rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    for row in rows:
        csv.writer(text).writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)
    # Excel needs the mark to read other letters, and many scripts trip over it.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig", "replace")


def from_cell(cell: str) -> str:
    """Take off the apostrophe that ``csv_bytes`` added."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and bool(_FORMULA.match(cell.lstrip("'")))
