"""An analysed case, and the folder that it is saved as."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.map_kinds import EVIDENCE, evidence_target
from napari_moozy.records import (
    FEATURES,
    TOKENS,
    Floats,
    Maps,
    Prediction,
    Projection,
    Provenance,
    SlideResult,
    slide_shares,
)
from napari_moozy.store.destination import earlier_case, is_case_folder, require_same_case
from napari_moozy.store.features import feature_file_bytes, read_features
from napari_moozy.store.files.atomic import writing_to
from napari_moozy.store.files.hdf5 import hdf5_bytes, reading_hdf5
from napari_moozy.store.files.transaction import current, locked, replace_files
from napari_moozy.store.manifest import (
    EMBEDDING_FILE,
    MANIFEST,
    PROJECTION_FILES,
    Manifest,
    SlideEntry,
    picture_file,
    read_manifest,
    slide_file,
)
from napari_moozy.store.review import Review, read_review, save_review

_RESTORE = "Restore it from a backup, or analyse the case again."
# Version 1 of the format has a dataset for each of these maps, in this order, and for no other.
_NAMED_DATASETS = ("case_relevance", "relevance", "attention", "region_weight", "roi_attention")
_PROJECTION_ARRAYS = ("xy", "slide_index", "patch_index", "cluster")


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
    projections: Mapping[str, Projection] = field(default_factory=dict)  # by what they are of
    pictures: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # PNG, by name
    review: Review = field(default_factory=Review)

    @property
    def projection(self) -> Projection | None:
        return self.projections.get(FEATURES)

    @property
    def key(self) -> str:
        """The same for one analysis, however it is named, ordered or added to."""
        return hashlib.sha256(self.embedding.tobytes()).hexdigest()[:16]

    @property
    def kinds(self) -> list[str]:
        """The maps that hold something, the default one first."""
        return [
            kind
            for kind in self.slides[0].maps
            if any(np.isfinite(slide.maps[kind]).any() for slide in self.slides)
        ]

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those of the case, then those of each slide under its name."""
        of_slides = (f"{it.name}: {text}" for it in self.slides for text in it.features.warnings)
        return (*self.case_warnings, *of_slides)

    @property
    def slide_shares(self) -> Floats | None:
        return slide_shares([slide.maps for slide in self.slides])

    def in_order(self, order: Sequence[int]) -> "CaseResult":
        """The same result with its slides rearranged: a case has no order of its own."""
        projections = {
            source: replace(it, slide_index=np.argsort(order)[it.slide_index])
            for source, it in self.projections.items()
        }
        return replace(
            self,
            slides=tuple(self.slides[index] for index in order),
            slide_attention=self.slide_attention[list(order)],
            projections=projections,
        )

    def with_projections_of(self, other: "CaseResult") -> "CaseResult":
        """``other`` is the same analysis, perhaps in another order."""
        names = [slide.name for slide in other.slides]
        ordered = other.in_order([names.index(slide.name) for slide in self.slides])
        return replace(self, projections={**ordered.projections, **self.projections})

    def with_evidence(self, target: str, maps: Mapping[str, Maps]) -> "CaseResult":
        """Add one target's evidence maps, given by slide name."""
        settings = self.provenance.settings
        settings = replace(settings, evidence=tuple(dict.fromkeys((*settings.evidence, target))))
        return replace(
            self,
            slides=tuple(replace(it, maps={**it.maps, **maps[it.name]}) for it in self.slides),
            provenance=replace(self.provenance, settings=settings),
        )

    def without_task(self, task: str) -> "CaseResult":
        """Without its predictions and its evidence maps."""
        own = [it for it in self.predictions if it.task == task]
        gone = {evidence_target(task, name) for it in own for name in it.probabilities or [None]}
        settings = self.provenance.settings
        settings = replace(
            settings, evidence=tuple(it for it in settings.evidence if it not in gone)
        )
        slides = tuple(
            replace(
                it,
                maps={
                    kind: it.maps[kind]
                    for kind in it.maps
                    if kind.removeprefix(EVIDENCE) not in gone
                },
            )
            for it in self.slides
        )
        others = tuple(it for it in self.predictions if it.task != task)
        provenance = replace(self.provenance, settings=settings)
        return replace(self, slides=slides, predictions=others, provenance=provenance)

    def save(self, folder: str | os.PathLike[str], *, over_any_case: bool = False) -> None:
        """Write the case folder. It must be new, empty, or an earlier save of this case."""
        folder = Path(folder)
        earlier_case(folder)  # Refuses a stranger's folder before a lock file is left in it.
        with writing_to(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with locked(folder):
                if (earlier := earlier_case(folder)) and not over_any_case:
                    inputs = [it.source.fingerprint for it in self.slides]
                    require_same_case(earlier, folder, self.case_id, inputs)
                read_review(folder)  # One from a newer version leaves the whole case untouched.
                replace_files(folder, _files(self, folder), earlier.files() if earlier else [])
        if self.review != Review():
            save_review(folder, None, self.review)
        elif earlier and read_review(folder) is not None:  # Its reader should see the new regions.
            known = {it.id for slide in earlier.slides for it in slide.annotations}
            added = (it for slide in self.slides for it in slide.annotations if it.id not in known)
            save_review(folder, Review(), Review(annotations=tuple(added)))


def add_projections(folder: Path, result: CaseResult) -> None:
    """Give a saved case the projections that it lacks, unless it is another analysis by now."""
    with writing_to(folder), locked(folder):
        stored = _read_case(folder)
        if stored.key == result.key and set(result.projections) - set(stored.projections):
            manifest, added = read_manifest(folder), stored.with_projections_of(result)
            manifest.has_projection = FEATURES in added.projections
            manifest.has_token_projection = TOKENS in added.projections
            replace_files(folder, [(MANIFEST, manifest.to_bytes()), *_projection_files(added)], [])


def load_case(folder: str | os.PathLike[str]) -> CaseResult:
    """Read a case folder, given by its own path or by that of its ``case.moozy``."""
    folder = case_folder(Path(folder))
    with locked(folder, for_reading=True):
        return _read_case(folder)


def _read_case(folder: Path) -> CaseResult:
    manifest = read_manifest(folder)
    made = manifest.provenance
    with reading_hdf5(current(folder, EMBEDDING_FILE), _RESTORE) as file:
        embedding, slide_attention = file["features"][()], file["slide_attention"][()]
    analysed_with = tuple(it for entry in manifest.slides for it in entry.annotations)
    return CaseResult(
        manifest.case_id,
        embedding,
        slide_attention,
        tuple(_read_slide(entry, manifest, folder) for entry in manifest.slides),
        Provenance.of(made.model, made.patch_encoder, made.settings, made.package_version),
        tuple(manifest.warnings),
        tuple(manifest.predictions),
        {source: _read_projection(folder, source) for source in manifest.projections},
        dict(_read_pictures(manifest, folder)),
        read_review(folder) or Review(annotations=analysed_with),
    )


def names_a_case(path: Path) -> bool:
    """Whether a path is meant as a saved case, not as a slide or a feature file."""
    return path.suffix == ".moozy" or (path.is_dir() and is_case_folder(path))


def case_folder(path: Path) -> Path:
    folder = path.parent if path.name == MANIFEST else path
    if not is_case_folder(folder):
        raise MoozyError(f"{path} is not a saved case. Give a folder that holds a {MANIFEST}.")
    return folder


def _files(result: CaseResult, folder: Path) -> Iterator[tuple[str, bytes]]:
    names = list(dict.fromkeys(name for slide in result.slides for name in slide.maps))
    evidence = [EVIDENCE + target for target in result.provenance.settings.evidence]
    fits_version_1 = names == [name for name in _NAMED_DATASETS if name in names] + evidence
    manifest = Manifest(
        format_version=1 if fits_version_1 else 2,
        maps=None if fits_version_1 else names,
        case_id=result.case_id,
        slides=[SlideEntry.of(slide, folder) for slide in result.slides],
        provenance=result.provenance,
        warnings=list(result.case_warnings),
        predictions=list(result.predictions),
        has_projection=FEATURES in result.projections,
        has_token_projection=TOKENS in result.projections,
        pictures=list(result.pictures),
    )
    yield MANIFEST, manifest.to_bytes()
    embedding = {"features": result.embedding, "slide_attention": result.slide_attention}
    yield EMBEDDING_FILE, _arrays_file(embedding, {})
    for slide in result.slides:
        unmapped = np.full(len(slide.features.grid), np.nan, np.float32)
        arrays: dict[str, Any] = {"embedding": slide.embedding}
        maps = dict.fromkeys(names, unmapped) | dict(slide.maps)
        arrays |= {name: maps[name] for name in _NAMED_DATASETS if name in maps}
        for dataset, rows in _stacked_maps(manifest).items():
            arrays[dataset] = np.stack([maps[name] for name in rows])
        if slide.region is not None:
            arrays |= {"region": slide.region, "region_embeddings": slide.region_embeddings}
        yield slide_file(slide.name), feature_file_bytes(slide.features, None, None, **arrays)
    yield from _projection_files(result)
    for name, png in result.pictures.items():
        yield picture_file(name), png


def _stacked_maps(manifest: Manifest) -> dict[str, list[str]]:
    """Name the rows of each dataset that holds several maps, whose names may not suit HDF5."""
    evidence = [EVIDENCE + target for target in manifest.provenance.settings.evidence]
    others = [name for name in manifest.maps or () if name not in (*_NAMED_DATASETS, *evidence)]
    datasets = {"evidence": evidence, "other_maps": others}
    return {dataset: names for dataset, names in datasets.items() if names}


def _projection_files(result: CaseResult) -> Iterator[tuple[str, bytes]]:
    for source, projection in result.projections.items():
        arrays = {name: getattr(projection, name) for name in _PROJECTION_ARRAYS}
        yield PROJECTION_FILES[source], _arrays_file(arrays, {"method": projection.method})


def _arrays_file(arrays: Mapping[str, Floats], attributes: Mapping[str, str]) -> bytes:
    def fill(file: h5py.File) -> None:
        file.update(arrays)
        file.attrs.update(attributes)

    return hdf5_bytes(fill)


def _read_slide(entry: SlideEntry, manifest: Manifest, folder: Path) -> SlideResult:
    path = current(folder, slide_file(entry.name))
    with reading_hdf5(path, _RESTORE) as file:
        embedding = file["embedding"][()]
        region = file["region"][()].reshape(entry.patches) if "region" in file else None
        of_regions = None if region is None else file["region_embeddings"][()]
        stored = {name: file[name][()] for name in _NAMED_DATASETS if name in file}
        for dataset, names in _stacked_maps(manifest).items():
            stored.update(zip(names, file[dataset][()], strict=True))
        maps = {name: stored[name].reshape(entry.patches) for name in manifest.maps or stored}
    features = read_features(path, manifest.provenance.patch_encoder.name)
    features = replace(features, warnings=tuple(entry.warnings))
    source, chosen = entry.source(folder), tuple(entry.annotations)
    return SlideResult(entry.name, source, features, embedding, maps, chosen, region, of_regions)


def _read_projection(folder: Path, source: str) -> Projection:
    with reading_hdf5(current(folder, PROJECTION_FILES[source]), _RESTORE) as file:
        return Projection(file.attrs["method"], *(file[name][()] for name in _PROJECTION_ARRAYS))


def _read_pictures(manifest: Manifest, folder: Path) -> Iterator[tuple[str, bytes]]:
    for name in manifest.pictures:
        with suppress(OSError):  # Users move pictures out, and the case is whole without them.
            yield name, current(folder, picture_file(name)).read_bytes()
