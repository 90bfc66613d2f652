"""One pipeline takes a patient's files to a case result, for the viewer and the commands."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_slide_count
from napari_moozy.models.device import Compute, choose_compute
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.annotations import AnnotationFiles, StrPath, as_paths, files_by_slide
from napari_moozy.pipeline.extraction import Extraction
from napari_moozy.pipeline.loading import Model, load_model
from napari_moozy.pipeline.plan import SlidePlan, plan_input, within_annotations
from napari_moozy.pipeline.previews import previews
from napari_moozy.pipeline.recompute import require_targets
from napari_moozy.records import (
    PATCH_SIZE,
    Annotation,
    CaseEncoding,
    EncoderIdentity,
    PatchFeatures,
    Preview,
    Progress,
    Provenance,
    SlideResult,
    no_progress,
)
from napari_moozy.slide_files import distinct_slides, slide_path
from napari_moozy.slide_names import distinct_names
from napari_moozy.store.case import CaseResult
from napari_moozy.store.features import read_features
from napari_moozy.store.result_cache import encoding_file, read_encoding, write_encoding
from napari_moozy.tables.mpp import MppChoices, PixelSizes


def analyze_case(
    paths: StrPath | Iterable[StrPath],
    model: StrPath | Model = AnalysisOptions.model,
    *,
    patch_encoder: StrPath | None = None,
    case_id: str | None = None,
    mpp: PixelSizes = None,
    magnification: int = AnalysisOptions.magnification,
    tissue_sensitivity: float = AnalysisOptions.tissue_sensitivity,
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
    targets = (evidence,) if isinstance(evidence, str) else tuple(dict.fromkeys(evidence))
    if targets and not heatmaps:
        problem = "Evidence is a heatmap. Leave it out, or ask for heatmaps."
        raise MoozyError(problem, settings=["evidence", "heatmaps"])
    compute = choose_compute(device, precision)
    options = AnalysisOptions(
        magnification=magnification,
        tissue_sensitivity=tissue_sensitivity,
        max_patches=max_patches,
        heatmaps=heatmaps,
        evidence=targets,
        device=compute.device,
        precision=compute.precision,
    )
    sizes = MppChoices(mpp, files)
    inside = files_by_slide(region, files, "region")
    outside = files_by_slide(exclude, files, "exclude")
    inputs = {}
    for name, path in zip(distinct_names(files), files, strict=True):
        plan = plan_input(path, sizes, options, progress)
        inputs[name] = within_annotations(plan, inside[path], outside[path], drawn)
    if not isinstance(model, Model):
        progress("Loading the model", 0, 0)
        model = load_model(model, progress=progress)
    model = model.fed_by(None if patch_encoder is None else os.fspath(patch_encoder))
    require_targets(model, targets)

    features, encoder = _features(inputs, model, options, compute, progress, on_preview)
    provenance = Provenance.of(model.identity, encoder, options, version("napari-moozy"))
    names = list(features)
    file = encoding_file(features.values(), provenance, compute.method)
    if (encoding := read_encoding(file, names)) is None:
        encoding = model.slide_model.encode(features, options, compute, progress)
        write_encoding(file, encoding, names)
    slides = (
        SlideResult(
            name,
            plan.source,
            features[name],
            encoding.slide_embeddings[index],
            encoding.maps[index],
            plan.annotations,
            encoding.region_labels[index] if encoding.region_labels else None,
            encoding.region_embeddings[index] if encoding.region_labels else None,
        )
        for index, (name, plan) in enumerate(inputs.items())
    )
    return CaseResult(
        case_id or names[0],
        encoding.embedding,
        encoding.slide_attention,
        tuple(slides),
        provenance,
        (*_warnings(model, inputs), *encoding.warnings),
        encoding.predictions,
    )


def _distinct_files(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    files = as_paths(paths)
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
    options: AnalysisOptions,
    compute: Compute,
    progress: Progress,
    on_preview: Callable[[Preview], object] | None,
) -> tuple[dict[str, PatchFeatures], EncoderIdentity]:
    """Give each input's patch features, read or extracted, and the encoder that made them.

    Whatever can be refused is refused before the slow extraction starts.
    """
    encoder = model.patch_encoder
    slides = {name: plan for name, plan in inputs.items() if plan.slide is not None}
    files = {name: plan for name, plan in inputs.items() if plan.slide is None}
    features = {name: _from_file(files[name], model, options.magnification) for name in files}
    identities = {name: stored.encoder for name, stored in features.items()}
    if not slides:
        return features, _one_identity(encoder.name, identities)
    if (patch_size := model.slide_model.patch_size) != PATCH_SIZE:
        raise MoozyError(
            f"{model.identity.name} takes patches of {patch_size} pixels, and only those of "
            f"{PATCH_SIZE} are cut here. Give a feature file in place of {next(iter(slides))}."
        )
    extraction = Extraction(list(slides.values()), encoder, compute, progress)
    identity = _one_identity(encoder.name, identities | dict.fromkeys(slides, extraction.identity))
    _require_width(extraction.width(), model, f"The patch encoder {encoder.name} gives")
    if on_preview and options.heatmaps:

        def encode(samples: Mapping[str, PatchFeatures]) -> CaseEncoding:
            plain = replace(options, evidence=())
            return model.slide_model.encode(samples, plain, compute, extraction.report)

        from_files = {plan.source.path: features[name] for name, plan in files.items()}
        for preview in previews(extraction, from_files, model.identity, encode):
            on_preview(preview)
    features |= zip(slides, extraction.finish(), strict=True)
    return {name: features[name] for name in inputs}, identity


def _from_file(plan: SlidePlan, model: Model, magnification: int) -> PatchFeatures:
    """Read a feature file, and warn where its patches differ from those that were asked for."""
    features = read_features(plan.source.path, model.patch_encoder.name)
    if plan.annotations:
        features = features.only(plan.kept)
    _require_width(features.values.shape[1], model, f"{plan.source.path} holds")
    patch_size = model.slide_model.patch_size
    doubts = []
    if (size := features.grid.patch_size) not in (None, patch_size):
        doubts.append(f"Its patches are {size} pixels; the model's are {patch_size}.")
    if (power := features.grid.target_magnification) not in (None, magnification):
        doubts.append(f"Its patches are at {power:g}x; the case is set to {magnification}x.")
    return replace(features, warnings=(*features.warnings, *plan.warnings, *doubts))


def _require_width(width: int, model: Model, source_gives: str) -> None:
    needed = model.slide_model.feature_width
    if width != needed:
        raise MoozyError(
            f"{source_gives} features of width {width}, but the model {model.identity.name} needs "
            f"{needed}. Use its own patch encoder, {model.own_encoder_name}."
        )


def _one_identity(name: str, by_slide: Mapping[str, EncoderIdentity | None]) -> EncoderIdentity:
    """Name the patch encoder with the checksum of the weights that were used, if that is known."""
    checksums = {used.sha256: slide for slide, used in by_slide.items() if used and used.sha256}
    if len(checksums) > 1:
        raise MoozyError(
            f"The features of {' and '.join(checksums.values())} come from different weights, "
            f"both called {name}. Extract them again with one patch encoder."
        )
    return EncoderIdentity(name, next(iter(checksums), None))


def _warnings(model: Model, inputs: Mapping[str, SlidePlan]) -> Iterator[str]:
    if model.identity.warning:
        yield model.identity.warning
    if model.patch_encoder.name != model.own_encoder_name:
        yield (
            f"The patch encoder {model.patch_encoder.name} was used in place of "
            f"{model.own_encoder_name}, which the model was made for."
        )
    first_with: dict[str, str] = {}
    for name, plan in inputs.items():
        first = first_with.setdefault(plan.source.fingerprint, name)
        if first != name:
            yield f"{name} is a copy of {first}, so that slide counts twice."
