"""Write HDF5 files, and read them so that each failure is given its true cause."""

import errno
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.format_versions import (
    VERSION_KEY,
    NewerFormatError,
    require_known_version,
)
from napari_moozy.store.files.writable import require_writable


class UnreadableError(MoozyError):
    """The disk would not give the file, which may well be whole."""


class OutOfMemoryError(MoozyError):
    """The file's contents did not fit in memory."""


class MalformedError(Exception):
    """An open file holds the wrong things. ``reading_hdf5`` reports this as damage."""


def hdf5_bytes(
    datasets: Mapping[str, Any],
    attributes: Mapping[str, Mapping[str, object]] | None = None,
    checksums: bool = False,
) -> bytes:
    """Build a versioned file in memory, since HDF5 can crash when a disk fills up under it.

    ``attributes`` are by dataset, with "/" for the file's own. Those that are None are left out.
    """
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs[VERSION_KEY] = 1  # Those that need a later one say so in ``attributes``.
        for name, data in datasets.items():
            file.create_dataset(name, data=data, fletcher32=checksums and data.size > 0)
        for name, facts in (attributes or {}).items():
            file[name].attrs.update({key: fact for key, fact in facts.items() if fact is not None})
    return buffer.getvalue()


@contextmanager
def reading_hdf5(path: Path, fix: str) -> Iterator[h5py.File]:
    """Open a file of a known version. ``fix`` says what to do if it is damaged.

    Damage is what h5py itself raises with no fault of the system's, and a ``MalformedError``.
    Whatever else the block raises is the caller's own, and passes through.
    """
    try:
        require_file(path)
    except MoozyError as error:
        if isinstance(error.__cause__, OSError):
            raise UnreadableError(str(error)) from error
        raise
    try:
        with h5py.File(path, "r", locking=False) as file:
            require_known_version(path, "hdf5", file.attrs.get(VERSION_KEY, 1), fix)
            yield file
    except Exception as error:  # h5py maps damage to many built-in errors.
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
        in_h5py = any(module.startswith("h5py.") for module in modules)
        if isinstance(error, MemoryError) or (in_h5py and "memory allocation failed" in str(error)):
            message = f"There is not enough memory to read {path}. Close other programs."
            raise OutOfMemoryError(message) from error
        if not (in_h5py or isinstance(error, MalformedError)):
            raise
        if reason := _disk_failure(error):
            raise UnreadableError(f"{path} cannot be read ({reason}). Check its disk.") from error
        raise MoozyError(f"{path} is damaged, incomplete or not an HDF5 file. {fix}") from error


def _disk_failure(error: Exception) -> str | None:
    """Give the system's reason, which HDF5 puts only in the text of some kinds of error."""
    stated = re.search(r"errno = (\d+)", str(error))
    number = getattr(error, "errno", None) or int(stated[1] if stated else 0)
    # A damaged address makes for an impossible read, which is no fault of the disk's.
    return None if number in (0, errno.EINVAL, errno.EOVERFLOW) else os.strerror(number)


@contextmanager
def skipping_bad_file(in_cache: bool = False) -> Iterator[None]:
    """Carry on past an absent, damaged or foreign file, but not past one that may be good.

    What is ``in_cache`` is computed again whatever is wrong, unless memory is short.
    """
    try:
        yield
    except MoozyError as error:
        may_be_good = isinstance(error, UnreadableError | NewerFormatError)
        if isinstance(error, OutOfMemoryError) or (may_be_good and not in_cache):
            raise


def require_replaceable(path: Path, load: Callable[[Path], object], what: str) -> None:
    """Refuse a path that cannot be written, or that holds anything but what ``load`` reads."""
    require_writable(path.parent)
    if path.exists():
        with skipping_bad_file():
            load(path)
            return
        raise MoozyError(f"{path} exists, and is not a {what}. Choose another name.")


@contextmanager
def parsing() -> Iterator[None]:
    """Mark the few lines that convert a file's free-form values, whose failure is damage."""
    try:
        yield
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise MalformedError from error


def numeric(node: object, shape: tuple[int | None, ...] | None = None, kinds: str = "biuf") -> Any:
    """Check that a node is a dataset of these NumPy kinds. None in ``shape`` is any length."""
    if not isinstance(node, h5py.Dataset) or node.dtype.kind not in kinds or node.shape is None:
        raise MalformedError
    sides = zip(shape or (), node.shape, strict=False)
    if shape and (len(shape) != node.ndim or any(want not in (None, side) for want, side in sides)):
        raise MalformedError
    return node


def read_array(node: object, *shape: int | None, kinds: str = "biuf") -> NDArray[Any]:
    """Read a whole dataset, after the checks of ``numeric``."""
    return numeric(node, shape, kinds)[()]


def read_texts(node: object, count: int | None = None) -> list[str]:
    """Read a list of ``count`` strings."""
    return numeric(node, (count,), "OS").asstr()[()].tolist()


def positive_fact(facts: Mapping[str, Any], name: str) -> float | None:
    """Read an attribute as a positive number, or give None if it is anything else."""
    try:
        number = float(np.ravel(facts[name])[0])
    except (KeyError, IndexError, TypeError, ValueError):
        return None
    if not 0 < number < 2**31:
        return None
    return int(number) if number.is_integer() else number


def text_of(value: object) -> str | None:
    """Read an attribute as text, however it is stored."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if value is None else str(value)
