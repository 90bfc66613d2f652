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
    r"(still)?alive|living|censored|ned|losttofollowup|aliveordeadtumou?rfree"
    r"|(disease|progression|recurrence|relapse|event)free"
    r"|no(event|recurrence|progression|relapse)"
)
_FLAGS = dict.fromkeys(("true", "t", "yes", "y"), 1) | dict.fromkeys(("false", "f", "no", "n"), 0)
_CODED = re.compile(r"(\d)\s*[:=-]\s*(\D.*)")  # as cBioPortal's 1:DECEASED
_UNKNOWN = re.compile(r"unk(nown)?|notknown|missing")
# A column's name may hold a key, as in "Status (1=dead, 2=alive)" or "Status (dead=1)".
_KEY_BY_CODE = re.compile(r"(?P<code>\d)\s*[:=]\s*(?P<words>[^\W\d][^\d,;/)\]]*)")
_KEY_WITHOUT_SIGNS = re.compile(r"\b(?P<code>[012])[ -]+(?P<words>[^\W\d][^\d,;/)\]]*)")
_KEY_BY_WORDS = re.compile(r"(?P<words>[^\W\d][^\d,;/(\[:=]*)[:=]\s*(?P<code>\d)")

# In a column with such a name, 1 means that there was no event.
_NAMED_FOR_NO_EVENT = re.compile(
    r"censor|cnsr|alive|living|survived|survivor|^(lebt|lebend|vivant|vivo|存活)$"
)
_NAMED_FOR_DEATH = re.compile(r"dead|death|died|deceased")
_NAMED_FOR_RELAPSE = re.compile(r"recur|relaps|progress|metasta")
_NEGATED = re.compile(r"(un|not|non)(censor|alive)")
# Published tables use these either way round.
_NAMED_UNCLEARLY = re.compile(
    r"cens$|free(status)?$|^surviv(al|e|ing)$|deathcensored.|^ned$|remission"
)
_BEGINS_WITH_NO = re.compile(r"(no|not|non|without)[\W_]", re.IGNORECASE)


def event_meanings(table: Table, column: str, named: Sequence[str]) -> dict[str, bool]:
    """Tell for each of a column's values whether it is the event. One that is absent is missing.

    If the user has ``named`` the values that are the event, every other is censored.
    """
    texts = table.texts(column)
    # A negative number is the authors' mark for a missing outcome.
    values = [text for text in dict.fromkeys(texts) if text and (_code(text) or 0) >= 0]
    name, key = _name_and_key(column)
    words = {text: key.get(_code(text), _words(text)) for text in values}
    values = [text for text in values if not _UNKNOWN.fullmatch(column_key(words[text]))]
    if named:
        return _as_named(table, column, values, named)
    codes = {_code(text) for text in values}
    by_code = {} if key else _convention(name, codes)
    by_flag = _convention(name, {0, 1})

    def meaning(text: str) -> bool | None:
        """Go by a value's words if it has any, and only otherwise by its number."""
        if (flag := _FLAGS.get(words[text].casefold())) is not None:
            return by_flag.get(flag)
        return _stated(words[text]) if _number(words[text]) is None else by_code.get(_code(text))

    meanings = {text: known for text in values if (known := meaning(text)) is not None}
    for text in values:
        if text in meanings:
            continue
        if len(values) == 2 and len(meanings) == 1 and codes in ({0, 1}, {1, 2}):
            meanings[text] = not any(meanings.values())  # The key explains the other of the two.
            continue
        raise MoozyError(
            f"{table.where(texts.index(text))}: {column} is {text}, and its values "
            f"({listed(sorted(values))}) do not show which is the event. Check the column, or "
            f"name the event's value: {column}=VALUE in a command, or 'Event is' in the panel."
        )
    return meanings


def _name_and_key(column: str) -> tuple[str, dict[float | None, str]]:
    """Part a column's own name from the words that it gives for its codes."""
    pattern = _KEY_BY_CODE if _KEY_BY_CODE.search(column) else _KEY_BY_WORDS
    if not pattern.search(column) and len(_KEY_WITHOUT_SIGNS.findall(column)) > 1:
        pattern = _KEY_WITHOUT_SIGNS  # as in "(0 censored, 1 death)", but not "OS at 2 years"
    entries = pattern.finditer(column)
    return pattern.sub("", column), {float(it["code"]): it["words"].strip() for it in entries}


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
    name = column_key(column).strip("()[],;/")
    is_of_no_event = bool(_NAMED_FOR_NO_EVENT.search(_NEGATED.sub("", name)))
    is_of_death = bool(_NAMED_FOR_DEATH.search(name))
    names_both = is_of_no_event and is_of_death and "censor" not in name and "cnsr" not in name
    is_negated = _BEGINS_WITH_NO.match(column) and not _NEGATED.match(name)
    if names_both or is_negated or _NAMED_UNCLEARLY.search(name):
        return {}
    if "cnsr" in name:  # CDISC numbers the reasons for censoring from 1.
        return {code: not code for code in codes if code is not None and code % 1 == 0}
    if codes == {1, 2}:  # That is R's Surv, but a questionnaire's "dead" is 1 for yes.
        is_a_question = is_of_no_event or is_of_death or _NAMED_FOR_RELAPSE.search(name)
        return {} if is_a_question else {1: False, 2: True}
    return {0: is_of_no_event, 1: not is_of_no_event}


def _stated(text: str) -> bool | None:
    """Tell whether some words say that the event happened, or that it did not."""
    words = column_key(text)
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
