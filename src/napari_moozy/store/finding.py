"""Find a saved case's slides again."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.records import SlideResult
from napari_moozy.slide_files import FEATURE_SUFFIXES, PICTURE_SUFFIXES, TIFF_SUFFIXES
from napari_moozy.store.case import CaseResult, load_case
from napari_moozy.store.fingerprint import first_match, size_of
from napari_moozy.store.manifest import SlideEntry, read_manifest

_MAX_FILES_SEARCHED = 20_000


def load_and_find(folder: Path, trust_size: bool = False) -> tuple[CaseResult, list[bool]]:
    """Load a case so that it points at where its files are now, and say which were found."""
    result = load_case(folder)
    slides: list[SlideResult] = []
    found = []
    for slide, path in zip(result.slides, find_inputs(folder, trust_size), strict=True):
        # Copies of one file share a fingerprint, but each needs a path of its own.
        is_found = path is not None and all(other.source.path != path.resolve() for other in slides)
        slides.append(moved_to(slide, path if path and is_found else slide.source.path))
        found.append(is_found)
    return replace(result, slides=tuple(slides)), found


def moved_to(slide: SlideResult, path: Path) -> SlideResult:
    """Give a slide's result with its file at another path."""
    return replace(slide, source=replace(slide.source, path=path.resolve()))


def find_inputs(folder: Path, trust_size: bool = False) -> list[Path | None]:
    """Find each input of a saved case: by relative path, absolute path, then content nearby.

    ``trust_size`` takes a file of the right size at a known path without reading it.
    """
    return [_find(entry, folder.resolve(), trust_size) for entry in read_manifest(folder).slides]


def _find(entry: SlideEntry, folder: Path, trust_size: bool) -> Path | None:
    source, known = entry.source(folder), entry.known_paths(folder)
    with suppress(OSError, MoozyError):
        if trust_size and size_of(source.path) == source.size_bytes:
            return source.path
    beside = (path.parent.glob("*") for path in known)
    around = chain(*beside, folder.parent.glob("*"), folder.parent.glob("*/*"))
    nearby: Iterator[Path] = islice(around, _MAX_FILES_SEARCHED)
    # To measure a slide of many files is slow, so only those of the same kind are tried.
    if source.path.suffix.lower() in (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, *FEATURE_SUFFIXES):
        nearby = (path for path in nearby if path.suffix.lower() != ".dcm" and not path.is_dir())
    return first_match(source, chain(known, nearby))
