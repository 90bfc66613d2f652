"""Hold an analysed case, and save and load the folder that it is kept in."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.map_kinds import EVIDENCE, evidence_target
from napari_moozy.records import (
    FEATURES,
    TOKENS,
    Annotation,
    Floats,
    LastDoubling,
    Maps,
    Prediction,
    Projection,
    Provenance,
    Sampling,
    SlideResult,
    slide_shares,
)
from napari_moozy.store.bags import read_bag
from napari_moozy.store.checksums import RESTORE, of_another_slide, require_own_files, with_manifest
from napari_moozy.store.classifier import Classifier, classifier_in, keep_classifier_in
from napari_moozy.store.destination import (
    earlier_case,
    is_case_folder,
    require_nothing_newer,
    require_same_case,
    require_same_patient,
)
from napari_moozy.store.features import feature_file_bytes, passed_over_in, read_features
from napari_moozy.store.files.atomic import writing_to
from napari_moozy.store.files.hdf5 import hdf5_bytes, read_array, reading_hdf5
from napari_moozy.store.files.locks import locked
from napari_moozy.store.files.transaction import LOCK, current, read_whole, replace_files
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
from napari_moozy.store.reviews.file import read_review, save_review
from napari_moozy.store.reviews.review import Review

# Version 1 of the format has a dataset for each of these maps, in this order, and for no other.
_NAMED_DATASETS = ("case_relevance", "relevance", "attention", "region_weight", "roi_attention")
_PROJECTION_ARRAYS = ("xy", "slide_index", "patch_index", "cluster")


@dataclass(frozen=True, eq=False)
class CaseResult:
    """This holds one patient's embedding [width], and each slide's features, embedding and maps.

    ``slide_attention`` [slides] is the weight that the model gave each slide.
    """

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
    default_id: str | None = None  # the name that its files gave it, if nobody chose one
    last_doubling: LastDoubling | None = None  # of a sampled result
    classifier: Classifier | None = None  # of tissue. Like the review, it outlasts an analysis.

    @property
    def projection(self) -> Projection | None:
        """This is the 2-D projection of the patch features, if one was computed."""
        return self.projections.get(FEATURES)

    @property
    def sampling(self) -> Sampling | None:
        """This says how many patches a sampled result rests on. It is None for a full one."""
        return Sampling.of([slide.features for slide in self.slides], self.last_doubling)

    @property
    def key(self) -> str:
        """The key is the same for one analysis, however it is named, ordered or added to."""
        return analysis_key(self.embedding)

    @property
    def kinds(self) -> list[str]:
        """These are the names of the maps that hold something, the default one first."""
        maps = [pair for slide in self.slides for pair in slide.maps.items()]
        filled = {name for name, values in maps if np.isfinite(values).any()}
        return [name for name in dict(maps) if name in filled]

    @property
    def why_no_maps(self) -> str:
        """This explains a result that has no heatmap, and says how to get one."""
        if self.provenance.settings.heatmaps:
            return f"The model {self.provenance.model.name} makes no heatmaps. Use one that does."
        return "The case has no heatmaps. Analyse it again with them."

    @property
    def warnings(self) -> tuple[str, ...]:
        """These are the case's warnings, then each slide's under its name."""
        return (*self.case_warnings, *slide_warnings(self.slides))

    @property
    def slide_shares(self) -> Floats | None:
        """These are the slides' parts [slides] of the case relevance; None without that map."""
        return slide_shares([slide.maps for slide in self.slides])

    def in_order(self, order: Sequence[int]) -> "CaseResult":
        """Give the same result with its slides rearranged: a case has no order of its own."""
        projections = {
            source: replace(projection, slide_index=np.argsort(order)[projection.slide_index])
            for source, projection in self.projections.items()
        }
        slides = tuple(self.slides[index] for index in order)
        attention = self.slide_attention[list(order)]
        return replace(self, slides=slides, slide_attention=attention, projections=projections)

    def with_projections_of(self, other: "CaseResult") -> "CaseResult":
        """Add the projections of ``other``, the same analysis perhaps in another order."""
        names = [slide.name for slide in other.slides]
        ordered = other.in_order([names.index(slide.name) for slide in self.slides])
        added = {name: ordered.projections[name] for name in self.better_projections_in(other)}
        return replace(self, projections={**self.projections, **added})

    def needs_projection(self, source: str = FEATURES) -> bool:
        """Tell whether a projection is absent, or only a stand-in for the UMAP."""
        return source not in self.projections or self.projections[source].awaits_umap

    def better_projections_in(self, other: "CaseResult") -> list[str]:
        """Name the projections that ``other`` has, where this has none or only a stand-in."""
        return [
            source
            for source, projection in other.projections.items()
            if source not in self.projections
            or (self.needs_projection(source) and not projection.awaits_umap)
        ]

    def with_evidence(self, target: str, maps: Mapping[str, Maps]) -> "CaseResult":
        """Add one target's evidence maps, given by slide name."""
        targets = dict.fromkeys((*self.provenance.settings.evidence, target))
        return self._with_maps(
            [{**slide.maps, **maps[slide.name]} for slide in self.slides], targets
        )

    def without_task(self, task: str) -> "CaseResult":
        """Leave out a task's predictions and its evidence maps."""
        gone: set[str] = set()
        for prediction in self.predictions:
            if prediction.task == task:
                names = prediction.probabilities or [None]
                gone.update(EVIDENCE + evidence_target(task, name) for name in names)
        maps = [
            {name: slide.maps[name] for name in slide.maps if name not in gone}
            for slide in self.slides
        ]
        targets = (
            name for name in self.provenance.settings.evidence if EVIDENCE + name not in gone
        )
        others = tuple(prediction for prediction in self.predictions if prediction.task != task)
        return replace(self._with_maps(maps, targets), predictions=others)

    def _with_maps(self, maps: Sequence[Maps], targets: Iterable[str]) -> "CaseResult":
        """Replace each slide's maps, and the list of targets that have evidence among them."""
        slides = tuple(
            replace(slide, maps=new) for slide, new in zip(self.slides, maps, strict=True)
        )
        settings = replace(self.provenance.settings, evidence=tuple(targets))
        return replace(self, slides=slides, provenance=replace(self.provenance, settings=settings))

    def save(self, folder: str | os.PathLike[str], *, over_any_case: bool = False) -> None:
        """Write the case folder. It must be new, empty, or an earlier save of this case."""
        folder = Path(folder)
        earlier_case(folder)  # Refuses a stranger's folder before a lock file is left in it.
        with writing_to(folder), locked(folder / LOCK) as hold:
            inputs = [slide.source.fingerprint for slide in self.slides]
            if (earlier := earlier_case(folder)) and not over_any_case:
                # Two patients' folders can have one name, so only a chosen name says who this is.
                chosen = None if self.case_id == self.default_id else self.case_id
                require_same_case(earlier, folder, chosen, inputs)
            require_nothing_newer(folder)
            require_same_patient(folder, inputs)
            replace_files(folder, _files(self, folder), earlier.files() if earlier else [], hold)
        if self.classifier is not None:
            keep_classifier_in(folder, self.classifier)
        if self.review != Review():
            save_review(folder, None, self.review)
        elif earlier and read_review(folder) is not None:  # Its reader should see the new regions.
            known = {annotation.id for annotation in _annotations(earlier.slides)}
            added = (drawn for drawn in _annotations(self.slides) if drawn.id not in known)
            save_review(folder, Review(), Review(annotations=tuple(added)))


def analysis_key(embedding: Floats) -> str:
    """Give the key of the analysis that has this embedding."""
    return hashlib.sha256(embedding.tobytes()).hexdigest()[:16]


def slide_warnings(slides: Iterable[SlideResult]) -> list[str]:
    """List the warnings of slides, each under its slide's name."""
    return [f"{slide.name}: {text}" for slide in slides for text in slide.features.warnings]


def add_projections(folder: Path, result: CaseResult) -> bool:
    """Give a saved case the projections that it lacks, unless it is another analysis by now.

    Tell whether it was given any.
    """
    case_folder(folder)  # The lock would make a folder that is gone again.
    with writing_to(folder), locked(folder / LOCK) as hold:
        stored = _read_case(folder)
        if stored.key == result.key and stored.better_projections_in(result):
            manifest = read_manifest(folder)
            added = stored.with_projections_of(result)
            manifest.has_projection = FEATURES in added.projections
            manifest.has_token_projection = TOKENS in added.projections
            require_nothing_newer(folder)
            replace_files(folder, with_manifest(manifest, _projection_files(added)), [], hold)
            return True
    return False


def add_pictures(folder: Path, result: CaseResult) -> None:
    """Give a saved case a result's pictures, unless it is another analysis or case by now."""
    case_folder(folder)  # The lock would make a folder that is gone again.
    with writing_to(folder), locked(folder / LOCK) as hold:
        manifest = read_manifest(folder)
        with reading_hdf5(current(folder, EMBEDDING_FILE), RESTORE) as file:
            is_same = np.array_equal(read_array(file["features"], None), result.embedding)
        is_same &= all(slide_file(slide.name) in manifest.files() for slide in result.slides)
        if is_same and manifest.case_id == result.case_id:
            manifest.pictures = list(dict.fromkeys([*manifest.pictures, *result.pictures]))
            files = [(picture_file(name), png) for name, png in result.pictures.items()]
            require_nothing_newer(folder)
            replace_files(folder, [*with_manifest(manifest, []), *files], [], hold)


def load_case(folder: str | os.PathLike[str]) -> CaseResult:
    """Read a case folder, given by its own path or by that of its ``case.moozy``."""
    folder = case_folder(Path(folder))
    return read_whole(folder, MANIFEST, lambda: _read_case(folder))


def _read_case(folder: Path) -> CaseResult:
    manifest = read_manifest(folder)
    require_own_files(folder, manifest)
    made = manifest.provenance
    with reading_hdf5(current(folder, EMBEDDING_FILE), RESTORE) as file:
        embedding = read_array(file["features"], None)
        slide_attention = read_array(file["slide_attention"], len(manifest.slides))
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
        read_review(folder) or Review(annotations=_annotations(manifest.slides)),
        manifest.default_id,
        manifest.last_doubling,
        classifier_in(folder),
    )


def _annotations(slides: Iterable[SlideResult | SlideEntry]) -> tuple[Annotation, ...]:
    return tuple(annotation for slide in slides for annotation in slide.annotations)


def names_a_case(path: Path) -> bool:
    """Tell whether a path is meant as a saved case, not as a slide or a feature file."""
    return path.suffix == ".moozy" or (path.is_dir() and is_case_folder(path))


def case_folder(path: Path) -> Path:
    """Give the case folder that a path is, or is the ``case.moozy`` of. Refuse any other."""
    folder = path.parent if path.name == MANIFEST else path
    if not is_case_folder(folder):
        raise MoozyError(f"{path} is not a saved case. Give a folder that holds a {MANIFEST}.")
    return folder


def _files(result: CaseResult, folder: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of each file."""
    names = list(dict.fromkeys(name for slide in result.slides for name in slide.maps))
    evidence = [EVIDENCE + target for target in result.provenance.settings.evidence]
    manifest = Manifest(
        maps=names,
        case_id=result.case_id,
        default_id=result.default_id,
        is_sampled=result.sampling is not None,
        last_doubling=result.last_doubling,
        slides=[SlideEntry.of(slide, folder) for slide in result.slides],
        provenance=result.provenance,
        warnings=list(result.case_warnings),
        predictions=list(result.predictions),
        has_projection=FEATURES in result.projections,
        has_token_projection=TOKENS in result.projections,
        pictures=list(result.pictures),
    )
    yield from with_manifest(manifest, _hdf5_files(result, manifest, names + evidence))
    for name, png in result.pictures.items():
        yield picture_file(name), png


def _hdf5_files(
    result: CaseResult, manifest: Manifest, map_names: list[str]
) -> Iterator[tuple[str, bytes]]:
    sampling = result.sampling
    embedding = {"features": result.embedding, "slide_attention": result.slide_attention}
    yield EMBEDDING_FILE, hdf5_bytes(embedding, {"/": {"sampled": sampling and sampling.notice}})
    for slide in result.slides:
        unmapped = np.full(len(slide.features.grid), np.nan, np.float32)
        arrays: dict[str, Any] = {"embedding": slide.embedding}
        maps = dict.fromkeys(map_names, unmapped) | dict(slide.maps)
        arrays |= {name: maps[name] for name in _NAMED_DATASETS if name in maps}
        for dataset, rows in _stacked_maps(manifest).items():
            arrays[dataset] = np.stack([maps[name] for name in rows])
        if slide.region is not None:
            arrays |= {"region": slide.region, "region_embeddings": slide.region_embeddings}
        of_slide = slide.source.fingerprint if slide.source.kind == "slide" else None
        yield slide_file(slide.name), feature_file_bytes(slide.features, of_slide, **arrays)
    yield from _projection_files(result)


def _stacked_maps(manifest: Manifest) -> dict[str, list[str]]:
    """Name the rows of each dataset that holds several maps, whose names may not suit HDF5."""
    evidence = [EVIDENCE + target for target in manifest.provenance.settings.evidence]
    others = [name for name in manifest.maps or () if name not in (*_NAMED_DATASETS, *evidence)]
    datasets = {"evidence": evidence, "other_maps": others}
    return {dataset: names for dataset, names in datasets.items() if names}


def _projection_files(result: CaseResult) -> Iterator[tuple[str, bytes]]:
    for source, projection in result.projections.items():
        arrays = {name: getattr(projection, name) for name in _PROJECTION_ARRAYS}
        about = {"method": projection.method, "awaits_umap": projection.awaits_umap}
        yield PROJECTION_FILES[source], hdf5_bytes(arrays, {"/": about})


def _read_slide(entry: SlideEntry, manifest: Manifest, folder: Path) -> SlideResult:
    path = current(folder, slide_file(entry.name))
    with reading_hdf5(path, RESTORE) as file:
        embedding = read_array(file["embedding"], None)
        passed_over = passed_over_in(file)
        region = read_array(file["region"], entry.patches, kinds="iu") if "region" in file else None
        of_regions = None if region is None else read_array(file["region_embeddings"], None, None)
        named = [name for name in _NAMED_DATASETS if name in file or name in (manifest.maps or ())]
        stored = {name: read_array(file[name], entry.patches) for name in named}
        for dataset, names in _stacked_maps(manifest).items():
            rows = read_array(file[dataset], len(names), entry.patches)
            stored.update(zip(names, rows, strict=True))
    maps = {name: stored[name] for name in manifest.maps or stored}
    read = read_features if entry.has_coordinates else read_bag
    features = read(path, manifest.provenance.patch_encoder.name)
    if len(features.grid) != entry.patches:
        raise of_another_slide(path, entry)
    features = replace(features, warnings=tuple(entry.warnings), passed_over_xy=passed_over)
    source, chosen = entry.source(folder), tuple(entry.annotations)
    return SlideResult(entry.name, source, features, embedding, maps, chosen, region, of_regions)


def _read_projection(folder: Path, source: str) -> Projection:
    with reading_hdf5(current(folder, PROJECTION_FILES[source]), RESTORE) as file:
        xy = read_array(file["xy"], None, 2)
        numbers = (read_array(file[name], len(xy), kinds="iu") for name in _PROJECTION_ARRAYS[1:])
        slide_index, patch_index, cluster = numbers
        awaits_umap = bool(file.attrs.get("awaits_umap", False))
        return Projection(file.attrs["method"], xy, slide_index, patch_index, cluster, awaits_umap)


def _read_pictures(manifest: Manifest, folder: Path) -> Iterator[tuple[str, bytes]]:
    for name in manifest.pictures:
        with suppress(OSError):  # Users move pictures out, and the case is whole without them.
            yield name, current(folder, picture_file(name)).read_bytes()
