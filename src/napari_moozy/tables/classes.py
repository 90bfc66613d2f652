"""Read a column of classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say, listed


def class_labels(table: Table, column: str, say: Say) -> list[str | None]:
    """Read each row's class, joining the spellings of each, and saying so."""
    table.require_no_dittos(column)
    table.report_missing(column, say)
    texts = table.texts(column)
    spellings = commonest_spellings(texts)
    if len(set(spellings.values())) < len(spellings):
        merged = (f"{text} as {chosen}" for text, chosen in spellings.items() if text != chosen)
        say(f"{table.path}: in {column}, read {listed(merged)}.")
    return [None if text is None else spellings[text] for text in texts]


def commonest_spellings(labels: Sequence[str | None]) -> dict[str, str]:
    """Map each label to one spelling, so that "Yes" and "yes", or 1 and 1.0, are one class."""
    as_written = Counter(label for label in labels if label is not None)
    counts: Counter[str] = Counter()
    for label, count in as_written.items():
        counts[_whole(label)] += count
    chosen: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        chosen.setdefault(_folded(label), label)
    return {label: chosen[_folded(_whole(label))] for label in as_written}


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _whole(label: str) -> str:
    number = re.fullmatch(r"(-?\d+)[.,]0{1,2}", label)
    return number[1] if number else " ".join(label.split())
