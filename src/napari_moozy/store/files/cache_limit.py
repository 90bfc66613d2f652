"""Store the size that the cache is kept to, and keep it to that."""

import json
import logging
import os
import time

from pydantic import NonNegativeFloat, TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import newest_version
from napari_moozy.store.files.atomic import write_atomically
from napari_moozy.store.files.hdf5 import skipping_bad_file
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.pruning import prune
from napari_moozy.store.files.user_folders import cache_folder, writing_to_cache

DEFAULT_LIMIT_GB = 20.0
MOST_GB = 1_000_000
_LIMIT_FILE = "limit.json"  # in the cache, so that all who share it keep to one limit
_SIZE = TypeAdapter(NonNegativeFloat)
_QUICK_TRIM_S = 0.25
_WORK_PER_TRIM = 50  # A large cache on a slow disk is trimmed more rarely than after each case.
_next_trim = 0.0


def limit_gb() -> float:
    """Give the size that the cache is kept to."""
    path = cache_folder() / _LIMIT_FILE
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a closed folder.)
        return DEFAULT_LIMIT_GB
    fix = "Set the cache's limit again, or delete that file."
    return read_json(path, "cache", lambda stored: _SIZE.validate_python(stored["gigabytes"]), fix)


def set_limit_gb(gigabytes: float) -> None:
    """Store the size that the cache is kept to."""
    with skipping_bad_file():  # A newer release's file is not replaced.
        limit_gb()
    contents = {"format_version": newest_version("cache"), "gigabytes": gigabytes}
    with writing_to_cache():
        write_atomically(cache_folder() / _LIMIT_FILE, json.dumps(contents).encode())


def require_size(gigabytes: float, setting: str) -> None:
    """Refuse what cannot be the size of a cache."""
    if not 0 <= gigabytes <= MOST_GB:
        problem = f"{gigabytes:g} is no size. Give gigabytes from 0 to {MOST_GB:,}."
        raise MoozyError(problem, settings=[setting])


def prune_cache(gigabytes: float) -> None:
    """Remove what was used least lately, until the rest is within a size."""
    with writing_to_cache():
        if refusal := prune(cache_folder(), gigabytes * 1e9):
            raise refusal


def trim_cache() -> None:
    """Bring the cache back within its limit after it has grown. That never fails an analysis."""
    global _next_trim
    started = time.monotonic()
    if started < _next_trim:
        return
    try:
        prune_cache(limit_gb())
    except MoozyError as error:
        logging.getLogger("napari_moozy").warning("The cache was not pruned. %s", error)
    if (spent := time.monotonic() - started) > _QUICK_TRIM_S:
        _next_trim = started + _WORK_PER_TRIM * spent
