"""Find the files that make up a slide. Most are one file; MRXS, DICOM and OME-Zarr are many."""

import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.unread_formats import is_unread, refuse_unread

TIFF_SUFFIXES = (".svs", ".ndpi", ".scn", ".bif", ".tif", ".tiff", ".btf", ".tf8", ".qptiff")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SLIDE_SUFFIXES = (*TIFF_SUFFIXES, ".mrxs", ".dcm", ".zarr", *PICTURE_SUFFIXES)

FEATURE_SUFFIXES = (".h5", ".hdf5")
BAG_SUFFIXES = (".pt", ".pth", ".npy")  # of features with no coordinates
_NEVER_SCANS = (*PICTURE_SUFFIXES, ".h5", ".csv", ".xlsx", ".pdf", ".xml", ".geojson")
_ZARR_MARKERS = ("zarr.json", ".zattrs", ".zgroup")
_ZARR_ADDITIONS = ("labels", "tables")
_WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_LAST_DICOM_TAG_READ = 0x0020000E  # the series
_DICOM_ASIDE = re.compile(r"\\(LABEL|OVERVIEW|THUMBNAIL|LOCALIZER)")  # in the image's type


class DicomHeader(NamedTuple):
    """This is what one DICOM file says of itself, before its pixels."""

    series: str | None  # None if it is no whole-slide image
    kind: str  # such as "CT Image Storage"
    is_scan: bool  # not a label or a photograph of the slide
    is_original: bool  # the scan itself, not a reduction


def is_feature_file(path: Path) -> bool:
    """Tell a file of patch features from a slide, by its ending."""
    return path.suffix.lower() in (*FEATURE_SUFFIXES, *BAG_SUFFIXES)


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
    refuse_unread(path)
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


def slides_below(
    folder: Path, pictures: bool = False, stop_at: Collection[str] = ()
) -> Iterator[Path]:
    """Yield each slide at any depth, once, but none in a folder that holds a name of ``stop_at``.

    Slides that cannot be opened are yielded too, so that they are reported and not passed over.
    """
    slides, children = slides_in(folder, pictures, stop_at)
    yield from slides
    for child in children:
        yield from slides_below(child, pictures, stop_at)


def slides_in(
    folder: Path, pictures: bool = False, stop_at: Collection[str] = ()
) -> tuple[list[Path], list[Path]]:
    """List a folder's own slides, and its subfolders. A lone DICOM series goes by its folder."""
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: os.path.normcase(entry.name))
    if any(entry.name in stop_at for entry in entries):
        return [], []
    if any(entry.name in _ZARR_MARKERS for entry in entries) and is_zarr(folder):
        return [folder], []
    suffixes = (*TIFF_SUFFIXES, ".mrxs", *(PICTURE_SUFFIXES if pictures else ()))
    slides, children, has_others = [], [], False
    for entry in (entry for entry in entries if not entry.name.startswith(".")):
        path, name = folder / entry.name, entry.name.lower()
        found = path if entry.is_symlink() else entry  # A link that leads in a circle is neither.
        if found.is_dir():
            if not (entry.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
                children.append(path)
        elif name.endswith(suffixes) and found.is_file():
            slides.append(path)
        else:
            has_others |= not name.endswith(_NEVER_SCANS)
    if has_others:  # These may be DICOM, or in a format that is not read.
        series = _series_in(folder)
        slides += [folder] if len(series) == 1 else (files[0] for files in series.values())
        slides += (*unreadable_dicom_in(folder), *unconverted_in(folder))
    return slides, children


def is_slide_folder(folder: Path) -> bool:
    """Tell whether a folder is one slide: an OME-Zarr, or a DICOM series."""
    with suppress(OSError):
        return folder in slides_in(folder)[0]
    return False


def unreadable_dicom_in(folder: Path) -> Iterator[Path]:
    """Yield a folder's DICOM files whose headers cannot be read, unless they are plainly labels."""
    for path in sorted(folder.glob("[!.]*")):
        if (path.suffix.lower() == ".dcm" or is_dicom(path)) and not dicom_header(path):
            start = ""
            with suppress(OSError), path.open("rb") as file:
                start = file.read(1024).decode("latin-1")
            if not _DICOM_ASIDE.search(start):
                yield path


def unconverted_in(folder: Path) -> list[Path]:
    """List a folder's scans in formats that are not read, unless a converted copy lies beside."""
    entries = sorted(folder.glob("[!.]*"))
    endings = {*SLIDE_SUFFIXES} - {*PICTURE_SUFFIXES}
    slides = (path for path in entries if path.suffix.lower() in endings)
    converted = {path.stem.casefold().removesuffix(".ome") for path in slides}
    return [
        path
        for path in filter(is_unread, entries)
        if path.is_file() and converted.isdisjoint({path.stem.casefold(), path.name.casefold()})
    ]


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
            image_type = "\\".join(tags.get("ImageType") or ())
            kind = tags.get("SOPClassUID") or tags.file_meta.MediaStorageSOPClassUID
            is_scan = not _DICOM_ASIDE.search(image_type)
            return DicomHeader(
                str(tags.SeriesInstanceUID) if kind == _WHOLE_SLIDE_CLASS else None,
                kind.name,
                is_scan,
                is_scan and "ORIGINAL" in image_type and "RESAMPLED" not in image_type,
            )
    except Exception:  # Damage raises many types.
        return None


def _series_of(path: Path) -> str | None:
    return header.series if (header := dicom_header(path)) else None


def _series_in(folder: Path) -> dict[str, list[Path]]:
    """Give the files of each series in a folder, the largest first.

    Beside a scan, a series of nothing but labels is no slide.
    """
    found: dict[str, list[Path]] = {}
    scans = set()
    for path in sorted(folder.glob("*")):
        if (header := dicom_header(path)) and header.series:
            found.setdefault(header.series, []).append(path)
            if header.is_scan:
                scans.add(header.series)
    for files in found.values():
        files.sort(key=lambda file: -file.stat().st_size)
    return {series: files for series, files in found.items() if series in scans or not scans}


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
        for scan in unconverted_in(folder):
            refuse_unread(scan)
        for file in unreadable_dicom_in(folder):
            raise MoozyError(f"{file} is damaged or incomplete. Copy it again from its source.")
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
