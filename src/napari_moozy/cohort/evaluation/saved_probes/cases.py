"""Add a saved probe's prediction and evidence to an analysed case."""

from dataclasses import replace
from typing import TYPE_CHECKING

from napari_moozy.cohort.evaluation.saved_probes.applying import apply_probe
from napari_moozy.map_kinds import EVIDENCE, evidence_target
from napari_moozy.records import Floats, Prediction, Progress
from napari_moozy.store.case import CaseResult
from napari_moozy.store.patch_methods import cut_unlike
from napari_moozy.store.probe import Probe

if TYPE_CHECKING:  # It imports torch, which most probes do not need.
    from napari_moozy.pipeline.loading import Model


def with_probe(result: CaseResult, probe: Probe, model: "Model", progress: Progress) -> CaseResult:
    """Add a probe's prediction, and a signed map for each class.

    Nearest neighbours have no map, and nor has a probe of single slides.
    """
    name = f"{probe.task} probe"
    basis = probe.basis
    if set(probe.slides) & {slide.source.fingerprint for slide in result.slides}:
        basis += " This case is one of those, so the prediction proves nothing."
    if caveat := cut_unlike(result.slides, probe.patch_method):
        basis += f" {caveat}"
    if result.sampling:
        basis += " This case is SAMPLED."
    embeddings: dict[str | None, Floats] = {None: result.embedding}
    if probe.of_slides:
        embeddings = {slide.name: slide.embedding for slide in result.slides}
    added = []
    for slide, embedding in embeddings.items():
        (values,) = apply_probe(probe, embedding[None]).tolist()
        chances = dict(zip(probe.classes, values, strict=True)) if probe.classes else {}
        risk, value = (values if probe.kind == kind else None for kind in ("survival", "ridge"))
        added.append(Prediction(name, slide, chances, risk, basis, value))
    result = result.without_task(name)
    result = replace(result, predictions=(*result.predictions, *added))
    if probe.kind == "knn" or probe.of_slides or not result.provenance.settings.heatmaps:
        return result
    return _with_evidence(result, name, probe, model, progress)


def _with_evidence(
    result: CaseResult, name: str, probe: Probe, model: "Model", progress: Progress
) -> CaseResult:
    from napari_moozy.cohort.evaluation.predictors.torch_probes import head_of
    from napari_moozy.models.device import compute_as_before
    from napari_moozy.models.heads import Task, TaskKind
    from napari_moozy.models.predictions import only_head

    kinds: dict[str, TaskKind] = {"survival": "survival", "ridge": "regression"}
    task = Task(name, kinds.get(probe.kind, "classification"), "case", probe.classes)
    headed = model.slide_model.with_heads(only_head(task, head_of(probe.arrays)))
    if headed is None:
        return result
    targets = tuple(evidence_target(name, label) for label in probe.classes or [None])
    settings = replace(result.provenance.settings, heatmaps=False, evidence=targets)
    slides = {slide.name: slide.features for slide in result.slides}
    encoding = headed.encode(slides, settings, compute_as_before(settings), progress)
    maps = dict(zip(slides, encoding.maps, strict=True))
    for target in targets:
        kind = EVIDENCE + target
        result = result.with_evidence(target, {slide: {kind: maps[slide][kind]} for slide in maps})
    return result
