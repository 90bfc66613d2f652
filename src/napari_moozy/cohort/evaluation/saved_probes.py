"""Apply a saved probe to a case."""

from dataclasses import replace
from pathlib import Path

from napari_moozy.cohort.evaluation.evaluate import predictions
from napari_moozy.cohort.evaluation.torch_probes import head_of
from napari_moozy.errors import MoozyError
from napari_moozy.map_kinds import EVIDENCE, evidence_target
from napari_moozy.models.device import compute_as_before
from napari_moozy.models.predictions import only_head
from napari_moozy.pipeline.loading import Model
from napari_moozy.records import Prediction, Progress
from napari_moozy.store.case import CaseResult
from napari_moozy.store.cohort import Method
from napari_moozy.store.patch_methods import cut_unlike
from napari_moozy.store.probe import Probe, load_probe


def probe_for(path: Path, method: Method) -> Probe:
    """Load a probe, and refuse one that was fitted to embeddings of another method."""
    probe = load_probe(path)
    if difference := probe.method.difference(method):
        raise MoozyError(
            f"{path} was fitted to embeddings of {difference}. Analyse the case that way, or fit "
            "another probe."
        )
    return probe


def with_probe(result: CaseResult, probe: Probe, model: Model, progress: Progress) -> CaseResult:
    """Add a probe's prediction, and a signed map for each class. Nearest neighbours have no map."""
    name = f"{probe.task} probe"
    (values,) = predictions(probe.kind, probe.arrays, result.embedding[None])
    basis = f"Fitted ({probe.kind}) to {probe.cases:,} cases; {probe.score} in cross-validation."
    if not probe.classes:
        basis += " A risk only ranks cases: higher means an earlier event."
    if set(probe.slides) & {slide.source.fingerprint for slide in result.slides}:
        basis += " This case is one of those, so the prediction proves nothing."
    if caveat := cut_unlike(result.slides, probe.patch_method):
        basis += f" {caveat}"
    if probe.is_sampled:
        basis += " Cases of its cohort were SAMPLED."
    if result.sampling:
        basis += " This case is SAMPLED."
    chances = dict(zip(probe.classes, values.tolist(), strict=True)) if probe.classes else {}
    prediction = Prediction(name, None, chances, None if chances else float(values), basis)
    result = result.without_task(name)
    result = replace(result, predictions=(*result.predictions, prediction))
    if probe.kind == "knn" or not result.provenance.settings.heatmaps:
        return result
    targets = tuple(evidence_target(name, label) for label in probe.classes or [None])
    settings = replace(result.provenance.settings, heatmaps=False, evidence=targets)
    slides = {slide.name: slide.features for slide in result.slides}
    compute = compute_as_before(settings)
    headed = model.slide_model.with_heads(only_head(name, probe.classes, head_of(probe.arrays)))
    if headed is None:
        return result
    maps = dict(zip(slides, headed.encode(slides, settings, compute, progress).maps, strict=True))
    for target in targets:
        kind = EVIDENCE + target
        result = result.with_evidence(target, {slide: {kind: maps[slide][kind]} for slide in maps})
    return result
