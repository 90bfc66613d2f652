"""Work for the worker process that takes several calls. The window never imports this module."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from napari_moozy.cohort.evaluation.evaluate import evaluate
from napari_moozy.cohort.evaluation.report import evaluation_figure
from napari_moozy.cohort.evaluation.saved_probes import probe_for, with_probe
from napari_moozy.cohort.evaluation.scores import Evaluation
from napari_moozy.cohort.evaluation.task import EvaluationSettings
from napari_moozy.cohort.listing import find_cases, patches_to_use, table_options_to_use
from napari_moozy.cohort.run import choices_to_carry_on, run_cohort
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.export.pictures import png_bytes
from napari_moozy.options import USUAL_TABLE, AnalysisOptions
from napari_moozy.pipeline.recompute import own_model
from napari_moozy.records import Progress
from napari_moozy.samples.cohort import write_sample_cohort
from napari_moozy.store.case import CaseResult
from napari_moozy.store.cohort import Method, is_cohort_folder, load_cohort
from napari_moozy.store.probe import Probe


def warm_up() -> None:
    """Import what torch leaves until a first gradient. This module has imported all the rest."""
    import_module("torch.fx.experimental.symbolic_shapes")


def apply_probe(result: CaseResult, model_name: str, file: Path, progress: Progress) -> CaseResult:
    """Add a saved probe's prediction and evidence to a result."""
    probe = probe_for(file, Method.of(result.provenance))
    return with_probe(result, probe, own_model(result, model_name, progress), progress)


def make_cohort(
    table: Path | None, slides: Path, folder: Path, options: AnalysisOptions, progress: Progress
) -> list[str]:
    """Analyse a table's cases, and give what to tell the user.

    With no table, the sample is drawn into ``slides`` first. A cohort that exists is carried on
    with its own options and pixel sizes, and only the device is taken from ``options``.
    """
    remarks: list[str] = []
    if table is None:
        table, slides = write_sample_cohort(slides, progress)
    patches = patches_to_use(folder, None, remarks.append)
    table_options = table_options_to_use(folder, table, USUAL_TABLE, remarks.append)
    listing = find_cases(table, slides, remarks.append, patches, table_options)
    mpp = None
    if is_cohort_folder(folder):
        begun, mpp = choices_to_carry_on(folder, listing)
        options = replace(begun, device=options.device).on_cpu_if_int8()
    outcomes = run_cohort(
        listing, folder, options, mpp, Workers(), remarks.append, progress, patches
    )
    if failures := sum(isinstance(outcome, MoozyError) for outcome in outcomes.values()):
        remarks.insert(0, f"{failures:,} case(s) failed; status.csv in the cohort says why.")
    return remarks


def evaluate_cohort(
    folder: Path, compared: Path | None, progress: Progress, **settings: Any
) -> tuple[Evaluation, Probe, list[str], bytes]:
    """Give the scores, the probe fitted to all cases, what to tell the user, and a PNG of plots."""
    remarks: list[str] = []
    cohort, other = load_cohort(folder), load_cohort(compared) if compared else None
    chosen = EvaluationSettings(**settings)
    evaluation, fit_to_all = evaluate(cohort, chosen, remarks.append, progress, other)
    return evaluation, fit_to_all(), remarks, png_bytes(evaluation_figure(evaluation, upright=True))
