"""Tell from the disk how far each case has come, cheaply enough to ask every few seconds."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.transaction import current
from napari_moozy.store.manifest import MANIFEST
from napari_moozy.store.reviews.file import REVIEW_FILE, parse_review
from napari_moozy.store.reviews.review import Conclusion, Review

Stamp = tuple[int, int, int] | None  # It changes whenever a file is replaced. None is no file.


@dataclass(frozen=True)
class Stored:
    """This is what a case's folder holds. Of its review, only the conclusions are kept."""

    analysis: Stamp = None
    review_stamp: Stamp = None
    review: Review = field(default_factory=Review)
    problem: str = ""


def stored_in(folder: Path, known: Stored | None = None) -> Stored:
    """Look into a case's folder. If nothing has changed, give back what is ``known``."""
    analysis = stamp_of(f"{folder}/{MANIFEST}") or stamp_of(current(folder, MANIFEST))
    review = stamp_of(f"{folder}/{REVIEW_FILE}")
    if known and (known.analysis, known.review_stamp) == (analysis, review):
        return known
    if review is None:
        return Stored(analysis)
    try:
        return Stored(analysis, review, parse_review(folder, _concluded))
    except MoozyError as error:
        return Stored(analysis, review, problem=str(error))


def changes_in(results: Path, known: Mapping[Path, Stored]) -> dict[Path, Stored]:
    """Look into the folders of these cases, and give those that have changed."""
    present: set[str] = set()
    with suppress(OSError):
        present = set(os.listdir(results / "cases"))  # noqa: PTH208 (Paths are slow to make.)
    nothing = Stored()
    found = {
        folder: stored_in(folder, stored) if folder.name in present else nothing
        for folder, stored in known.items()
    }
    return {folder: now for folder, now in found.items() if now != known[folder]}


def stamp_of(path: str | Path) -> Stamp:
    """Give what tells one version of a file from the next."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino


def _concluded(contents: dict[str, Any]) -> Review:
    return Review(conclusions=_conclusions().validate_python(contents.get("conclusions", ())))


@cache
def _conclusions() -> TypeAdapter[tuple[Conclusion, ...]]:
    return TypeAdapter(tuple[Conclusion, ...])
