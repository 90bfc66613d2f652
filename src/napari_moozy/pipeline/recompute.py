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
from napari_moozy.store.review import Review

_MAX_LISTED = 12


def require_targets(model: Model, targets: Sequence[str]) -> None:
    offered = model.slide_model.evidence_targets
    for target in (target for target in targets if target not in offered):
        if not offered:
            raise MoozyError(
                f"The model {model.identity.name} has no task heads, so it has no evidence for "
                f"{target}. Use a model that moozy-train taught tasks to."
            )
        alike = [each for each in offered if each.partition("=")[0] == target.partition("=")[0]]
        raise MoozyError(
            f"The model {model.identity.name} has no evidence map called {target}. Choose among: "
            f"{', '.join((alike or offered)[:_MAX_LISTED])}."
        )


def evidence_maps(
    result: CaseResult, model_name: str, target: str, progress: Progress
) -> dict[str, Maps]:
    """By slide name."""
    model = own_model(result, model_name, progress)
    require_targets(model, [target])
    settings = replace(result.provenance.settings, heatmaps=False, evidence=(target,))
    slides = {slide.name: slide.features for slide in result.slides}
    encoding = model.slide_model.encode(slides, settings, compute_as_before(settings), progress)
    return dict(zip(slides, encoding.maps, strict=True))


def patch_tokens(result: CaseResult, model_name: str, progress: Progress) -> list[Floats]:
    model = own_model(result, model_name, progress).slide_model
    settings = result.provenance.settings
    compute = compute_as_before(settings)
    return [model.patch_tokens(it.features, settings, compute, progress) for it in result.slides]


def what_if(
    result: CaseResult, review: Review, model_name: str, progress: Progress
) -> tuple[WhatIf, dict[str, Maps]]:
    """The case under a review's regions and ticks, and its maps over the original's patches."""
    kept = {
        slide.name: kept_patches(
            slide.features.grid, review.annotations_of(slide.source.fingerprint)
        )
        & slide.features.values.any(axis=1)
        & (slide.source.fingerprint not in review.unticked)
        for slide in result.slides
    }
    slides = {
        it.name: it.features.only(kept[it.name]) for it in result.slides if kept[it.name].any()
    }
    if not slides:
        raise MoozyError("The regions and ticks leave no patch. Tick a slide, or remove a region.")
    settings = replace(result.provenance.settings, heatmaps=True, evidence=())
    model = own_model(result, model_name, progress)
    encoding = model.slide_model.encode(slides, settings, compute_as_before(settings), progress)

    maps = {
        name: {kind: np.full(len(rows), np.nan, np.float32) for kind in encoding.maps[0]}
        for name, rows in kept.items()
    }
    for name, own in zip(slides, encoding.maps, strict=True):
        for kind, values in own.items():
            maps[name][kind][kept[name]] = values
    was, now = result.embedding.astype(float), encoding.embedding.astype(float)
    shares = slide_shares(list(maps.values()))
    outcome = WhatIf(
        result.key,
        review.choice(slide.source.fingerprint for slide in result.slides),
        float(was @ now / np.linalg.norm(was) / np.linalg.norm(now)),
        float(np.linalg.norm(now - was) / np.linalg.norm(was)),
        {name: int((mapped(own) if own else kept[name]).sum()) for name, own in maps.items()},
        {} if shares is None else dict(zip(maps, shares.tolist(), strict=True)),
        encoding.predictions,
    )
    return outcome, dict(maps)


def own_model(result: CaseResult, model_name: str, progress: Progress) -> Model:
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
