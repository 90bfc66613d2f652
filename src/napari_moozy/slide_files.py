"""Find the files that make up a slide. Most are one file; MRXS, DICOM and OME-Zarr are many."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from napari_moozy.errors import MoozyError, require_file

TIFF_SUFFIXES = (".svs", ".ndpi", ".scn", ".bif", ".tif", ".tiff", ".btf", ".tf8", ".qptiff")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SLIDE_SUFFIXES = (*TIFF_SUFFIXES, ".mrxs", ".dcm", ".zarr", *PICTURE_SUFFIXES)

FEATURE_SUFFIXES = (".h5", ".hdf5")
_ZARR_MARKERS = ("zarr.json", ".zattrs", ".zgroup")
_ZARR_ADDITIONS = ("labels", "tables")
_WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_LAST_DICOM_TAG_READ = 0x0048FFFF  # What follows lists every frame, and is slow to parse.


class DicomHeader(NamedTuple):
    """This is what one DICOM file says of itself, before its pixels."""

    series: str | None  # None if it is no whole-slide image
    is_original: bool  # the scan itself, not a reduction or a label
    is_compressed: bool
    pixel_bytes: int  # decoded
    focal_planes: int


def is_feature_file(path: Path) -> bool:
    """Tell a file of patch features from a slide, by its ending."""
    return path.suffix.lower() in FEATURE_SUFFIXES


def is_zarr(path: Path) -> bool:
    """Tell whether a folder is a Zarr store, of either version."""
    return any(os.path.isfile(path / marker) for marker in _ZARR_MARKERS)  # noqa: PTH113


def is_dicom(path: Path) -> bool:
    """Tell DICOM by its content: scanners often give it no extension, and some is TIFF too."""
    if path.suffix.lower() in (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, ".h5"):
        return False
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(132)[128:] == b"DICM"
    return False


def slide_path(path: Path) -> Path:
    """Give the slide that a picked file means. A Zarr's metadata file stands for its folder."""
    return path.parent if path.name in _ZARR_MARKERS else path


def files_of(path: Path) -> list[Path]:
    """List every file of an input, in the same order by whichever of them it is named."""
    if is_zarr(path):
        return sorted(_zarr_files(path))
    if os.path.isdir(path):  # noqa: PTH112
        return _only_series(path)
    require_file(path)
    if path.suffix.lower() == ".mrxs":
        return [path, *sorted(filter(_is_data, path.with_suffix("").glob("*")))]
    if series := _series_of(path):
        return _series_in(path.parent).get(series, [path])
    return [path]


def identity_of(path: Path) -> Path:
    """Give a path that is the same for any two paths that name one slide."""
    with suppress(MoozyError):
        if not is_zarr(path):
            return files_of(path)[0].resolve()
    return path.resolve()


def slides_below(folder: Path, pictures: bool = False) -> Iterator[Path]:
    """Yield each slide at any depth, once. A DICOM series goes by its folder if alone there."""
    if is_zarr(folder):
        yield folder
        return
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    suffixes = (*TIFF_SUFFIXES, ".mrxs", *(PICTURE_SUFFIXES if pictures else ()))
    yield from (path for path in entries if path.suffix.lower() in suffixes and path.is_file())
    series = _series_in(folder)
    yield from [folder] if len(series) == 1 else (files[0] for files in series.values())
    # Those whose headers cannot be read, so that they are reported and not passed over.
    yield from (dcm for dcm in entries if dcm.suffix.lower() == ".dcm" and not dicom_header(dcm))
    for child in filter(Path.is_dir, entries):
        if not (child.is_symlink() and folder.resolve().is_relative_to(child.resolve())):
            yield from slides_below(child, pictures)


def distinct_slides(paths: Iterable[Path]) -> list[Path]:
    """Keep one path for each slide, so that ``*.dcm`` names each series once."""
    first_of: dict[Path, Path] = {}
    for path in paths:
        first_of.setdefault(identity_of(path), path)
    return list(first_of.values())


def dicom_header(path: Path) -> DicomHeader | None:
    """Read a file's header, or give None if it is damaged or is not DICOM."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return _dicom_header(str(path.absolute()), stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=100_000)
def _dicom_header(path: str, *state: int) -> DicomHeader | None:
    """Read a header. ``state`` is only there to make a changed file miss the cache."""
    if not is_dicom(Path(path)):
        return None
    from pydicom.filereader import read_partial

    try:
        with Path(path).open("rb") as file, warnings.catch_warnings(action="ignore"):
            tags = read_partial(file, lambda tag, *_: tag > _LAST_DICOM_TAG_READ)
            kind = tags.get("ImageType", ())
            sides = (tags.get(tag_name, 0) for tag_name in ("Rows", "Columns", "SamplesPerPixel"))
            return DicomHeader(
                str(tags.SeriesInstanceUID) if tags.SOPClassUID == _WHOLE_SLIDE_CLASS else None,
                "ORIGINAL" in kind and "VOLUME" in kind and "RESAMPLED" not in kind,
                tags.file_meta.TransferSyntaxUID.is_encapsulated,
                math.prod(sides) * int(tags.get("NumberOfFrames") or 1),
                int(tags.get("TotalPixelMatrixFocalPlanes") or 1),
            )
    except Exception:  # Damage raises many types.
        return None


def _series_of(path: Path) -> str | None:
    return header.series if (header := dicom_header(path)) else None


def _series_in(folder: Path) -> dict[str, list[Path]]:
    """Give the files of each series in a folder, the largest first."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*")):
        if series := _series_of(path):
            found.setdefault(series, []).append(path)
    for files in found.values():
        files.sort(key=lambda file: -file.stat().st_size)
    return found


def _zarr_files(store: Path) -> Iterator[Path]:
    """Yield a store's files: through links, as zarr reads, and without other tools' additions."""
    seen: set[str] = set()
    for folder, children, names in os.walk(store, followlinks=True):
        seen.add(os.path.realpath(folder))
        children[:] = [
            name
            for name in children
            if name not in _ZARR_ADDITIONS and os.path.realpath(Path(folder, name)) not in seen
        ]
        yield from filter(_is_data, (Path(folder, name) for name in names))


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


def _is_data(path: Path) -> bool:
    """Tell a slide's own files from folders, and from what file managers leave among them."""
    is_litter = path.name in (".DS_Store", "Thumbs.db", "desktop.ini") or path.name.startswith("._")
    return path.is_file() and not is_litter
