"""Work for the worker process that takes several calls. The window never imports this module."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from napari_moozy.cohort import api, exports, frames
from napari_moozy.cohort.evaluation.outputs import wording
from napari_moozy.cohort.evaluation.outputs.plots import evaluation_plots
from napari_moozy.cohort.evaluation.saved_probes.applying import probe_for
from napari_moozy.cohort.evaluation.saved_probes.cases import with_probe
from napari_moozy.cohort.evaluation.saved_probes.cohorts import write_predictions
from napari_moozy.cohort.evaluation.study import Study
from napari_moozy.cohort.listing import find_cases, patches_to_use, table_options_to_use
from napari_moozy.cohort.run import choices_to_carry_on, run_cohort
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.export.data.plots import sheet_of
from napari_moozy.export.pictures import png_bytes
from napari_moozy.export.report.parts import Section
from napari_moozy.options import USUAL_TABLE, AnalysisOptions
from napari_moozy.pipeline.recompute import own_model
from napari_moozy.records import Progress
from napari_moozy.samples.cohort import write_sample_cohort
from napari_moozy.store.case import CaseResult
from napari_moozy.store.cohort import Method, is_cohort_folder, load_cohort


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
    folder: Path, progress: Progress, **keywords: Any
) -> tuple[bytes, str, str, list[str], str, bytes]:
    """Give the pickled study, its task, main scores, warnings and text, and a PNG of plots."""
    study = api.evaluate(folder, progress=progress, **keywords)
    first = study.evaluations[0]
    scores = "\n".join(f"{it.task.name}: {wording.headline(it)}" for it in study.evaluations)
    text = "\n\n".join("\n".join(_narrow_lines(section)) for section in study.sections())
    caution = first.flags
    if len(study.evaluations) > 1:
        caution = f"The plots are of {first.task.name}. {caution}"
    sheet = sheet_of(list(evaluation_plots(first)), 1, caution, side=3.4)
    return pickle.dumps(study), first.task.name, scores, study.warnings, text, png_bytes(sheet)


def write_evaluation(pickled: bytes, what: str, path: Path, progress: Progress) -> str:
    """Write one part of a study that ``evaluate_cohort`` gave, and say so."""
    study: Study = pickle.loads(pickled)
    if what == "probe":
        return study.save_probe(path, progress=progress)
    writers = {
        "report": study.write_report,
        "predictions": study.write_predictions,
        "figures": study.write_figures,
    }
    writers[what](path)
    return f"Wrote {path}"


def predict_cohort(folder: Path, probe: Path, path: Path) -> str:
    """Write a probe's predictions for a cohort, and give what to tell the user."""
    warnings: list[str] = []
    done = write_predictions(load_cohort(folder), probe, path, warnings.append)
    return " ".join([done, *warnings])


def export_cohort(folder: Path, path: Path) -> str:
    """Write a cohort's table, and give what to tell the user."""
    cohort = frames.load_cohort(folder)
    table, warnings = exports.case_table(cohort, [])
    write = exports.write_h5ad if path.suffix.lower() == ".h5ad" else exports.write_csv
    write(cohort, table, warnings, path)
    return " ".join([f"Wrote {path}.", *warnings])


def write_cohort_map(folder: Path, figures: Path, **shown: Any) -> str:
    """Write a cohort's map, and say so."""
    exports.write_map(frames.load_cohort(folder), figures, **shown)
    return f"Wrote map.pdf, map.svg and map.csv in {figures}"


def _narrow_lines(section: Section) -> Iterator[str]:
    """Lay a section out for a narrow panel, with a line or a few for each row of its table."""
    yield from (section.heading, *section.paragraphs)
    for name, *cells in section.table[1:]:
        pairs = zip(section.table[0][1:], cells, strict=True)
        filled = (f"{title} {cell}" for title, cell in pairs if cell not in ("", "-"))
        is_metric = section.table[0][1] == wording.SCORE_HEADING
        yield f"  {name} {cells[0]}" if is_metric else f"  {name}: {'; '.join(filled)}"
