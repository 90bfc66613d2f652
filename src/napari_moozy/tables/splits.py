"""Read which patients a table holds out. Evaluation and training both read it here."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache

from napari_moozy.errors import MoozyError
from napari_moozy.tables.columns import CASE_COLUMNS, SLIDE_COLUMNS, column_key
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say, listed


class Side(IntEnum):
    """These are the sides of a split. The greater of two is the further from training."""

    TRAIN = 0
    VAL = 1
    TEST = 2

    @property
    def word(self) -> str:
        """This is the side's usual name in a table."""
        return self.name.lower()


_SIDE_WORDS = {
    **dict.fromkeys(("train", "training"), Side.TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "tune", "tuning"), Side.VAL),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), Side.TEST),
}
_NUMBERED_COLUMN = re.compile(r"(?:fold|split)(\d+)")
_FOLD_NUMBER_COLUMN = re.compile(r"(cv|k|test)?fold(id|idx|index|no|number)?|cv")
_FOLD_NUMBER = re.compile(r"(?:fold[ _-]?)?(\d{1,3})(?:[.,]0)?", re.IGNORECASE)
_NAMED_LIKE_A_SPLIT = re.compile(
    r"fold|cv|(sub|data)?set|partition|.*split|(is)?(train|val(id)?|test|holdout|heldout)+"
)
_FEWEST_FOLDS = 3  # A column "fold" of 0 and 1 may well say whether the tissue is folded.


@dataclass(frozen=True)
class Split:
    """A split gives each row its side, or None where the table leaves it blank."""

    column: str
    words: list[str | None]  # as the table spells them

    @cached_property
    def sides(self) -> list[Side | None]:
        """These are the sides that the words stand for."""
        return [_side(word) if word else None for word in self.words]


def split_columns(table: Table) -> list[str]:
    """Give the columns that hold splits, and so are no labels."""
    numbered = [name for name in table.header if _NUMBERED_COLUMN.fullmatch(column_key(name))]
    plain = table.find("split")
    if numbered or plain:
        return [*numbered, *filter(None, [plain])]
    return [name for name in table.header if name and _holds_a_split(table, name)]


def label_columns(table: Table) -> list[str]:
    """Give the columns that name no case, slide or split, and so may hold labels."""
    used = {table.case_column, table.slide_column, "", *split_columns(table)}
    used |= {table.find(name) for name in (*CASE_COLUMNS, *SLIDE_COLUMNS)}
    return [table.require(column) for column in table.header if column not in used]


def read_splits(table: Table, say: Say) -> dict[int, Split]:
    """Give a table's splits by their folds' numbers, and refuse a word that is no known side.

    A table has columns fold_0, fold_1..., or one column of sides, which is fold 0, or one column
    of each row's test fold.
    """
    columns = split_columns(table)
    numbers = [_NUMBERED_COLUMN.fullmatch(column_key(name)) for name in columns]
    splits: dict[int, Split] = {}
    for column, number in zip(columns, numbers, strict=True):
        split = number and splits.setdefault(int(number[1]), _split(table, table.require(column)))
        if split and split.column != column:
            raise _rivals(table, [split.column, column])
    others = [column for column, number in zip(columns, numbers, strict=True) if not number]
    if len(others) > 1:
        raise _rivals(table, others)
    if others and splits:
        splits = _with_final_test(table, splits, _split(table, others[0]), say)
    elif others:
        splits = _by_fold_number(table, others[0]) or {0: _split(table, others[0])}
    for name in table.header:
        if name not in columns and _is_like_a_split(table, name):
            say(
                f"{table.path}: {name} was not read as a split, so it holds nobody out. If it is "
                "one, call it split, and fill it with train, val and test."
            )
    return dict(sorted(splits.items()))


def sides_counted(sides: Iterable[Side | None]) -> str:
    """Word how many lie on each side, as in "train (30), test (10)"."""
    counts = Counter(sides)
    parts = [f"{side.word} ({counts[side]:,})" for side in Side if counts[side]]
    return ", ".join(parts + [f"blank ({counts[None]:,})"] * bool(counts[None]))


@lru_cache
def _side(text: str) -> Side | None:
    return _SIDE_WORDS.get(re.sub("^(in|ex)ternal(?=test)|set$", "", column_key(text)))


def _holds_a_split(table: Table, column: str) -> bool:
    """Tell a column of sides or of fold numbers that is not called split."""
    if _by_fold_number(table, column):
        return True
    sides = {_side(text) for text in set(table.texts(column)) if text}
    return Side.TRAIN in sides and len(sides) > 1


def _is_like_a_split(table: Table, column: str) -> bool:
    """Tell a column that may be meant as a split, by its name or by one of its words."""
    sides = {_side(text) for text in set(table.cells(column)) if text}
    return bool(
        _NAMED_LIKE_A_SPLIT.fullmatch(column_key(column)) or sides & {Side.TRAIN, Side.TEST}
    )


def _split(table: Table, column: str) -> Split:
    table.require_no_errors(column)
    texts = table.texts(column)
    if odd := [row for row, text in enumerate(texts) if text and _side(text) is None]:
        raise MoozyError(
            f"{table.path}, {table.rows_listed(odd)}: {column} is {texts[odd[0]]}, which is not "
            "train, val or test. Correct it, or remove the column if it is no split.",
            settings=["splits"],
        )
    return Split(column, texts)


def _by_fold_number(table: Table, column: str) -> dict[int, Split]:
    """Make the splits of a column that gives each row's test fold. Give none for another kind."""
    if not _FOLD_NUMBER_COLUMN.fullmatch(key := column_key(column)) and key != "split":
        return {}
    texts = table.texts(column)
    numbers = [_FOLD_NUMBER.fullmatch(text or "") for text in texts]
    folds = [number and int(number[1]) for number in numbers]
    distinct = {fold for fold in folds if fold is not None}
    # A split of 0, 1 and 2 may well be train, val and test.
    if len(distinct) < _FEWEST_FOLDS + (key == "split"):
        return {}
    table.require_no_errors(column)
    sides = [_side(text) if text else None for text in texts]
    numberless = (row for row, text in enumerate(texts) if text and folds[row] is None)
    if odd := [row for row in numberless if sides[row] is None]:
        raise MoozyError(
            f"{table.path}, {table.rows_listed(odd)}: {column} is {texts[odd[0]]}, which is not a "
            "fold's number. Correct it, or write test or train, which count in every fold.",
            settings=["splits"],
        )

    def words(tested: int) -> list[str | None]:
        return [
            text if fold is None else "test" if fold == tested else "train"
            for text, fold in zip(texts, folds, strict=True)
        ]

    return {tested: Split(f"{column} {tested}", words(tested)) for tested in distinct}


def _with_final_test(
    table: Table, splits: dict[int, Split], final: Split, say: Say
) -> dict[int, Split]:
    """Let a split column beside folds name test patients for all, and fill in their blanks."""
    if any(split.sides == final.sides for split in splits.values()):  # It is a copy of one.
        return splits
    say(f"{table.path}: those marked test in {final.column} are test patients in every fold.")

    def joined(split: Split) -> Split:
        rows = zip(split.words, final.words, final.sides, strict=True)
        words = [overall if side == Side.TEST else own or overall for own, overall, side in rows]
        return Split(split.column, words)

    return {number: joined(split) for number, split in splits.items()}


def _rivals(table: Table, columns: list[str]) -> MoozyError:
    return MoozyError(
        f"{table.path} has several columns that could be the split: {listed(columns)}. Call the "
        "one to use split, or number them fold_0, fold_1 and so on.",
        settings=["splits"],
    )
