"""Work out which values of a column mean that the event happened."""

import re
from collections.abc import Sequence

from napari_moozy.errors import MoozyError
from napari_moozy.tables.columns import column_key
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import listed

# These mean the same whatever their column is called.
_EVENT_WORDS = re.compile(
    r"dead|deceased|died|death|expired|dod|d(ead|ied)(ofdisease|withtumou?r)|event"
    r"|recurred(/progressed)?|recurrence|progressed|progression|relapsed?"
)
_CENSORED_WORDS = re.compile(
    r"alive|living|censored|ned|losttofollowup|(disease|progression|recurrence|relapse|event)free"
    r"|no(event|recurrence|progression|relapse)"
)
_FLAGS = dict.fromkeys(("true", "t", "yes", "y"), 1) | dict.fromkeys(("false", "f", "no", "n"), 0)
_CODED = re.compile(r"(\d)\s*[:=-]\s*(\D.*)")  # as cBioPortal's 1:DECEASED
_LEGEND = re.compile(r"(\d)\s*[:=]\s*([^\W\d][^\d,;)\]]*)")  # as in "Status (1=dead, 2=alive)"

# In a column with such a name, 1 means that there was no event.
_NAMED_FOR_NO_EVENT = re.compile(r"censor|cnsr|alive|living|survived|survivor")
_NAMED_FOR_DEATH = re.compile(r"dead|death|died|deceased")
_NEGATED = re.compile(r"(un|not|non)(censor|alive)")
# Published tables use these either way round.
_NAMED_UNCLEARLY = re.compile(r"cens$|free$|^surviv(al|e|ing)$")


def event_meanings(table: Table, column: str, named: Sequence[str]) -> dict[str, bool]:
    """Tell for each of a column's values whether it is the event. One that is absent is missing.

    If the user has ``named`` the values that are the event, every other is censored.
    """
    texts = table.texts(column)
    # A negative number is the authors' mark for a missing outcome.
    values = [text for text in dict.fromkeys(texts) if text and (_code(text) or 0) >= 0]
    if named:
        return _as_named(table, column, values, named)
    legend = {float(code): words for code, words in _LEGEND.findall(column)}
    stated = {text: _stated(legend.get(_code(text) or 0, text)) for text in values}
    stated |= {text: meaning for text in values if (meaning := _stated(text)) is not None}
    codes = {text: _code(text) for text in values if stated[text] is None}
    by_code = _convention(_LEGEND.sub("", column), set(codes.values()))
    for text, code in codes.items():
        if code not in by_code:
            raise MoozyError(
                f"{table.where(texts.index(text))}: {column} is {text}, and its values "
                f"({listed(sorted(values))}) do not show which is the event. Check the column, or "
                f"name the event's value after it, as in {column}={max(values)}."
            )
        stated[text] = by_code[code]
    return {text: bool(meaning) for text, meaning in stated.items()}


def _as_named(
    table: Table, column: str, values: list[str], named: Sequence[str]
) -> dict[str, bool]:
    def is_named(text: str, name: str) -> bool:
        is_code = _number(name) is not None and _number(name) == _code(text)
        return is_code or name.casefold() in (text.casefold(), _words(text).casefold())

    for name in named:
        if not any(is_named(text, name) for text in values):
            raise MoozyError(
                f"{table.path}: {column} is never {name or 'blank'}. Name the event among its "
                f"values: {listed(sorted(values))}."
            )
    return {text: any(is_named(text, name) for name in named) for text in values}


def _convention(column: str, codes: set[float | None]) -> dict[float | None, bool]:
    """Tell which codes are the event, going by the column's name and the codes that it holds."""
    name = column_key(column).strip("()[],;")
    is_of_no_event = bool(_NAMED_FOR_NO_EVENT.search(_NEGATED.sub("", name)))
    is_of_death = bool(_NAMED_FOR_DEATH.search(name))
    names_both = is_of_no_event and is_of_death and "censor" not in name and "cnsr" not in name
    if names_both or _NAMED_UNCLEARLY.search(name):
        return {}
    if "cnsr" in name:  # CDISC numbers the reasons for censoring from 1.
        return {code: not code for code in codes if code is not None and code.is_integer()}
    if codes == {1, 2}:  # That is R's Surv, but a questionnaire's "dead" is 1 for yes.
        return {} if is_of_no_event or is_of_death else {1: False, 2: True}
    return {0: is_of_no_event, 1: not is_of_no_event}


def _stated(text: str) -> bool | None:
    """Tell whether a value says in words that it is the event, or that it is not."""
    words = column_key(_words(text))
    if _EVENT_WORDS.fullmatch(words):
        return True
    return False if _CENSORED_WORDS.fullmatch(words) else None


def _words(text: str) -> str:
    return coded[2] if (coded := _CODED.fullmatch(text)) else text


def _code(text: str) -> float | None:
    """Give the number that a value is or begins with. Yes is 1, and no is 0."""
    if (flag := _FLAGS.get(_words(text).casefold())) is not None:
        return float(flag)
    return _number(coded[1] if (coded := _CODED.fullmatch(text)) else text)


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if re.fullmatch(r"-?\d+([.,]\d*)?", text) else None
