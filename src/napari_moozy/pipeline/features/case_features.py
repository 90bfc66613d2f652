"""Get the features of all a case's inputs: read from files, or extracted from slides."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.models.device import Compute
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.feature_files import (
    encoding_doubts,
    has_fitting_features,
    require_fitting_width,
    stored_features,
)
from napari_moozy.pipeline.features.budget import within_budget
from napari_moozy.pipeline.features.extraction import Extraction
from napari_moozy.pipeline.features.previews import previews
from napari_moozy.pipeline.loading import Model
from napari_moozy.pipeline.plan import SlidePlan
from napari_moozy.records import (
    CaseEncoding,
    EncoderIdentity,
    PatchFeatures,
    Preview,
    Progress,
)


class CaseFeatures(NamedTuple):
    """These are a case's features, the encoder that made them, and the budget that they keep to."""

    by_slide: dict[str, PatchFeatures]
    encoder: EncoderIdentity
    budget: int | None


def case_features(
    inputs: Mapping[str, SlidePlan],
    model: Model,
    options: AnalysisOptions,
    compute: Compute,
    progress: Progress,
    on_preview: Callable[[Preview], object] | None,
    should_finish: Callable[[], bool] | None,
) -> CaseFeatures:
    """Give each input's patch features, within the budget.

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

    def sampled(identity: EncoderIdentity, budget: int | None) -> CaseFeatures:
        by_slide = {name: within_budget(features[name], inputs[name], budget) for name in inputs}
        return CaseFeatures(by_slide, identity, budget)

    if not slides:
        _require_one_width(widths)
        return sampled(_one_identity(encoder.name, identities), options.budget)
    if model.takes_any_features and options.patch_encoder is None and not encoder.can_be_run:
        raise MoozyError(
            f"{next(iter(slides))} has no features from {encoder.name}, as the others have, and "
            "that encoder cannot be run here. Give such features for every slide, or use another "
            "encoder for all.",
            settings=["patch_encoder"],
        )
    plans = list(slides.values())
    extraction = Extraction(plans, encoder, compute, progress, options.budget, should_finish)
    identity = _one_identity(encoder.name, identities | dict.fromkeys(slides, extraction.identity))
    if not model.takes_any_features:
        require_fitting_width(extraction.width(), model, f"The patch encoder {encoder.name} gives")
    _require_one_width(widths | dict.fromkeys(slides, extraction.width()))
    if on_preview and options.heatmaps and not model.takes_any_features:

        def encode(samples: Mapping[str, PatchFeatures]) -> CaseEncoding:
            plain = replace(options, evidence=())
            return model.slide_model.encode(samples, plain, compute, extraction.report)

        from_files = {inputs[name]: stored for name, stored in features.items()}
        for preview in previews(extraction, from_files, model.identity, encode):
            on_preview(preview)
    features |= zip(slides, extraction.finish(), strict=True)
    return sampled(identity, extraction.budget)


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
