"""Every stored format carries a version, and this module holds the one check of it.

Raise a format's version when an older release would lose something by saving over the file. Where
only some files need the newer version, the others keep the older one, and older releases still
open them.
"""

from pathlib import Path
from typing import Literal

from napari_moozy.errors import MoozyError

Format = Literal["case", "cohort", "review", "hdf5", "model", "run", "checkpoint", "task"]
VERSION_KEY = "napari_moozy_format_version"  # in files whose layout is another tool's
_NEWEST: dict[Format, int] = {"case": 2, "cohort": 2}  # A format that is not listed is at 1.


def newest_version(kind: Format) -> int:
    """Give the newest version of a format that this release reads and writes."""
    return _NEWEST.get(kind, 1)


def require_known_version(path: Path, kind: Format, found: object) -> None:
    """Refuse a file of a later release, which this one might misread or save over."""
    if str(found) not in map(str, range(1, newest_version(kind) + 1)):  # YAML's is text.
        raise MoozyError(
            f"{path} has format version {found}, so it is from a newer napari-moozy. Upgrade to "
            "open it."
        )
