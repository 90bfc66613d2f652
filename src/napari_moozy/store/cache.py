"""Keep the cache within its limit, and patch features in it, for viewer and commands alike."""

import hashlib
import json
import logging
import os
import time
import uuid
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
from pydantic import NonNegativeFloat, TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import newest_version
from napari_moozy.records import PATCH_METHOD, EncoderIdentity, Floats, Ints, PatchGrid
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.hdf5 import hdf5_bytes, read_array, reading_hdf5, skipping_bad_file
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.pruning import mark_used, prune

_READER_VERSION = 3  # Raise it when the same patch of a file comes to give other pixels.
MOVE_THE_CACHE = "set NAPARI_MOOZY_CACHE to another folder"
DEFAULT_LIMIT_GB = 20.0
MOST_GB = 1_000_000
_LIMIT_FILE = "limit.json"  # in the cache, so that all who share it keep to one limit
_SIZE = TypeAdapter(NonNegativeFloat)
_QUICK_TRIM_S = 0.25
_WORK_PER_TRIM = 50  # A large cache on a slow disk is trimmed more rarely than after each case.
_next_trim = 0.0


def cache_folder() -> Path:
    """Give the folder that NAPARI_MOOZY_CACHE names, or else the user's own cache folder."""
    chosen = os.environ.get("NAPARI_MOOZY_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("napari-moozy")


def writing_to_cache() -> AbstractContextManager[None]:
    """Turn a refused write into a message that says how to move the cache."""
    return writing_to(cache_folder(), MOVE_THE_CACHE)


def limit_gb() -> float:
    """Give the size that the cache is kept to."""
    path = cache_folder() / _LIMIT_FILE
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a closed folder.)
        return DEFAULT_LIMIT_GB
    fix = "Set the limit again with 'napari-moozy cache --limit GB'."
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


@dataclass(frozen=True, eq=False)
class CachedFeatures:
    """This keeps one slide's features under one set of settings, in parts while they are computed.

    Each part is a whole file with patches of its own, so a run that is killed loses only what it
    had not written, and two runs at once cannot spoil each other's work. Patches go by their
    corners, so a corrected outline costs only the patches that it adds.
    """

    folder: Path
    level0_xy: Ints

    @classmethod
    def of(
        cls, fingerprint: str, grid: PatchGrid, encoder: EncoderIdentity, settings: object
    ) -> "CachedFeatures":
        """Name the folder by all that decides a patch's features, but for where it lies."""
        made_with = (grid.level0_side, grid.patch_size, encoder.name, encoder.sha256, settings)
        versions = (newest_version("hdf5"), _READER_VERSION, PATCH_METHOD)
        key = hashlib.sha256(repr((*versions, fingerprint, *made_with)).encode())
        return cls(cache_folder() / "features" / key.hexdigest()[:32], grid.level0_xy)

    def read(self) -> dict[int, Floats]:
        """Give the features that are done, by row of the grid."""
        mark_used(self.folder)
        known = _read_parts(self.folder.glob("*.h5"))
        corners = enumerate(map(tuple, self.level0_xy.tolist()))
        return {row: known[corner] for row, corner in corners if corner in known}

    def add(self, rows: Ints, values: Floats) -> None:
        """Store the features [rows, width] of some rows as a new part."""
        self._write_part(self.level0_xy[rows], values)

    def merge(self) -> None:
        """Replace the parts by one that holds all their patches."""
        parts = list(self.folder.glob("*.h5"))
        if len(parts) > 1 and (known := _read_parts(parts)):
            self._write_part(np.array(list(known)), np.stack(list(known.values())))
            for part in parts:
                with suppress(OSError):
                    part.unlink()

    def _write_part(self, level0_xy: Ints, values: Floats) -> None:
        part = hdf5_bytes({"coords": level0_xy, "features": values}, checksums=True)
        with writing_to_cache():
            write_atomically(self.folder / f"{uuid.uuid4().hex}.h5", part)


def _read_parts(parts: Iterable[Path]) -> dict[tuple[int, ...], Floats]:
    """Give features by their patches' corners. Damaged parts and patches are to be done again."""
    known: dict[tuple[int, ...], Floats] = {}
    for part in sorted(parts):
        with skipping_bad_file(in_cache=True), reading_hdf5(part, "") as file:
            corners = read_array(file["coords"], None, 2, kinds="iu")
            values = read_array(file["features"], len(corners), None)
            if values.size:
                pairs = zip(map(tuple, corners.tolist()), values, strict=True)
                known.update((corner, row) for corner, row in pairs if not np.isnan(row[0]))
    return known
