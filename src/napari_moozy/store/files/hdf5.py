"""Open HDF5 files so that failures are ours to report."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.format_versions import VERSION_KEY, newest_version, require_known_version


def hdf5_bytes(fill: Callable[[h5py.File], None]) -> bytes:
    """A versioned file, built in memory: HDF5 itself can crash when a disk fills up under it."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs[VERSION_KEY] = newest_version("hdf5")
        fill(file)
    return buffer.getvalue()


@contextmanager
def reading_hdf5(path: Path, fix: str) -> Iterator[h5py.File]:
    require_file(path)
    try:
        with h5py.File(path, "r", locking=False) as file:
            require_known_version(path, "hdf5", file.attrs.get(VERSION_KEY, 1))
            yield file
    except MoozyError:
        raise
    except Exception as error:  # h5py maps damage to many built-in errors.
        raise MoozyError(f"{path} is damaged, incomplete or not an HDF5 file. {fix}") from error
