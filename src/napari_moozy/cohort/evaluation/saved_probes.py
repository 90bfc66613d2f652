"""Apply a saved probe to a case, or to every case of a cohort."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from napari_moozy.cohort.evaluation.cautions import cohort_warnings
from napari_moozy.cohort.evaluation.outputs.prediction_table import (
    predicted_columns,
    threshold_columns,
)
from napari_moozy.cohort.evaluation.predictors.fitting import predictions
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.errors import MoozyError
from napari_moozy.export.data.tables import write_table
from napari_moozy.map_kinds import EVIDENCE, evidence_target
from napari_moozy.records import Floats, Prediction, Progress
from napari_moozy.store.case import CaseResult
from napari_moozy.store.cohort import Cohort, Method
from napari_moozy.store.patch_methods import cut_unlike, mixed_patch_methods
from napari_moozy.store.probe import Probe, load_probe
from napari_moozy.tables.wording import Say, listed

if TYPE_CHECKING:  # It imports torch, which most probes do not need.
    from napari_moozy.pipeline.loading import Model


def probe_for(path: Path, method: Method) -> Probe:
    """Load a probe, and refuse one that was fitted to embeddings of another method."""
    probe = load_probe(path)
    if difference := probe.method.difference(method):
        raise MoozyError(
            f"{path} was fitted to embeddings of {difference}. Analyse the slides that way, or fit "
            "another probe."
        )
    return probe


def predict_cohort(cohort: Cohort, probe: Probe) -> tuple[pd.DataFrame, list[str]]:
    """Give a probe's prediction for each case, or each slide, and the warnings that go with it."""
    samples = Samples.of(cohort, probe.of_slides)
    predicted = _applied(probe, samples.embeddings())
    table = pd.DataFrame(
        samples.identifiers | predicted_columns(probe.kind, probe.classes, predicted)
    )
    table = table.assign(
        **threshold_columns(probe.classes, probe.positive, predicted, probe.threshold)
    )
    known = cohort.slide_case[np.isin(cohort.slide_fingerprints, probe.slides)]
    table["fitted_to_it"] = np.isin(samples.cases, known)
    warnings = cohort_warnings(cohort)
    if len(known):
        names = [cohort.case_ids[case] for case in np.unique(known)]
        warnings.append(
            f"NOT HELD OUT: the probe was fitted to {len(names):,} of these cases, so their "
            f"predictions prove nothing: {listed(names)}."
        )
    methods = {"the probe's cohort": probe.patch_method, "this one": max(cohort.patch_methods)}
    return table, [*warnings, *filter(None, [mixed_patch_methods(methods)])]


def write_predictions(cohort: Cohort, probe_file: Path, path: Path, say: Say) -> str:
    """Apply a probe to a cohort, write the table, and give sentences that say what was done."""
    probe = probe_for(probe_file, cohort.manifest.method)
    table, warnings = predict_cohort(cohort, probe)
    write_table(table, path, [probe.basis, *warnings])
    for text in warnings:
        say(text)
    return f"Wrote {len(table):,} predictions of {probe.task} to {path}. {probe.basis}"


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
        (values,) = _applied(probe, embedding[None]).tolist()
        chances = dict(zip(probe.classes, values, strict=True)) if probe.classes else {}
        risk, value = (values if probe.kind == kind else None for kind in ("survival", "ridge"))
        added.append(Prediction(name, slide, chances, risk, basis, value))
    result = result.without_task(name)
    result = replace(result, predictions=(*result.predictions, *added))
    if probe.kind == "knn" or probe.of_slides or not result.provenance.settings.heatmaps:
        return result
    return _with_evidence(result, name, probe, model, progress)


def _applied(probe: Probe, embeddings: Floats) -> np.ndarray:
    if embeddings.shape[1] != probe.width:  # Features of no named encoder can be of any.
        raise MoozyError(
            f"The probe of {probe.task} takes embeddings that are {probe.width} wide, and these "
            f"are {embeddings.shape[1]}. Give features of the encoder that it was fitted to."
        )
    return predictions(probe.kind, probe.arrays, embeddings)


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
