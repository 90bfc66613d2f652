"""An analysed case, and the folder that it is saved as."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

import h5py
import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.records import (
    EVIDENCE,
    MAP_KINDS,
    Floats,
    Maps,
    Prediction,
    Projection,
    Provenance,
    SlideResult,
)
from napari_moozy.slide_files import PICTURE_SUFFIXES, TIFF_SUFFIXES
from napari_moozy.store.atomic import writing_to
from napari_moozy.store.destination import earlier_case, is_case_folder, require_same_case
from napari_moozy.store.features import FEATURE_SUFFIXES, feature_file_bytes, read_features
from napari_moozy.store.fingerprint import first_match, size_of
from napari_moozy.store.hdf5 import hdf5_bytes, reading_hdf5
from napari_moozy.store.manifest import (
    EMBEDDING_FILE,
    MANIFEST,
    PROJECTION_FILE,
    Manifest,
    SlideEntry,
    picture_file,
    read_manifest,
    slide_file,
)
from napari_moozy.store.transaction import current, locked, replace_files

_RESTORE = "Restore it from a backup, or analyse the case again."
_PROJECTION_ARRAYS = ("xy", "slide_index", "patch_index", "cluster")
_MAX_FILES_SEARCHED = 20_000


@dataclass(frozen=True, eq=False)
class CaseResult:
    """One patient's embedding, and each slide's features, embedding and heatmaps."""

    case_id: str
    embedding: Floats
    slide_attention: Floats
    slides: tuple[SlideResult, ...]
    provenance: Provenance
    case_warnings: tuple[str, ...] = ()
    predictions: tuple[Prediction, ...] = ()
    projection: Projection | None = None
    pictures: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # PNG, by name

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those of the case, then those of each slide under its name."""
        of_slides = (f"{it.name}: {text}" for it in self.slides for text in it.features.warnings)
        return (*self.case_warnings, *of_slides)

    @property
    def slide_shares(self) -> Floats | None:
        """Each slide's part of the summed case relevance; None without that map."""
        sums = np.array([np.nansum(it.maps.get("case_relevance", 0)) for it in self.slides])
        return (sums / sums.sum()).astype(np.float32) if sums.sum() > 0 else None

    def in_order(self, order: Sequence[int]) -> "CaseResult":
        """The same result with its slides rearranged: a case has no order of its own."""
        projection = self.projection
        if projection is not None:
            projection = replace(projection, slide_index=np.argsort(order)[projection.slide_index])
        return replace(
            self,
            slides=tuple(self.slides[index] for index in order),
            slide_attention=self.slide_attention[list(order)],
            projection=projection,
        )

    def with_evidence(self, target: str, maps: Mapping[str, Maps]) -> "CaseResult":
        """Add one target's evidence maps, given by slide name."""
        settings = self.provenance.settings
        settings = replace(settings, evidence=tuple(dict.fromkeys((*settings.evidence, target))))
        return replace(
            self,
            slides=tuple(replace(it, maps={**it.maps, **maps[it.name]}) for it in self.slides),
            provenance=replace(self.provenance, settings=settings),
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the case folder. It must be new, empty, or an earlier save of this case."""
        folder = Path(folder)
        earlier_case(folder)  # Refuses a stranger's folder before a lock file is left in it.
        with writing_to(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with locked(folder):
                if earlier := earlier_case(folder):
                    inputs = [it.source.fingerprint for it in self.slides]
                    require_same_case(earlier, folder, self.case_id, inputs)
                replace_files(folder, _files(self, folder), earlier.files() if earlier else [])


def load_case(folder: str | os.PathLike[str]) -> CaseResult:
    """Read a case folder, given by its own path or by that of its ``case.moozy``."""
    folder = case_folder(Path(folder))
    with locked(folder, for_reading=True):
        manifest = read_manifest(folder)
        with reading_hdf5(current(folder, EMBEDDING_FILE), _RESTORE) as file:
            embedding, slide_attention = file["features"][()], file["slide_attention"][()]
        return CaseResult(
            manifest.case_id,
            embedding,
            slide_attention,
            tuple(_read_slide(entry, manifest, folder) for entry in manifest.slides),
            manifest.provenance,
            tuple(manifest.warnings),
            tuple(manifest.predictions),
            _read_projection(folder) if manifest.has_projection else None,
            dict(_read_pictures(manifest, folder)),
        )


def names_a_case(path: Path) -> bool:
    """Whether a path is meant as a saved case, not as a slide or a feature file."""
    return path.suffix == ".moozy" or (path.is_dir() and is_case_folder(path))


def case_folder(path: Path) -> Path:
    folder = path.parent if path.name == MANIFEST else path
    if not is_case_folder(folder):
        raise MoozyError(f"{path} is not a saved case. Give a folder that holds a {MANIFEST}.")
    return folder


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


def _files(result: CaseResult, folder: Path) -> Iterator[tuple[str, bytes]]:
    manifest = Manifest(
        case_id=result.case_id,
        slides=[SlideEntry.of(slide, folder) for slide in result.slides],
        provenance=result.provenance,
        warnings=list(result.case_warnings),
        predictions=list(result.predictions),
        has_projection=result.projection is not None,
        pictures=list(result.pictures),
    )
    yield MANIFEST, manifest.to_bytes()
    embedding = {"features": result.embedding, "slide_attention": result.slide_attention}
    yield EMBEDDING_FILE, _arrays_file(embedding, {})
    for slide in result.slides:
        arrays = {kind: slide.maps[kind] for kind in MAP_KINDS if kind in slide.maps}
        arrays["embedding"] = slide.embedding
        if targets := result.provenance.settings.evidence:
            arrays["evidence"] = np.stack([slide.maps[EVIDENCE + target] for target in targets])
        yield slide_file(slide.name), feature_file_bytes(slide.features, None, **arrays)
    if projection := result.projection:
        arrays = {name: getattr(projection, name) for name in _PROJECTION_ARRAYS}
        yield PROJECTION_FILE, _arrays_file(arrays, {"method": projection.method})
    for name, png in result.pictures.items():
        yield picture_file(name), png


def _arrays_file(arrays: Mapping[str, Floats], attributes: Mapping[str, str]) -> bytes:
    def fill(file: h5py.File) -> None:
        file.update(arrays)
        file.attrs.update(attributes)

    return hdf5_bytes(fill)


def _read_slide(entry: SlideEntry, manifest: Manifest, folder: Path) -> SlideResult:
    path = current(folder, slide_file(entry.name))
    with reading_hdf5(path, _RESTORE) as file:
        embedding = file["embedding"][()]
        maps = {kind: file[kind][()].reshape(entry.patches) for kind in MAP_KINDS if kind in file}
        for row, target in enumerate(manifest.provenance.settings.evidence):
            maps[EVIDENCE + target] = file["evidence"][row].reshape(entry.patches)
    features = read_features(path, manifest.provenance.patch_encoder.name)
    features = replace(features, warnings=tuple(entry.warnings))
    return SlideResult(entry.name, entry.source(folder), features, embedding, maps)


def _read_projection(folder: Path) -> Projection:
    with reading_hdf5(current(folder, PROJECTION_FILE), _RESTORE) as file:
        return Projection(file.attrs["method"], *(file[name][()] for name in _PROJECTION_ARRAYS))


def _read_pictures(manifest: Manifest, folder: Path) -> Iterator[tuple[str, bytes]]:
    for name in manifest.pictures:
        with suppress(OSError):  # Users move pictures out, and the case is whole without them.
            yield name, current(folder, picture_file(name)).read_bytes()
