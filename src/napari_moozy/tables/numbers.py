"""Read numbers that are written with decimal points or with decimal commas."""

import math
import re
from collections.abc import Iterable

from napari_moozy.errors import MoozyError

_WIDE_POINT = "\N{FULLWIDTH FULL STOP}"  # as East Asian keyboards type it; float reads their digits
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_STARTS_AS_NUMBER = re.compile(r"[-+\N{MINUS SIGN}<>≤≥~]?\s*[.,]?\d")
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,\s']+(e[-+]?\d+)?", re.IGNORECASE)
_MOST_NUMBERED_CLASSES = 10


def is_meant_as_numbers(cells: Iterable[str | None]) -> bool:
    """Tell a column of numbers, even with a stray text in it, which reading it will refuse."""
    texts = list(filter(None, cells))
    plain = sum(bool(_NUMBER.fullmatch(text)) for text in texts)
    with_digits = set(filter(_STARTS_AS_NUMBER.match, texts))
    return plain > len(texts) / 2 or (plain > 0 and len(with_digits) > _MOST_NUMBERED_CLASSES)


def is_continuous(cells: Iterable[str | None]) -> bool:
    """Tell a column of measurements from one of classes, which may be numbered from 0 or 1."""
    texts = list(filter(None, cells))
    distinct = {re.sub(r"[.,]0+$", "", text) for text in texts}
    numberings = (set(map(str, range(first, first + len(distinct)))) for first in (0, 1))
    is_many = len(distinct) > _MOST_NUMBERED_CLASSES
    return is_many and distinct not in numberings and is_meant_as_numbers(texts)


def unambiguous(number: float) -> str:
    """Write a number so that its point cannot be taken for a thousands separator."""
    return f"{number}0" if _GROUPED.fullmatch(str(number)) else str(number)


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
    digits = re.sub(r"(?<=\d)[\s'](?=\d{3})", "", text.replace(_WIDE_POINT, "."))
    digits = digits.replace("\N{MINUS SIGN}", "-")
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
