"""Find a case's names in text, however they are spelled, and replace them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from napari_moozy.accessions import case_name_of
from napari_moozy.slide_names import SlideName
from napari_moozy.store.case import CaseResult

HIDDEN = "[name]"
# The names of files and folders often hold these. They name nobody, and notes need them.
_PLAIN_WORDS = re.compile(
    r"(case|data|feature|image|model|patient|scan|slide)s?|dr|and|in|no|non|not|of|on|the|with"
)
_UNSEEN = "Mn", "Cf"  # Unicode's accents, and such characters as the soft hyphen
_HUMP = "\x1f"  # stands in folded text between the words of "JaneDoe"
_LETTER = "[a-z\u0370-\u052f]"  # of Latin, Greek and Cyrillic, which put spaces between words
# Unicode does not take these apart into a letter and an accent.
_PLAIN_LETTERS = str.maketrans("ıøłđ", "iold") | {ord("æ"): "ae", ord("œ"): "oe"}
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
# Anything shorter must stand as a word: "A1" is not in "BRCA1", nor the "Doe" of a name in "does".
_SHORTEST_JOINED_NAME, _SHORTEST_JOINED_PART = 3, 4


class Scrubber:
    """This replaces names whatever their letter case, accents and separators.

    ``swaps`` gives what each name becomes where it stands alone. Any other find becomes ``HIDDEN``.
    """

    def __init__(self, swaps: Mapping[str, str], others: Iterable[str] = ()) -> None:
        self._swaps = {"".join(_words(name)): swap for name, swap in swaps.items()}
        names = [_words(spelling) for name in swaps for spelling in _spellings(name)]
        more = [_words(spelling) for name in others for spelling in _spellings(name)]
        parts = [[word] for words in names + more for word in words]
        self._names = _any_of((words, None) for words in names)
        self._traces = _any_of(
            [(words, _SHORTEST_JOINED_NAME) for words in names + more]
            + [(words, _SHORTEST_JOINED_PART) for words in parts]
        )

    def message(self, text: str) -> str:
        """Replace the names in one of our own sentences, where they are whole and stand alone."""
        return self._replaced(self._names, text)

    def free_text(self, text: str) -> str:
        """Replace the names in what a user typed, also where they are in parts or in a word."""
        return self._replaced(self._traces, text)

    def _replaced(self, pattern: re.Pattern[str], text: str) -> str:
        folded, positions = _folded(text)
        kept, done = [], 0
        for match in pattern.finditer(folded):
            start = positions[match.start()]
            end = max(positions[match.end()], positions[match.end() - 1] + 1)
            is_joined = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            swap = HIDDEN if is_joined else self._swaps.get("".join(_words(match[0])), HIDDEN)
            kept += [text[done:start], swap]
            done = end
        return "".join([*kept, text[done:]])


def scrubber_of(
    result: CaseResult,
    case_name: str,
    slide_names: list[str],
    model: str,
    readers: Mapping[str, str],
) -> Scrubber:
    """Gather every name that a case goes by, given the neutral ones that take their places."""
    swaps = {name: swap for name, swap in readers.items() if name} | {result.case_id: case_name}
    others = [case_name_of([slide.source.path]) for slide in result.slides]
    if (own := result.provenance.model.name) != model:
        swaps[own] = model
        others.append(PurePosixPath(own).parent.name)
    for slide, name in zip(result.slides, slide_names, strict=True):
        bare = re.sub(r"(?i)\.ome$", "", SlideName.of(slide.source.path.name).base)
        swaps |= dict.fromkeys((slide.source.path.name, slide.name, bare), name)
        others.append(slide.source.path.parent.name)  # Patients often have a folder each.
    return Scrubber(swaps, others)


def _spellings(name: str) -> set[str]:
    """Give a name, and its spelling without umlauts, as "Mueller" is of "Müller"."""
    composed = unicodedata.normalize("NFC", name)
    return {composed, composed.lower().translate(_SPELLED_OUT)}


def _folded(text: str) -> tuple[str, list[int]]:
    """Take the case and accents off a text. Also give each letter's place in it, and its end."""
    letters, positions, previous = [], [], ""
    for position, original in enumerate(text):
        plain = unicodedata.normalize("NFKD", original).casefold().translate(_PLAIN_LETTERS)
        shown = [letter for letter in plain if unicodedata.category(letter) not in _UNSEEN]
        if not shown:
            continue
        if previous.islower() and original.isupper():
            shown.insert(0, _HUMP)
        letters += shown
        positions += [position] * len(shown)
        previous = original
    return "".join(letters), [*positions, len(text)]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", _folded(name)[0])


def _any_of(names: Iterable[tuple[list[str], int | None]]) -> re.Pattern[str]:
    """Match the longest of some names, each with the length from which it may be inside a word."""
    longest_first = sorted(names, key=lambda name: -len("".join(name[0])))
    return re.compile("|".join(dict.fromkeys(_patterns(longest_first))) or "(?!)")


def _patterns(names: Iterable[tuple[list[str], int | None]]) -> Iterator[str]:
    for words, shortest_joined in names:
        whole = "".join(words)
        # A slide called "A" or "12" names nobody, but one letter of Chinese may be a surname.
        if re.fullmatch(rf"{_LETTER}?|\d\d?", whole) or _PLAIN_WORDS.fullmatch(whole):
            continue
        pattern = r"[\W_]*".join(f"{_HUMP}?".join(word) for word in words)
        is_long = shortest_joined is not None and len(whole) >= shortest_joined
        if is_long or not re.match(rf"{_LETTER}|\d", whole):
            yield pattern
        else:
            before, after = (r"\d" if end.isdigit() else _LETTER for end in (whole[0], whole[-1]))
            yield f"(?<!{before}){pattern}(?!{after})"
