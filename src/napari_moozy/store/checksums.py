"""Tie the files of a case folder to its ``case.moozy``, so that another's is never read as its."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.hdf5 import read_array, reading_hdf5, text_of
from napari_moozy.store.files.transaction import current
from napari_moozy.store.manifest import MANIFEST, Manifest, SlideEntry, slide_file

RESTORE = "Restore it from a backup, or analyse the case again."


def with_manifest(
    manifest: Manifest, files: Iterable[tuple[str, bytes]]
) -> Iterator[tuple[str, bytes]]:
    """Yield HDF5 files by name, and then the manifest with their arrays' checksums added."""
    checksums = dict(manifest.checksums)
    for name, contents in files:
        with h5py.File(io.BytesIO(contents)) as file:
            checksums[name] = {array: _checksum(file, array) for array in file}
        yield name, contents
    # The first release would drop the checksums if it saved over a version that it knows.
    yield (
        MANIFEST,
        manifest.model_copy(update={"format_version": 2, "checksums": checksums}).to_bytes(),
    )


def require_own_files(folder: Path, manifest: Manifest) -> None:
    """Refuse a file that lacks the arrays which were saved with this manifest.

    With no checksums, as from the first release, a slide's file may still say whose it is.
    """
    entries = {slide_file(entry.name): entry for entry in manifest.slides}
    for name in manifest.hdf5_files():
        path, entry = current(folder, name), entries.get(name)
        if not os.path.lexists(path):
            raise MoozyError(f"{path} does not exist. {RESTORE}")
        with reading_hdf5(path, RESTORE) as file:
            stated = text_of(file.attrs.get("slide_fingerprint"))
            saved = manifest.checksums.get(name, {})
            found = {array: _checksum(file, array) for array in saved if array in file}
        if entry and stated not in (None, entry.fingerprint):
            raise of_another_slide(path, entry)
        if found != saved:
            raise MoozyError(
                f"{path} is not the file that was saved with this case: it is from another "
                f"analysis, or has been edited or damaged. {RESTORE}"
            )


def of_another_slide(path: Path, entry: SlideEntry) -> MoozyError:
    """Make the error for a slide's file that is not of the slide that the manifest lists."""
    return MoozyError(f"{path} is of another slide than the case's {entry.name}. {RESTORE}")


def _checksum(file: h5py.File, name: str) -> str:
    """Hash an array's type, shape and values, which stay as they are when a file is repacked."""
    array = np.ascontiguousarray(read_array(file[name]))
    checksum = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    checksum.update(array.data)
    return checksum.hexdigest()
