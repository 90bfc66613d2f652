"""Cache patch features, for the viewer and the command line alike."""

import hashlib
import os
import uuid
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from napari_moozy.format_versions import newest_version
from napari_moozy.records import EncoderIdentity, Floats, Ints, PatchGrid
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.hdf5 import hdf5_bytes, read_array, reading_hdf5, skipping_bad_file

_READER_VERSION = 2  # Raise it when the same patch of a file comes to give other pixels.
MOVE_THE_CACHE = "Free some space, or set NAPARI_MOOZY_CACHE to a folder that you can write to."


def cache_folder() -> Path:
    """Give the folder that NAPARI_MOOZY_CACHE names, or else the user's own cache folder."""
    chosen = os.environ.get("NAPARI_MOOZY_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("napari-moozy")


def writing_to_cache() -> AbstractContextManager[None]:
    """Turn a refused write into a message that says how to move the cache."""
    return writing_to(cache_folder(), MOVE_THE_CACHE)


@dataclass(frozen=True)
class CachedFeatures:
    """This keeps one slide's features under one set of settings, in parts while they are computed.

    Each part is a whole file with rows of its own, so a run that is killed loses only what it had
    not written, and two runs at once cannot spoil each other's work.
    """

    folder: Path
    patches: int

    @classmethod
    def of(
        cls, fingerprint: str, grid: PatchGrid, encoder: EncoderIdentity, precision: str
    ) -> "CachedFeatures":
        """Name the folder by all that decides the features, the patches' positions among it."""
        settings = (grid.level0_side, grid.patch_size, encoder.name, encoder.sha256, precision)
        versions = (newest_version("hdf5"), _READER_VERSION)
        key = hashlib.sha256(repr((*versions, fingerprint, *settings)).encode())
        key.update(grid.level0_xy.astype("<i8").tobytes())
        return cls(cache_folder() / "features" / key.hexdigest()[:32], len(grid))

    def read(self) -> dict[int, Floats]:
        """Give the features that are done, by row.

        Damaged parts and patches are to be done again.
        """
        done: dict[int, Floats] = {}
        for part in sorted(self.folder.glob("*.h5")):
            with skipping_bad_file(in_cache=True), reading_hdf5(part, "") as file:
                rows = read_array(file["rows"], None, kinds="iu")
                values = read_array(file["features"], len(rows), None)
                if values.size and rows.min() >= 0 and rows.max() < self.patches:
                    done.update(zip(rows.tolist(), values, strict=True))
        return {row: values for row, values in done.items() if not np.isnan(values[0])}

    def add(self, rows: Ints, values: Floats) -> None:
        """Store the features [rows, width] of some rows as a new part."""
        part = hdf5_bytes({"rows": rows, "features": values}, checksums=True)
        with writing_to_cache():
            write_atomically(self.folder / f"{uuid.uuid4().hex}.h5", part)

    def merge(self, values: Floats) -> None:
        """Replace the parts by one that holds every row."""
        parts = list(self.folder.glob("*.h5"))
        self.add(np.arange(self.patches), values)
        for part in parts:
            with suppress(OSError):
                part.unlink()
