"""Derive a column of classes from another column, by the rules in a small TOML file."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError, model_validator

from moozy_trainer.config import Section
from napari_moozy.errors import MoozyError, require_file
from napari_moozy.tables.classes import class_labels
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say, listed

_MOST_LETTERS_QUOTED = 60


def _caseless(pattern: re.Pattern[str]) -> re.Pattern[str]:
    return re.compile(pattern.pattern, re.IGNORECASE | re.DOTALL)


_Pattern = Annotated[re.Pattern[str], AfterValidator(_caseless)]


class Rule(Section):
    """A rule either merges a column's classes, or looks for patterns in its text."""

    column: str
    merge: dict[str, list[str | int]] = Field({})  # new from old; any other gets no label
    patterns: list[tuple[str, _Pattern]] = Field([])  # The first one found gives its class.
    part: _Pattern | None = None  # Only what its first group matches is searched.
    only: _Pattern | None = None  # A text without this gets no label.
    level: Literal["case", "slide"] = "case"
    is_task: bool = True  # Or else the column only serves later rules, or --by.

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.merge) == bool(self.patterns) or (self.merge and (self.part or self.only)):
            raise ValueError("give either merge, or else patterns with any part and only")
        if self.part and not self.part.groups:
            raise ValueError("part needs brackets around what is to be searched")
        olds = [str(old).casefold() for its in self.merge.values() for old in its]
        if len(set(olds)) < len(olds):
            raise ValueError("merge names a class twice")
        return self

    def applied(self, name: str, table: Table, say: Say) -> list[str]:
        """Give each row's class, or a blank, and say which texts got none."""
        column = table.require(self.column)
        texts = class_labels(table, column, say) if self.merge else table.texts(column)
        if self.only:
            texts = [text if text and self.only.search(text) else None for text in texts]
        labels = [self._class_of(text) if text else "" for text in texts]
        if missed := [
            text for text, label in zip(texts, labels, strict=True) if text and not label
        ]:
            quoted = (f"“{text[:_MOST_LETTERS_QUOTED]}”" for text in dict.fromkeys(missed))
            say(f"The rule {name} gives {len(missed):,} row(s) no label: {listed(quoted)}.")
        return labels

    def _class_of(self, text: str) -> str:
        for new, olds in self.merge.items():
            if text.casefold() in (str(old).casefold() for old in olds):
                return new
        if self.part:
            text = (found[1] or "") if (found := self.part.search(text)) else ""
        return next(
            (label for label, pattern in self.patterns if text and pattern.search(text)), ""
        )


def read_rules(path: Path) -> dict[str, Rule]:
    """Read the rules by the names of the columns that they add, in the file's order."""
    require_file(path)
    try:
        tree = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return TypeAdapter(dict[str, Rule]).validate_python(tree)
    except ValidationError as error:
        first = error.errors()[0]
        where, problem = (
            ".".join(map(str, first["loc"])),
            first["msg"].removeprefix("Value error, "),
        )
        raise MoozyError(f"{path}: {where}: {problem}. Correct it.") from None
    except ValueError as error:
        raise MoozyError(f"{path} is not valid TOML ({error}). Correct it.") from error
