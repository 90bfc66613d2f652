"""Read survival outcomes from a column of times and a column of events.

Tables disagree on which value is the event, and reading it backwards gives a plausible model that
is wrong. So each known convention is read, the rest are refused, and the reading is always told.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.tables.columns import column_key
from napari_moozy.tables.events import event_meanings
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say, counted, listed

# GDC and TCGA keep the times of the dead and of the living apart.
_TIMES_OF_DEATH = ("daystodeath", "deathdaysto")
_TIMES_OF_FOLLOW_UP = ("daystolastfollowup", "lastcontactdaysto")
_VITAL_STATUS = "vitalstatus"
_OF_DEATH = re.compile(r"vitalstatus|dead|death|died|deceased|alive|^(os|dss|overall)")

_TIME = re.compile(r"(.*?)(?:survival)?\(?(?:days|months|years|time)\)?")
_EVENT_ENDINGS = ("event", "status", "censorship", "censored", "censor", "cnsr", "alive", "dead")
_ENDPOINTS = re.compile(r"os|dss|css|[dp]fi|[dpre]fs|dmfs|death|recurrence|relapse|progression")
_OTHER_PAIRS = (("aval", "cnsr"), ("futime", "fustat"))  # CDISC's, and R's


class Outcome(NamedTuple):
    """An outcome is a time of follow-up, which ended in the event or else was censored."""

    time: float
    event: bool


Label = str | Outcome


@dataclass(frozen=True)
class SurvivalColumns:
    """These are the columns of one outcome. ``event_values`` are those that the user named."""

    time: str
    event: str
    event_values: tuple[str, ...] = ()
    censored_time: str | None = None  # if those without the event have their times elsewhere

    @property
    def names(self) -> list[str]:
        """These are all the columns that the outcome is read from."""
        return [name for name in (self.time, self.event, self.censored_time) if name]


def survival_columns(table: Table, time: str, event: str) -> SurvivalColumns:
    """Find the columns that a user named. ``event`` is COLUMN, or COLUMN=VALUE,VALUE."""
    values: tuple[str, ...] = ()
    if "=" in event and not table.find(event):
        event, _, written = event.rpartition("=")
        values = tuple(value.strip() for value in written.split(","))
    time, event = table.require(time), table.require(event)
    death, follow_up = _with_words(table, _TIMES_OF_DEATH), _with_words(table, _TIMES_OF_FOLLOW_UP)
    is_of_death = time == death or (time == follow_up and _OF_DEATH.search(column_key(event)))
    if death and follow_up and is_of_death:
        return SurvivalColumns(death, event, values, follow_up)
    return SurvivalColumns(time, event, values)


def usual_survival_columns(table: Table) -> Iterator[SurvivalColumns]:
    """Yield each pair of columns that is named as survival is, such as OS.time with OS."""
    for column in table.header:
        key = column_key(column)
        events = [event for time, event in _OTHER_PAIRS if key == time]
        if match := _TIME.fullmatch(key):
            stem = match[1]
            events += [start + end for start in (stem, f"{stem}survival") for end in _EVENT_ENDINGS]
            events += [stem] if _ENDPOINTS.fullmatch(stem) else []
            events += [_VITAL_STATUS] if stem in ("", "os", "overall") else []
        if event := table.find(*events):
            yield SurvivalColumns(column, event)
    death, status = _with_words(table, _TIMES_OF_DEATH), _with_words(table, (_VITAL_STATUS,))
    if death and status:
        yield survival_columns(table, death, status)


def read_outcomes(
    table: Table, columns: SurvivalColumns, say: Say
) -> tuple[list[Outcome | None], str]:
    """Read each row's outcome, or None where its time or its event is missing.

    Also give the reading in words, which is said with its counts.
    """
    meanings = event_meanings(table, columns.event, columns.event_values)
    events = [meanings.get(text or "") for text in table.texts(columns.event)]
    time_column = {True: columns.time, False: columns.censored_time or columns.time}
    times = {column: table.numbers(column) for column in time_column.values()}
    outcomes: list[Outcome | None] = []
    for row, event in enumerate(events):
        if event is None or (time := times[time_column[event]][row]) is None:
            outcomes.append(None)
        elif time < 0:
            raise MoozyError(
                f"{table.where(row)}: {time_column[event]} is negative ({time:g}). Correct it or "
                "clear it."
            )
        else:
            outcomes.append(Outcome(time, event))

    for column in columns.names:
        if not columns.censored_time or table.error_rows(column):  # Half of GDC's times are '--.
            table.report_missing(column, say)
    if unknown := Counter(it for it in table.texts(columns.event) if it and it not in meanings):
        say(f"{table.path}: in {columns.event}, read {counted(unknown)} as no outcome.")
    reading = _reading(columns, meanings)
    kept = _cases_by_event(table, [outcome and outcome.event for outcome in outcomes])
    say(f"{table.path}: {reading}: events ({kept[True]:,}), censored ({kept[False]:,}).")
    _question(table, columns, kept, _cases_by_event(table, events) - kept, say)
    return outcomes, reading


def _reading(columns: SurvivalColumns, meanings: dict[str, bool]) -> str:
    """Word which values were taken as the event, and which as censored."""
    events = listed(sorted(text for text, is_event in meanings.items() if is_event))
    others = listed(sorted(text for text, is_event in meanings.items() if not is_event))
    reading = f"in {columns.event}, {events or 'nothing'} is the event"
    reading += f" and {others} is censored" if others else ""
    if columns.censored_time:
        reading += f", with times from {columns.time} and {columns.censored_time}"
    return reading


def _cases_by_event(table: Table, events: Sequence[bool | None]) -> Counter[bool]:
    """Count the cases with and without the event. A case may have a row for each slide."""
    names = table.texts(table.case_column) if table.case_column else [None] * len(events)
    cases = {(names[row] or row, event) for row, event in enumerate(events) if event is not None}
    return Counter(event for _, event in cases)


def _question(
    table: Table, columns: SurvivalColumns, kept: Counter[bool], untimed: Counter[bool], say: Say
) -> None:
    """Speak up if dropping those without a time skews the task, or if nobody is censored."""
    column = columns.censored_time or columns.time
    if untimed[False] and kept[True] and not kept[False]:
        raise MoozyError(
            f"{table.path}: {column} is blank for all {untimed[False]:,} living or censored "
            "patients, so only those with the event would be left. Put their times of last "
            "follow-up in that column too."
        )
    if untimed:
        say(
            f"{table.path}: left out for lack of a time: {untimed[True]:,} with the event and "
            f"{untimed[False]:,} censored. Unless that is by chance, it skews the result."
        )
    if kept[True] and not kept[False]:
        say(
            f"{table.path}: no patient is censored in {columns.event}, which is rare in a real "
            "study. Check that it is the column of events, and that the living are in the table."
        )


def _with_words(table: Table, keys: tuple[str, ...]) -> str | None:
    """Find a column by a part of its name, since GDC and Xena add its group: demographic.x."""
    return next((name for name in table.header if any(it in column_key(name) for it in keys)), None)
