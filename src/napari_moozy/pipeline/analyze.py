"""The one pipeline from a patient's files to a case result, for the viewer and the command line."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_slide_count
from napari_moozy.models.device import Compute, choose_compute
from napari_moozy.models.protocol import Model
from napari_moozy.pipeline.annotations import AnnotationFiles, files_by_slide
from napari_moozy.pipeline.extraction import Extraction
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.pipeline.plan import Patching, SlidePlan, plan_input, within_annotations
from napari_moozy.pipeline.previews import previews
from napari_moozy.pipeline.recompute import require_targets
from napari_moozy.pipeline.registry import load_model
from napari_moozy.records import (
    DEFAULT_SENSITIVITY,
    PATCH_SIZE,
    Annotation,
    EncoderIdentity,
    PatchFeatures,
    Preview,
    Progress,
    Provenance,
    Settings,
    SlideResult,
    Source,
    no_progress,
)
from napari_moozy.slide_files import distinct_slides, slide_path
from napari_moozy.slide_names import distinct_names
from napari_moozy.store.case import CaseResult
from napari_moozy.store.features import read_features
from napari_moozy.store.result_cache import encoding_file, read_encoding, write_encoding
from napari_moozy.tables.mpp import MppChoices, PixelSizes

StrPath = str | os.PathLike[str]


def analyze_case(
    paths: StrPath | Iterable[StrPath],
    model: StrPath | Model = "moozy",
    *,
    patch_encoder: StrPath | PatchEncoder | None = None,
    case_id: str | None = None,
    mpp: PixelSizes = None,
    magnification: int = 20,
    tissue_sensitivity: float = DEFAULT_SENSITIVITY,
    max_patches: int | None = None,
    heatmaps: bool = True,
    evidence: str | Iterable[str] = (),
    region: AnnotationFiles = None,
    exclude: AnnotationFiles = None,
    drawn: Sequence[Annotation] = (),
    device: str = "auto",
    precision: str = "auto",
    progress: Progress = no_progress,
    on_preview: Callable[[Preview], object] | None = None,
) -> CaseResult:
    """Run a model over one patient's slides and feature files.

    A number for ``mpp`` fills in unknown pixel sizes. A mapping from a slide's name or path sets
    that slide's, and its key ``"*"`` fills in the rest that are unknown. A path names a
    ``wsi,mpp`` table. ``max_patches`` thins each slide evenly. ``case_id`` defaults to the first
    slide's name. ``evidence`` adds a signed map for each ``"task=class"``, or survival ``"task"``,
    of a model with task heads. ``region`` and ``exclude`` take GeoJSON files, by slide if there
    are several. ``drawn`` is for the viewer's own regions. ``on_preview`` is given rough heatmaps
    while a slow extraction runs; the result is the same without it.
    """
    files = _distinct_files(paths)
    patching = Patching(magnification, tissue_sensitivity)
    if max_patches is not None and max_patches < 1:
        raise MoozyError(f"A limit of {max_patches} patches leaves none. Give 1 or more.")
    targets = (evidence,) if isinstance(evidence, str) else tuple(dict.fromkeys(evidence))
    if targets and not heatmaps:
        raise MoozyError(
            "Evidence is a heatmap. Leave it out, or ask for heatmaps.",
            settings=["evidence", "heatmaps"],
        )
    compute = choose_compute(device, precision)
    settings = Settings(
        magnification,
        max_patches,
        heatmaps,
        compute.device,
        compute.precision,
        targets,
        tissue_sensitivity,
    )
    sizes = MppChoices(mpp, files)
    inside = files_by_slide(region, files, "region")
    outside = files_by_slide(exclude, files, "exclude")
    inputs = {
        name: within_annotations(
            plan_input(path, sizes, patching, progress),
            {"include": inside.get(path, []), "exclude": outside.get(path, [])},
            drawn,
        )
        for name, path in zip(distinct_names(files), files, strict=True)
    }
    sources = {name: it.source for name, it in inputs.items()}

    if isinstance(model, str | os.PathLike):
        progress("Loading the model", 0, 0)
        model = load_model(model, progress=progress)
    require_targets(model, targets)
    encoder = model.patch_encoder
    if isinstance(patch_encoder, PatchEncoder):
        encoder = patch_encoder
    elif patch_encoder is not None:
        encoder = PatchEncoder.named(os.fspath(patch_encoder))
    features, encoder_identity = _features(
        inputs, model, encoder, settings, compute, progress, on_preview if heatmaps else None
    )
    provenance = Provenance(model.identity, encoder_identity, settings, version("napari-moozy"))
    file, names = encoding_file(features.values(), provenance, compute.method), list(features)
    if (encoding := read_encoding(file, names)) is None:
        write_encoding(file, encoding := model.encode(features, settings, compute, progress), names)

    blank = [None] * len(names)
    regions = zip(encoding.region_labels or blank, encoding.region_embeddings or blank, strict=True)
    slides = zip(names, encoding.slide_embeddings, encoding.maps, regions, strict=True)
    return CaseResult(
        case_id or next(iter(inputs)),
        encoding.embedding,
        encoding.slide_attention,
        tuple(
            SlideResult(
                name, sources[name], features[name], z, maps, inputs[name].annotations, *parts
            )
            for name, z, maps, parts in slides
        ),
        provenance,
        (*_warnings(model, encoder, sources), *encoding.warnings),
        encoding.predictions,
    )


def _distinct_files(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(it) for it in paths]
    if not files:
        raise MoozyError("A case needs at least one slide or feature file.")
    given = Counter(path.resolve() for path in files)
    if twice := next((path for path in files if given[path.resolve()] > 1), None):
        raise MoozyError(f"{twice} is given twice. Give each slide once.")
    slides = distinct_slides(map(slide_path, files))
    require_slide_count(len(slides))
    return slides


def _features(
    inputs: Mapping[str, SlidePlan],
    model: Model,
    encoder: PatchEncoder,
    settings: Settings,
    compute: Compute,
    progress: Progress,
    on_preview: Callable[[Preview], object] | None,
) -> tuple[dict[str, PatchFeatures], EncoderIdentity]:
    """Everything that can be refused is, before the slow extraction starts."""
    features = {
        name: _from_file(plan, model, encoder, settings.magnification)
        for name, plan in inputs.items()
        if plan.slide is None
    }
    slides = {name: plan for name, plan in inputs.items() if plan.slide is not None}
    identities = {name: each.encoder for name, each in features.items()}
    if not slides:
        return features, _one_identity(encoder.name, identities)
    if model.patch_size != PATCH_SIZE:
        raise MoozyError(
            f"{model.identity.name} takes patches of {model.patch_size} pixels, and only those of "
            f"{PATCH_SIZE} are cut here. Give a feature file in place of {next(iter(slides))}."
        )
    extraction = Extraction(list(slides.values()), encoder, compute, progress)
    identity = _one_identity(encoder.name, identities | dict.fromkeys(slides, extraction.identity))
    _require_width(extraction.width(), model, f"The patch encoder {encoder.name} gives")
    if on_preview:
        plain = replace(settings, evidence=())
        encode = partial(model.encode, settings=plain, compute=compute, progress=extraction.report)
        from_files = {inputs[name].source.path: own for name, own in features.items()}
        for preview in previews(extraction, from_files, model.identity, encode):
            on_preview(preview)
    features |= zip(slides, extraction.finish(), strict=True)
    return {name: features[name] for name in inputs}, identity


def _from_file(
    plan: SlidePlan, model: Model, encoder: PatchEncoder, magnification: int
) -> PatchFeatures:
    path = plan.source.path
    features = read_features(path, encoder.name)
    if plan.annotations:
        features = features.only(plan.kept)
    _require_width(features.values.shape[1], model, f"{path} holds")
    size, power = features.grid.patch_size, features.grid.target_magnification
    doubts = []
    if size not in (None, model.patch_size):
        doubts.append(f"Its patches are {size} pixels; the model's are {model.patch_size}.")
    if power not in (None, magnification):
        doubts.append(f"Its patches are at {power:g}x; the case is set to {magnification}x.")
    return replace(features, warnings=(*features.warnings, *plan.warnings, *doubts))


def _require_width(width: int, model: Model, subject: str) -> None:
    if width != model.feature_width:
        raise MoozyError(
            f"{subject} features of width {width}, but the model {model.identity.name} needs "
            f"{model.feature_width}. Use its own patch encoder, {model.patch_encoder.name}."
        )


def _one_identity(name: str, by_slide: Mapping[str, EncoderIdentity | None]) -> EncoderIdentity:
    """The checksum is that of the weights that made the features, where that is known."""
    checksums = {it.sha256: slide for slide, it in by_slide.items() if it and it.sha256}
    if len(checksums) > 1:
        raise MoozyError(
            f"The features of {' and '.join(checksums.values())} come from different weights, "
            f"both called {name}. Extract them again with one patch encoder."
        )
    return EncoderIdentity(name, next(iter(checksums), None))


def _warnings(model: Model, encoder: PatchEncoder, sources: Mapping[str, Source]) -> Iterator[str]:
    if caveat := model.identity.caveat:
        yield f"The {model.identity.name} model is {caveat}."
    if encoder.name != model.patch_encoder.name:
        yield (
            f"The patch encoder {encoder.name} was used in place of {model.patch_encoder.name}, "
            "which the model was made for."
        )
    first_with: dict[str, str] = {}
    for name, source in sources.items():
        if (first := first_with.setdefault(source.fingerprint, name)) != name:
            yield f"{name} is a copy of {first}, so that slide counts twice."
