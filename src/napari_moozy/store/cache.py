"""Keep patch features in the cache, for viewer and commands alike."""

import hashlib
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_moozy.format_versions import newest_version
from napari_moozy.records import PATCH_METHOD, EncoderIdentity, Floats, Ints, PatchGrid
from napari_moozy.store.files.atomic import write_atomically
from napari_moozy.store.files.hdf5 import hdf5_bytes, read_array, reading_hdf5, skipping_bad_file
from napari_moozy.store.files.pruning import mark_used
from napari_moozy.store.files.user_folders import cache_folder, writing_to_cache

_READER_VERSION = 3  # Raise it when the same patch of a file comes to give other pixels.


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
