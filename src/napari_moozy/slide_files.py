"""Which files make up a slide. Most are one file; MRXS, DICOM and OME-Zarr are many."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from napari_moozy.errors import MoozyError, require_file

TIFF_SUFFIXES = (".svs", ".ndpi", ".scn", ".bif", ".tif", ".tiff", ".btf", ".tf8", ".qptiff")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SLIDE_SUFFIXES = (*TIFF_SUFFIXES, ".mrxs", ".dcm", ".zarr", *PICTURE_SUFFIXES)

_ZARR_MARKERS = ("zarr.json", ".zattrs", ".zgroup")
_WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_LAST_DICOM_TAG_READ = 0x0048FFFF  # What follows lists every frame, and is slow to parse.


def is_zarr(path: Path) -> bool:
    return any(os.path.isfile(path / marker) for marker in _ZARR_MARKERS)  # noqa: PTH113


def is_dicom(path: Path) -> bool:
    """By content: scanners often give these files no extension, and some are TIFFs too."""
    if path.suffix.lower() in (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, ".h5"):
        return False
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(132)[128:] == b"DICM"
    return False


def slide_path(path: Path) -> Path:
    """A file dialog cannot pick a folder, so a Zarr's metadata file stands for it."""
    return path.parent if path.name in _ZARR_MARKERS else path


def files_of(path: Path) -> list[Path]:
    """Every file of an input, in an order that is the same by whichever of them it is named."""
    if is_zarr(path):
        return sorted(each for each in path.rglob("*") if each.is_file() and not _is_litter(each))
    if os.path.isdir(path):  # noqa: PTH112
        return _only_series(path)
    require_file(path)
    if path.suffix.lower() == ".mrxs":
        data = (each for each in path.with_suffix("").glob("*") if each.is_file())
        return [path, *sorted(each for each in data if not _is_litter(each))]
    if is_dicom(path) and (series := _series_of(path)):
        return _series_in(path.parent).get(series, [path])
    return [path]


def identity_of(path: Path) -> Path:
    """The same for any two paths that name one slide."""
    with suppress(MoozyError):
        if not is_zarr(path):
            return files_of(path)[0].resolve()
    return path.resolve()


def slides_below(folder: Path, pictures: bool = False) -> Iterator[Path]:
    """Each slide at any depth, once. A DICOM series goes by its folder if it is alone there."""
    if is_zarr(folder):
        yield folder
        return
    entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    suffixes = (*TIFF_SUFFIXES, ".mrxs", *(PICTURE_SUFFIXES if pictures else ()))
    yield from (each for each in entries if each.suffix.lower() in suffixes and each.is_file())
    series = _series_in(folder)
    yield from [folder] if len(series) == 1 else (files[0] for files in series.values())
    # Those whose headers cannot be read, so that they are reported and not passed over.
    yield from (it for it in entries if it.suffix.lower() == ".dcm" and not dicom_header(it))
    for each in entries:
        if each.is_dir() and not (
            each.is_symlink() and folder.resolve().is_relative_to(each.resolve())
        ):
            yield from slides_below(each, pictures)


def distinct_slides(paths: Iterable[Path]) -> list[Path]:
    """One path for each slide, so that ``*.dcm`` names each series once."""
    first_of: dict[Path, Path] = {}
    for path in paths:
        first_of.setdefault(identity_of(path), path)
    return list(first_of.values())


def dicom_header(path: Path) -> Any:
    """None if the file is damaged."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return _dicom_header(path.absolute(), stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=256)
def _dicom_header(path: Path, *state: int) -> Any:
    from pydicom.filereader import read_partial

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            header = read_partial(file, lambda tag, *_: tag > _LAST_DICOM_TAG_READ)
            return header if header.SOPClassUID and header.SeriesInstanceUID else None
    except Exception:  # Damage raises many types.
        return None


def _series_of(path: Path) -> str | None:
    header = dicom_header(path)
    is_slide = header is not None and header.SOPClassUID == _WHOLE_SLIDE_CLASS
    return str(header.SeriesInstanceUID) if is_slide else None


def _series_in(folder: Path) -> dict[str, list[Path]]:
    """The files of each series, the largest first."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*")):
        if is_dicom(path) and (series := _series_of(path)):
            found.setdefault(series, []).append(path)
    return {uid: sorted(files, key=lambda it: -it.stat().st_size) for uid, files in found.items()}


def _only_series(folder: Path) -> list[Path]:
    series = list(_series_in(folder).values())
    if not series:
        raise MoozyError(
            f"{folder} is a folder, but not a DICOM or OME-Zarr slide. Give the files inside it."
        )
    if len(series) > 1:
        raise MoozyError(
            f"{folder} holds {len(series)} DICOM slides. Give one file of each that you want."
        )
    return series[0]


def _is_litter(path: Path) -> bool:
    return path.name in (".DS_Store", "Thumbs.db", "desktop.ini") or path.name.startswith("._")
