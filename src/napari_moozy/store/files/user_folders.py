"""Name the two folders that are ours: one for what can be computed again, one for the rest."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

import platformdirs

from napari_moozy.store.files.atomic import writing_to

MOVE_THE_CACHE = "set NAPARI_MOOZY_CACHE to another folder"


def cache_folder() -> Path:
    """Give the folder that NAPARI_MOOZY_CACHE names, or else the user's own cache folder."""
    return _chosen_folder() or platformdirs.user_cache_path("napari-moozy")


def data_folder() -> Path:
    """Give the folder that NAPARI_MOOZY_CACHE names, or else the user's own data folder.

    Cleaners empty the system's cache folder, so what cannot be computed again is kept here.
    """
    return _chosen_folder() or platformdirs.user_data_path("napari-moozy")


def find_data(name: str | Path) -> Path:
    """Give the path to read data from: the data folder's, or else the first release's."""
    path = data_folder() / name
    return path if os.path.exists(path) else cache_folder() / name  # noqa: PTH110


def writing_to_cache() -> AbstractContextManager[None]:
    """Turn a refused write into a message that says how to move the cache."""
    return writing_to(cache_folder(), MOVE_THE_CACHE)


def _chosen_folder() -> Path | None:
    chosen = os.environ.get("NAPARI_MOOZY_CACHE")
    return Path(chosen).expanduser() if chosen else None
