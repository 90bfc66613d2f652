"""Predict every case of a cohort with a saved probe."""

from pathlib import Path

import numpy as np
import pandas as pd

from napari_moozy.cohort.evaluation.cautions import cohort_warnings
from napari_moozy.cohort.evaluation.outputs.prediction_table import (
    predicted_columns,
    threshold_columns,
)
from napari_moozy.cohort.evaluation.saved_probes.applying import apply_probe, probe_for
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.export.data.tables import write_table
from napari_moozy.store.cohort import Cohort
from napari_moozy.store.patch_methods import mixed_patch_methods
from napari_moozy.store.probe import Probe
from napari_moozy.tables.wording import Say, listed


def predict_cohort(cohort: Cohort, probe: Probe) -> tuple[pd.DataFrame, list[str]]:
    """Give a probe's prediction for each case, or each slide, and the warnings that go with it."""
    samples = Samples.of(cohort, probe.of_slides)
    predicted = apply_probe(probe, samples.embeddings())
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
