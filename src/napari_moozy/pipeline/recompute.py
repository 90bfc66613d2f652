"""Run the model again on a finished case's stored features: evidence, tokens and what-if."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.annotations import kept_patches
from napari_moozy.models.device import compute_as_before
from napari_moozy.pipeline.loading import Model, load_model
from napari_moozy.pipeline.registry import MODELS, is_published
from napari_moozy.records import Floats, Maps, Progress, WhatIf, mapped, slide_shares
from napari_moozy.store.case import CaseResult
from napari_moozy.store.reviews.review import Review

_MAX_LISTED = 12


def require_targets(model: Model, targets: Sequence[str]) -> None:
    """Refuse evidence for a prediction that the model does not make, and say which it does."""
    offered = model.slide_model.evidence_targets
    for target in (target for target in targets if target not in offered):
        if not offered:
            raise MoozyError(
                f"The model {model.identity.name} has no task heads, so it has no evidence for "
                f"{target}. Use a model that was trained on tasks."
            )
        alike = [other for other in offered if other.partition("=")[0] == target.partition("=")[0]]
        raise MoozyError(
            f"The model {model.identity.name} has no evidence map called {target}. Choose among: "
            f"{', '.join((alike or offered)[:_MAX_LISTED])}."
        )


def evidence_maps(
    result: CaseResult, model_name: str, target: str, progress: Progress
) -> dict[str, Maps]:
    """Compute the signed map of one prediction, by slide name."""
    model = own_model(result, model_name, progress)
    require_targets(model, [target])
    settings = replace(result.provenance.settings, heatmaps=False, evidence=(target,))
    slides = {slide.name: slide.features for slide in result.slides}
    encoding = model.slide_model.encode(slides, settings, compute_as_before(settings), progress)
    return dict(zip(slides, encoding.maps, strict=True))


def patch_tokens(result: CaseResult, model_name: str, progress: Progress) -> list[Floats]:
    """Give each slide's tokens [patches, width], as the slide encoder has them in context."""
    model = own_model(result, model_name, progress).slide_model
    settings = result.provenance.settings
    compute = compute_as_before(settings)
    features = (slide.features for slide in result.slides)
    return [model.patch_tokens(slide, settings, compute, progress) for slide in features]


def what_if(
    result: CaseResult, review: Review, model_name: str, progress: Progress
) -> tuple[WhatIf, dict[str, Maps]]:
    """Recompute a case under a review's regions and ticks, and compare it with the original.

    The maps come by slide name, over the original's patches, with NaN for those left out.
    """
    kept, slides = {}, {}
    for slide in result.slides:
        fingerprint = slide.source.fingerprint
        rows = kept_patches(slide.features.grid, review.annotations_of(fingerprint))
        rows &= slide.features.values.any(axis=1) & (fingerprint not in review.unticked)
        kept[slide.name] = rows
        if rows.any():
            slides[slide.name] = slide.features.only(rows)
    if not slides:
        raise MoozyError("The regions and ticks leave no patch. Tick a slide, or remove a region.")
    settings = replace(result.provenance.settings, heatmaps=True, evidence=())
    model = own_model(result, model_name, progress)
    encoding = model.slide_model.encode(slides, settings, compute_as_before(settings), progress)

    maps = {
        name: {kind: np.full(len(rows), np.nan, np.float32) for kind in encoding.maps[0]}
        for name, rows in kept.items()
    }
    for name, of_slide in zip(slides, encoding.maps, strict=True):
        for kind, values in of_slide.items():
            maps[name][kind][kept[name]] = values
    was, now = result.embedding.astype(float), encoding.embedding.astype(float)
    shares = slide_shares(list(maps.values()))
    outcome = WhatIf(
        result.key,
        review.choice(slide.source.fingerprint for slide in result.slides),
        float(was @ now / np.linalg.norm(was) / np.linalg.norm(now)),
        float(np.linalg.norm(now - was) / np.linalg.norm(was)),
        {name: int((mapped(maps[name]) if maps[name] else kept[name]).sum()) for name in maps},
        {} if shares is None else dict(zip(maps, shares.tolist(), strict=True)),
        encoding.predictions,
    )
    return outcome, dict(maps)


def own_model(result: CaseResult, model_name: str, progress: Progress) -> Model:
    """Load the model that made a result, or refuse ``model_name`` if it has other weights."""
    made_by = result.provenance.model
    name = made_by.name if made_by.name in MODELS else model_name
    # The default choice must not start a download for a case that another model made.
    is_futile = is_published(name) and name != made_by.name
    model = None if is_futile else load_model(name, progress=progress)
    if model is None or model.identity.sha256 != made_by.sha256:
        raise MoozyError(
            f"This case was analysed with other weights ({made_by.name}). Choose that model, or "
            "analyse the case again."
        )
    return model
