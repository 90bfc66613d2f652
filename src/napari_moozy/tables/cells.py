"""Read a table's label cells, naming the row of anything wrong."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.tables.read import Table, column_key, commonest_spellings

Say = Callable[[str], None]
_EVENT_WORDS = {"dead": 1, "deceased": 1, "alive": 0, "living": 0}
_FLAG_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_MAX_LISTED = 8


class Outcome(NamedTuple):
    time: float
    event: bool


Label = str | Outcome


def class_labels(table: Table, column: str, say: Say) -> list[Label | None]:
    texts = table.texts(column)
    spellings = commonest_spellings(texts)
    if len(set(spellings.values())) < len(spellings):
        merged = (f"{text} as {chosen}" for text, chosen in spellings.items() if text != chosen)
        say(f"{table.path}: in {column}, read {listed(merged)}.")
    return [None if text is None else spellings[text] for text in texts]


def marks_censoring(event_column: str) -> bool:
    """Whether the column's name says that its 1 means no event."""
    return "censor" in re.sub("(un|not|non)-?censor", "", column_key(event_column))


def outcomes(table: Table, time_column: str, event_column: str) -> list[Label | None]:
    censors = marks_censoring(event_column)
    labels: list[Label | None] = []
    cells = zip(table.numbers(time_column), table.texts(event_column), strict=True)
    for row, (time, text) in enumerate(cells):
        event = (
            None if text is None else _event(text, censors, f"{table.where(row)}: {event_column}")
        )
        if event is not None and time is not None and time < 0:
            raise MoozyError(
                f"{table.where(row)}: {time_column} is negative ({time:g}). Correct it or clear it."
            )
        labels.append(None if event is None or time is None else Outcome(time, event))
    return labels


def rows_listed(table: Table, rows: Sequence[int]) -> str:
    return f"row{'s' * (len(rows) > 1)} {listed(str(table.lines[row]) for row in rows)}"


def listed(items: Iterable[str]) -> str:
    every = list(items)
    more = f" and {len(every) - _MAX_LISTED:,} more" if len(every) > _MAX_LISTED else ""
    return ", ".join(every[:_MAX_LISTED]) + more


def _event(text: str, censors: bool, subject: str) -> bool | None:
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
        raise MoozyError(
            f"{subject} is {text}. An event is 1 or 0: check the columns and the cell."
        )
    return bool(flag) != censors
