"""Find the slide that an option names, as in ``--mpp SLIDE=X``."""

import os
from collections.abc import Sequence
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.slide_files import identity_of
from napari_moozy.slide_names import stem_of


def path_named(key: str, paths: Sequence[Path], setting: str) -> Path:
    matches = []
    if os.path.exists(key):  # noqa: PTH110
        matches = [path for path in paths if identity_of(path) == identity_of(Path(key))]
    matches = matches or [path for path in paths if key in (path.name, stem_of(path))]
    if not matches:
        raise MoozyError(
            f"{key} is not one of the slides. Name the slide by its file name.", settings=[setting]
        )
    if len(matches) > 1:
        raise MoozyError(
            f"Several slides are called {key}. Give the whole path of one.", settings=[setting]
        )
    return matches[0]
