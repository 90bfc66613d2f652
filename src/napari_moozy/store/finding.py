"""Find a saved case's slides again."""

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
    """A saved case that points at where its files are now, and which of them were found."""
    result = load_case(folder)
    slides: list[SlideResult] = []
    found = []
    for slide, path in zip(result.slides, find_inputs(folder, trust_size), strict=True):
        # Copies of one file share a fingerprint, but each needs a path of its own.
        is_found = path is not None and all(it.source.path != path.resolve() for it in slides)
        slides.append(moved_to(slide, path if path and is_found else slide.source.path))
        found.append(is_found)
    return replace(result, slides=tuple(slides)), found


def moved_to(slide: SlideResult, path: Path) -> SlideResult:
    return replace(slide, source=replace(slide.source, path=path.resolve()))


def find_inputs(folder: Path, trust_size: bool = False) -> list[Path | None]:
    """Each input of a saved case: by relative path, absolute path, then fingerprint nearby.

    ``trust_size`` takes a file of the right size at a known path without reading it.
    """
    return [_find(entry, folder.resolve(), trust_size) for entry in read_manifest(folder).slides]


def _find(entry: SlideEntry, folder: Path, trust_size: bool) -> Path | None:
    source, known = entry.source(folder), entry.known_paths(folder)
    with suppress(OSError, MoozyError):
        if trust_size and size_of(source.path) == source.size_bytes:
            return source.path
    beside = (path.parent.glob("*") for path in known)
    nearby = chain(*beside, folder.parent.glob("*"), folder.parent.glob("*/*"))
    # To measure a slide of many files is slow, so only those of the same kind are tried.
    is_many = source.path.suffix.lower() not in (
        *TIFF_SUFFIXES,
        *PICTURE_SUFFIXES,
        *FEATURE_SUFFIXES,
    )
    likely = (
        path
        for path in islice(nearby, _MAX_FILES_SEARCHED)
        if is_many or not (path.suffix.lower() == ".dcm" or path.is_dir())
    )
    return first_match(source, chain(known, likely))
