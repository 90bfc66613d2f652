"""One pipeline takes a patient's files to a case result, for the viewer and the commands."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path

from napari_moozy.accessions import default_case_id, mixed_accessions
from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_slide_count
from napari_moozy.models.device import Compute, choose_compute
from napari_moozy.options import AnalysisOptions, TableOptions
from napari_moozy.pipeline.annotations import AnnotationFiles, StrPath, as_paths, files_by_slide
from napari_moozy.pipeline.feature_files import (
    plan_feature_file,
)
from napari_moozy.pipeline.features.budget import last_doubling
from napari_moozy.pipeline.features.case_features import case_features
from napari_moozy.pipeline.loading import Model, load_model, own_cutting
from napari_moozy.pipeline.other_tools.pairing import is_named_after, patches_by_slide
from napari_moozy.pipeline.plan import SlidePlan, open_with_mpp, plan_slide, within_annotations
from napari_moozy.pipeline.recompute import require_targets
from napari_moozy.pipeline.registry import is_published
from napari_moozy.progress import PercentStep
from napari_moozy.records import (
    Annotation,
    CaseEncoding,
    Cutting,
    PatchFeatures,
    Preview,
    Progress,
    Provenance,
    Sampling,
    SlideResult,
    no_progress,
)
from napari_moozy.slide_files import distinct_slides, is_feature_file, slide_path
from napari_moozy.slide_names import distinct_names
from napari_moozy.store.case import CaseResult
from napari_moozy.store.classifier import load_classifier
from napari_moozy.store.files.watch import Watch
from napari_moozy.store.patch_methods import mixed_patch_methods
from napari_moozy.store.result_cache import encoding_file, read_encoding, write_encoding
from napari_moozy.tables.mpp import MppChoices, PixelSizes, sizes_in_table
from napari_moozy.tissue_classes.kinds import require_fitting, require_fitting_ahead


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
    budget: int | None = None,
    heatmaps: bool = True,
    evidence: str | Iterable[str] = (),
    region: AnnotationFiles = None,
    exclude: AnnotationFiles = None,
    classifier: StrPath | None = None,
    drawn: Sequence[Annotation] = (),
    device: str = "auto",
    precision: str = "auto",
    progress: Progress = no_progress,
    on_preview: Callable[[Preview], object] | None = None,
    should_finish: Callable[[], bool] | None = None,
) -> CaseResult:
    """Run a model over one patient's slides and feature files.

    A number for ``mpp`` fills in unknown pixel sizes. A mapping from a slide's name or path sets
    that slide's, and its key ``"*"`` fills in the rest that are unknown. A path names a
    ``wsi,mpp`` table, and ``encoding``, ``case_column`` and ``slide_column`` say how to read it.
    ``budget`` encodes only an even sample of each slide, of so many patches, and ``max_patches``
    thins what the model then sees. ``case_id`` defaults to the first slide's name, unless
    that is one such as A1 in an accession's folder, which then names the case.
    ``evidence`` adds a signed map for each ``"task=class"``, or survival ``"task"``,
    of a model with task heads. ``magnification`` defaults to the model's own, and ``upsample``
    allows a scan that is up to twice too coarse for it. ``region`` and ``exclude`` take files of
    outlines, and ``patches`` another tool's files of patches, by slide if there are several.
    ``classifier`` is a file of taught tissue classes, which ``classify_tissue`` then maps.
    ``drawn`` is for the viewer's own regions. ``on_preview`` is given rough heatmaps while a slow
    extraction runs; the result is the same without it. ``should_finish`` is asked as patches are
    encoded, and once it gives True, the even sample that is done becomes the budget.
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
        budget=budget,
        heatmaps=heatmaps,
        evidence=targets,
        device=compute.device,
        precision=compute.precision,
    )
    if isinstance(mpp, str | os.PathLike):
        table_options = TableOptions(encoding, case_column, slide_column)
        mpp = sizes_in_table(Path(mpp), files, table_options, logging.getLogger(__name__).warning)
    taught = None if classifier is None else load_classifier(Path(classifier))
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
    if taught:
        cuts_slides = any(plan.slide and not plan.source.patches_file for plan in inputs.values())
        power = cutting.magnification if cuts_slides else None
        require_fitting_ahead(taught, model.patch_encoder.name, power, str(classifier))

    found = case_features(inputs, model, options, compute, progress, on_preview, should_finish)
    features, options = found.by_slide, replace(options, budget=found.budget)
    provenance = Provenance.of(model.identity, found.encoder, options, version("napari-moozy"))
    encode = partial(_encoded, model, provenance, compute, progress)
    encoded, doubling = encode(features), None
    if options.budget is not None:
        encode_half = partial(encode, is_half=True)
        doubling = last_doubling(features, inputs, options.budget, encoded, encode_half)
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
    sampling = Sampling.of([*features.values()], doubling)
    sampled = [sampling.warning] if sampling else []
    result = CaseResult(
        case_name,
        encoded.embedding,
        encoded.slide_attention,
        tuple(slides),
        provenance,
        (*mixed, *sampled, *_warnings(model, cutting, inputs, features), *encoded.warnings),
        encoded.predictions,
        default_id=None if case_id else case_name,
        last_doubling=doubling,
        classifier=taught,
    )
    if taught:
        require_fitting(taught, result.slides, provenance, str(classifier))
    return result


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


def _encoded(
    model: Model,
    provenance: Provenance,
    compute: Compute,
    progress: Progress,
    features: Mapping[str, PatchFeatures],
    is_half: bool = False,
) -> CaseEncoding:
    """Run the model on a case, or on half of its sample, unless the cache has the outcome."""

    def of_half(_: str, done: int, total: int) -> None:
        progress(PercentStep("Comparing with half of the sample"), done, total)

    options = replace(provenance.settings, evidence=()) if is_half else provenance.settings
    file = encoding_file(features.values(), replace(provenance, settings=options), compute.method)
    if (encoded := read_encoding(file, list(features))) is None:
        encode = model.slide_model.encode
        encoded = encode(features, options, compute, of_half if is_half else progress)
        write_encoding(file, encoded, list(features))
    return encoded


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
