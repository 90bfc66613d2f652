"""One pipeline takes a patient's files to a case result, for the viewer and the commands."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import product
from pathlib import Path

from napari_moozy.accessions import default_case_id, mixed_accessions
from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_slide_count
from napari_moozy.models.device import Compute, choose_compute
from napari_moozy.options import AnalysisOptions, TableOptions
from napari_moozy.pipeline.annotations import AnnotationFiles, StrPath, as_paths, files_by_slide
from napari_moozy.pipeline.extraction import Extraction
from napari_moozy.pipeline.feature_files import (
    encoding_doubts,
    has_fitting_features,
    plan_feature_file,
    require_fitting_width,
    stored_features,
)
from napari_moozy.pipeline.loading import Model, load_model, own_cutting
from napari_moozy.pipeline.other_tools.pairing import is_named_after, patches_by_slide
from napari_moozy.pipeline.plan import SlidePlan, open_with_mpp, plan_slide, within_annotations
from napari_moozy.pipeline.previews import previews
from napari_moozy.pipeline.recompute import require_targets
from napari_moozy.pipeline.registry import is_published
from napari_moozy.records import (
    Annotation,
    CaseEncoding,
    Cutting,
    EncoderIdentity,
    PatchFeatures,
    Preview,
    Progress,
    Provenance,
    SlideResult,
    no_progress,
)
from napari_moozy.slide_files import distinct_slides, is_feature_file, slide_path
from napari_moozy.slide_names import distinct_names
from napari_moozy.store.case import CaseResult
from napari_moozy.store.files.watch import Watch
from napari_moozy.store.patch_methods import mixed_patch_methods
from napari_moozy.store.result_cache import encoding_file, read_encoding, write_encoding
from napari_moozy.tables.mpp import MppChoices, PixelSizes, sizes_in_table


def analyze_case(
    paths: StrPath | Iterable[StrPath],
    model: StrPath | Model = AnalysisOptions.model,
    *,
    patch_encoder: StrPath | None = None,
    case_id: str | None = None,
    mpp: PixelSizes | StrPath = None,
    encoding: str | None = None,
    case_column: str | None = None,
    slide_column: str | None = None,
    magnification: int | None = None,
    upsample: bool = False,
    patches: AnnotationFiles = None,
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
    ``wsi,mpp`` table, and ``encoding``, ``case_column`` and ``slide_column`` say how to read it.
    ``max_patches`` thins each slide evenly. ``case_id`` defaults to the first slide's name, unless
    that is one such as A1 in an accession's folder, which then names the case.
    ``evidence`` adds a signed map for each ``"task=class"``, or survival ``"task"``,
    of a model with task heads. ``magnification`` defaults to the model's own, and ``upsample``
    allows a scan that is up to twice too coarse for it. ``region`` and ``exclude`` take files of
    outlines, and ``patches`` another tool's files of patches, by slide if there are several.
    ``drawn`` is for the viewer's own regions. ``on_preview`` is given rough heatmaps while a slow
    extraction runs; the result is the same without it.
    """
    files = _distinct_files(paths)
    targets = (evidence,) if isinstance(evidence, str) else tuple(dict.fromkeys(evidence))
    if targets and not heatmaps:
        problem = "Evidence is a heatmap. Leave it out, or ask for heatmaps."
        raise MoozyError(problem, settings=["evidence", "heatmaps"])
    compute = choose_compute(device, precision)
    options = AnalysisOptions(
        patch_encoder=None if patch_encoder is None else os.fspath(patch_encoder),
        magnification=magnification,
        upsample=upsample,
        tissue_sensitivity=tissue_sensitivity,
        max_patches=max_patches,
        heatmaps=heatmaps,
        evidence=targets,
        device=compute.device,
        precision=compute.precision,
    )
    if isinstance(mpp, str | os.PathLike):
        table_options = TableOptions(encoding, case_column, slide_column)
        mpp = sizes_in_table(Path(mpp), files, table_options, logging.getLogger(__name__).warning)
    sizes = MppChoices(mpp, files)
    inside = files_by_slide(region, files, "region")
    outside = files_by_slide(exclude, files, "exclude")
    paired = patches_by_slide(patches, files)
    feature_files = [paired.get(path, path) for path in files]

    def loaded() -> Model:
        progress("Loading the model", 0, 0)
        chosen = model if isinstance(model, Model) else load_model(model, progress=progress)
        return chosen.fed_by(options.patch_encoder, feature_files)

    # The published model may need a download, which waits until the inputs have proved usable.
    ready = None if is_published(model) else loaded()
    cutting = ready.cutting(options) if ready else own_cutting(options)
    options = replace(options, magnification=cutting.magnification)
    inputs = {}
    for name, path in zip(distinct_names(files), files, strict=True):
        if is_feature_file(path):
            takes_bags = ready is not None and ready.takes_any_features
            plan = plan_feature_file(path, sizes, takes_bags, progress)
        else:
            watch = Watch(path, paired.get(path))
            slide = open_with_mpp(path, sizes)
            plan = plan_slide(slide, watch, cutting, progress, drawn, paired.get(path))
        inputs[name] = within_annotations(plan, inside[path], outside[path], drawn, progress)
    model = ready or loaded()
    require_targets(model, targets)

    features, encoder = _features(inputs, model, options, compute, progress, on_preview)
    provenance = Provenance.of(model.identity, encoder, options, version("napari-moozy"))
    names = list(features)
    file = encoding_file(features.values(), provenance, compute.method)
    if (encoded := read_encoding(file, names)) is None:
        encoded = model.slide_model.encode(features, options, compute, progress)
        write_encoding(file, encoded, names)
    slides = (
        SlideResult(
            name,
            plan.source,
            features[name],
            encoded.slide_embeddings[index],
            encoded.maps[index],
            plan.annotations,
            encoded.region_labels[index] if encoded.region_labels else None,
            encoded.region_embeddings[index] if encoded.region_labels else None,
        )
        for index, (name, plan) in enumerate(inputs.items())
    )
    case_name = case_id or default_case_id(files)
    mixed = filter(None, [mixed_accessions(files)])
    return CaseResult(
        case_name,
        encoded.embedding,
        encoded.slide_attention,
        tuple(slides),
        provenance,
        (*mixed, *_warnings(model, cutting, inputs, features), *encoded.warnings),
        encoded.predictions,
        default_id=None if case_id else case_name,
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
    encoder, cutting = model.patch_encoder, model.cutting(options)
    slides: dict[str, SlidePlan] = {}
    features: dict[str, PatchFeatures] = {}
    for name, plan in inputs.items():
        if plan.slide is None or has_fitting_features(plan, model):
            features[name] = stored_features(plan, model, cutting)
        else:
            doubts = encoding_doubts(plan, model, cutting)
            slides[name] = replace(plan, warnings=(*plan.warnings, *doubts))
    identities = {name: stored.encoder for name, stored in features.items()}
    widths = {name: stored.values.shape[1] for name, stored in features.items()}
    if not slides:
        _require_one_width(widths)
        return features, _one_identity(encoder.name, identities)
    if model.takes_any_features and options.patch_encoder is None and not encoder.can_be_run:
        raise MoozyError(
            f"{next(iter(slides))} has no features from {encoder.name}, as the others have, and "
            "that encoder cannot be run here. Give such features for every slide, or use another "
            "encoder for all.",
            settings=["patch_encoder"],
        )
    extraction = Extraction(list(slides.values()), encoder, compute, progress)
    identity = _one_identity(encoder.name, identities | dict.fromkeys(slides, extraction.identity))
    if not model.takes_any_features:
        require_fitting_width(extraction.width(), model, f"The patch encoder {encoder.name} gives")
    _require_one_width(widths | dict.fromkeys(slides, extraction.width()))
    if on_preview and options.heatmaps and not model.takes_any_features:

        def encode(samples: Mapping[str, PatchFeatures]) -> CaseEncoding:
            plain = replace(options, evidence=())
            return model.slide_model.encode(samples, plain, compute, extraction.report)

        from_files = {inputs[name].source.path: stored for name, stored in features.items()}
        for preview in previews(extraction, from_files, model.identity, encode):
            on_preview(preview)
    features |= zip(slides, extraction.finish(), strict=True)
    return {name: features[name] for name in inputs}, identity


def _require_one_width(by_slide: Mapping[str, int]) -> None:
    slide_of = {width: slide for slide, width in by_slide.items()}
    if len(slide_of) > 1:
        differing = " and ".join(f"{slide} ({width})" for width, slide in slide_of.items())
        raise MoozyError(
            f"The features of {differing} differ in width. Give those of one patch encoder."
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


def _warnings(
    model: Model,
    cutting: Cutting,
    inputs: Mapping[str, SlidePlan],
    features: Mapping[str, PatchFeatures],
) -> Iterator[str]:
    if model.identity.warning:
        yield model.identity.warning
    if model.patch_encoder.name != model.own_encoder_name and not model.takes_any_features:
        yield (
            f"The patch encoder {model.patch_encoder.name} was used in place of "
            f"{model.own_encoder_name}, which the model was made for."
        )
    trained_at = model.slide_model.scale.magnifications
    if trained_at and not model.takes_any_features and cutting.magnification not in trained_at:
        powers = " and ".join(f"{power:.3g}x" for power in sorted(trained_at))
        yield f"The model was trained on patches at {powers}, not at {cutting.magnification}x."
    if mixed := mixed_patch_methods({name: each.patch_method for name, each in features.items()}):
        yield f"{mixed} Extract those features again."
    slides = {name: plan.source.path for name, plan in inputs.items() if plan.slide}
    files = {name: plan.source.path for name, plan in inputs.items() if not plan.slide}
    for name, twin in product(files, slides):
        if is_named_after(files[name], slides[twin]):
            yield f"{name} has the name of the slide {twin}. If it is of that, it counts twice."
    first_with: dict[str, str] = {}
    for name, plan in inputs.items():
        first = first_with.setdefault(plan.source.fingerprint, name)
        if first != name:
            yield f"{name} is a copy of {first}, so that slide counts twice."
