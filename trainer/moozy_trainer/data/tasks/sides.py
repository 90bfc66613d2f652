"""Tell on which side of a run's split a task's table puts each of its rows."""

from contextlib import suppress

from napari_moozy.errors import MoozyError
from napari_moozy.tables.splits import Side, read_splits, sides_counted
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say, listed

Sides = list[Side | None]
"""None leaves a row to the run, which trains on it or draws it for validation."""


def sides_in_fold(table: Table, fold: int, say: Say) -> Sides:
    """Give the rows' sides in one of the table's folds, and refuse a fold that it lacks."""
    if not (splits := read_splits(table, say)):
        return [None] * len(table.rows)
    if fold not in splits:
        raise MoozyError(
            f"{table.path} has no fold {fold}. Choose one of its own: {listed(map(str, splits))}.",
            settings=["fold"],
        )
    column, sides = splits[fold].column, splits[fold].sides
    say(f"{table.path}: the rows of {column} are {sides_counted(sides)}.")
    if Side.TEST not in sides:
        say(f"{table.path}: nobody is marked test in {column}.")
    if Side.VAL in sides:
        return sides
    # The table names no validation patients, so those are drawn from its training side.
    return [Side.TEST if side == Side.TEST else None for side in sides]


def sides_of_first_release(table: Table, fold: int, say: Say) -> Sides:
    """Give the sides as the first release read them, with which its runs must go on to resume.

    It held out only the word test, on a row with a slide, in a table with a column fold_0.
    """
    sides: Sides = [None] * len(table.rows)
    if table.find("fold_0") and table.slide_column:
        rows = zip(
            table.cells(table.require(f"fold_{fold}")), table.texts(table.slide_column), strict=True
        )
        sides = [Side.TEST if slide and word.casefold() == "test" else None for word, slide in rows]
    with suppress(MoozyError):
        if sides == sides_in_fold(table, fold, lambda _: None):
            return sides
    say(
        f"An earlier napari-moozy began this run, and trained on patients whom {table.path} holds "
        "out. It goes on with that split, so do not score it on them. A new run keeps them out."
    )
    return sides
