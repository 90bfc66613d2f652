"""Write a cohort folder straight from embeddings and labels, with no cases analysed."""

import hashlib

import numpy as np
import pandas as pd

from napari_moozy.cohort.seen_labels import keep_in_cohort
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import ModelIdentity
from napari_moozy.store import cohort as stored
from napari_moozy.tables.write import csv_bytes


def plant_cohort(folder, x, prefix="p", model="a", **columns):
    """Each row of ``x`` is a case of one slide. A column ``case_id`` can put several in one."""
    x = np.asarray(x, np.float32)
    table = pd.DataFrame({"case_id": [f"{prefix}{row}" for row in range(len(x))]} | columns)
    table.insert(1, "slide", [f"{prefix}s{row}" for row in range(len(x))])
    table.insert(2, "table_row", range(2, len(x) + 2))
    method = stored.Method(ModelIdentity("patch-mean", model * 64), "toy", 20, None)
    manifest = stored.CohortManifest(method, AnalysisOptions("patch-mean"), f"{folder.name}.csv")
    stored.write_cohort_manifest(folder, manifest)
    keep_in_cohort(folder, "patch-mean", method.model.sha256)
    (folder / stored.LABELS).write_bytes(csv_bytes([table.columns, *table.to_numpy().tolist()]))
    summaries = {}
    for name, rows in table.groupby("case_id", sort=False):
        slides = x[rows.index]
        checksums = [hashlib.sha256(slide.tobytes()).hexdigest() for slide in slides]
        means = slides.mean(0), slides.mean(0)
        summaries[name] = stored.CaseSummary(name, *means, [*rows.slide], checksums, slides, "")
    stored.write_outcomes(folder, manifest, summaries)
    return folder


def shifted(labels, shift=1.5, width=6, seed=0):
    """Draw unit noise, with the first dimension moved by ``shift`` for each step of the label."""
    x = np.random.default_rng(seed).normal(size=(len(labels), width))
    x[:, 0] += shift * np.asarray(labels)
    return x
