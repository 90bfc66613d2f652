"""Write tables that a spreadsheet opens without running any cell as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

_FORMULA = re.compile(r"\s*=|[@\t\r\n]|[+-](?![\d.,]+(e[+-]?\d+)?$)")
# A spreadsheet that splits at semicolons or tabs does not see our quotes, so for it a new cell
# begins after each of those, and after each line break.
_AFTER_SPLIT = r"(?<=[;\t\r\n])"
_FORMULA_AHEAD = r"""(?=(?:['"]|[^\S\t\r\n])*[=@+-])"""
_INNER_FORMULA = re.compile(_AFTER_SPLIT + _FORMULA_AHEAD)
_INNER_APOSTROPHE = re.compile(f"{_AFTER_SPLIT}'{_FORMULA_AHEAD}")


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """Write rows as CSV, with an apostrophe wherever a spreadsheet could find a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [_to_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    # Excel needs the mark to read other letters, and many scripts trip over it.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig", "replace")


def from_cell(cell: str) -> str:
    """Take out the apostrophes that ``csv_bytes`` added, in this release or in the first."""
    if not cell.startswith("'"):
        return cell
    original = _INNER_APOSTROPHE.sub("", cell[1:])
    if _to_cell(original) == cell:
        return original
    return cell[1:] if _is_formula(cell) else cell  # The first release guarded only the start.


@lru_cache(maxsize=256)  # A table of patches repeats a few long texts in every row.
def _to_cell(text: str) -> str:
    """Guard a text. The first apostrophe also tells ``from_cell`` that inner ones may be ours."""
    guarded, inner_formulas = _INNER_FORMULA.subn("'", text)
    return f"'{guarded}" if inner_formulas or _is_formula(text) else text


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text.lstrip("'")))
