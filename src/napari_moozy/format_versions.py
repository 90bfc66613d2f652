"""Every stored format carries a version, and this module holds the one check of it.

Raise a format's version when an older release would lose something by saving over the file. Where
only some files need the newer version, the others keep the older one, and older releases still
open them.
"""

import re
from pathlib import Path
from typing import Literal

from napari_moozy.errors import MoozyError

Format = Literal[
    "case",
    "cohort",
    "review",
    "hdf5",
    "model",
    "study",
    "run",
    "checkpoint",
    "task",
    "cache",
    "worklist",
    "recent",
]
VERSION_KEY = "napari_moozy_format_version"  # in files whose layout is another tool's
# A format that is not listed is at 1.
_NEWEST: dict[Format, int] = {
    "case": 2,
    "cohort": 2,
    "review": 2,
    "hdf5": 2,
    "model": 2,
    "task": 2,
    "run": 2,
}


class NewerFormatError(MoozyError):
    """A later release wrote the file, so it must not be taken for damaged and replaced."""


def newest_version(kind: Format) -> int:
    """Give the newest version of a format that this release reads and writes."""
    return _NEWEST.get(kind, 1)


def require_known_version(
    path: Path, kind: Format, found: object, fix: str = "Restore it from a backup."
) -> None:
    """Refuse a file of a later release, which this one might misread or save over.

    A version that no release could have written is damage, and ``fix`` says what to do about that.
    """
    if not (number := re.fullmatch(r"([1-9][0-9]{0,17})(\.0)?", str(found))):  # YAML's is text.
        raise MoozyError(f"{path} is damaged: its format version is {found!r}. {fix}")
    if int(number[1]) > newest_version(kind):
        raise NewerFormatError(
            f"{path} has format version {found}, so it is from a newer napari-moozy. Upgrade to "
            "open it."
        )
