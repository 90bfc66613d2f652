"""Read a table's label cells, naming the row of anything wrong."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.tables.read import Table, column_key, commonest_spellings

Say = Callable[[str], None]
_EVENT_WORDS = {"dead": 1, "deceased": 1, "alive": 0, "living": 0}
_FLAG_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_MAX_LISTED = 8


class Outcome(NamedTuple):
    """An outcome is a time of follow-up, which ended in the event or else was censored."""

    time: float
    event: bool


Label = str | Outcome


def class_labels(table: Table, column: str, say: Say) -> list[Label | None]:
    """Read a column of classes, joining the spellings of each, and saying so."""
    texts = table.texts(column)
    spellings = commonest_spellings(texts)
    if len(set(spellings.values())) < len(spellings):
        merged = (f"{text} as {chosen}" for text, chosen in spellings.items() if text != chosen)
        say(f"{table.path}: in {column}, read {listed(merged)}.")
    return [None if text is None else spellings[text] for text in texts]


def marks_censoring(event_column: str) -> bool:
    """Tell whether a column's name says that its 1 means no event."""
    return "censor" in re.sub("(un|not|non)-?censor", "", column_key(event_column))


def outcomes(table: Table, time_column: str, event_column: str) -> list[Label | None]:
    """Read each row's survival outcome, or None where its time or its event is missing."""
    censors = marks_censoring(event_column)
    labels: list[Label | None] = []
    cells = zip(table.numbers(time_column), table.texts(event_column), strict=True)
    for row, (time, text) in enumerate(cells):
        where = f"{table.where(row)}: {event_column}"
        event = None if text is None else _event(text, censors, where)
        if event is not None and time is not None and time < 0:
            raise MoozyError(
                f"{table.where(row)}: {time_column} is negative ({time:g}). Correct it or clear it."
            )
        labels.append(None if event is None or time is None else Outcome(time, event))
    return labels


def first_conflict(keys: Iterable[Hashable], values: Sequence[object]) -> list[int]:
    """Find the first two rows that give one key two values. None is no key and no value."""
    first_row: dict[Hashable, int] = {}
    for row, (key, value) in enumerate(zip(keys, values, strict=True)):
        if None not in (key, value) and values[first_row.setdefault(key, row)] != value:
            return [first_row[key], row]
    return []


def rows_listed(table: Table, rows: Sequence[int]) -> str:
    """Word some rows by the numbers that the user sees, as in "rows 2, 4"."""
    numbers = listed(str(table.lines[row]) for row in rows)
    return f"rows {numbers}" if len(rows) > 1 else f"row {numbers}"


def listed(items: Iterable[str]) -> str:
    """Join the first few items with commas, and count the rest."""
    every = list(items)
    more = f" and {len(every) - _MAX_LISTED:,} more" if len(every) > _MAX_LISTED else ""
    return ", ".join(every[:_MAX_LISTED]) + more


def _event(text: str, censors: bool, where: str) -> bool | None:
    word = text.casefold().rpartition(":")[2]  # cBioPortal writes 1:DECEASED.
    if word in _EVENT_WORDS:
        return bool(_EVENT_WORDS[word])
    try:
        flag = _FLAG_WORDS[word] if word in _FLAG_WORDS else float(text.replace(",", "."))
    except ValueError:
        flag = 2
    if flag < 0:  # The authors' mark for a missing outcome.
        return None
    if flag not in (0, 1):
        raise MoozyError(f"{where} is {text}. An event is 1 or 0: check the columns and the cell.")
    return bool(flag) != censors
