"""Report a study's evaluations as HTML or as a PDF."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_moozy.cohort.evaluation.flagged import flags_of
from napari_moozy.cohort.evaluation.outputs import wording
from napari_moozy.cohort.evaluation.outputs.plots import evaluation_plots
from napari_moozy.cohort.evaluation.result import Evaluation
from napari_moozy.export.data.plots import Plot, sheet_of
from napari_moozy.export.formats import EXPORT_FORMATS
from napari_moozy.export.report.contents import RESEARCH_USE
from napari_moozy.export.report.html import html_bytes
from napari_moozy.export.report.parts import Picture, Report, Section, drawn
from napari_moozy.export.report.pdf import pdf_bytes
from napari_moozy.export.writing import check_file, ending_of, write_export


def write_report(evaluations: Sequence[Evaluation], path: Path) -> None:
    """Write the report as HTML or as a PDF, by the file's ending."""
    sections = [wording.macro_section(evaluations)] if len(evaluations) > 1 else []
    sections += (section for evaluation in evaluations for section in _sections(evaluation))
    sections.append(wording.closing_section(evaluations[0]))
    flags = flags_of(text for it in evaluations for text in it.warnings)
    banner = f"{flags} {RESEARCH_USE} Model: {evaluations[0].model.label}.".strip()
    title = "MOOZY evaluation: " + ", ".join(it.task.name for it in evaluations)
    write_document(Report(title, banner, RESEARCH_USE, sections), path)


def write_document(report: Report, path: Path) -> None:
    """Write any report as HTML or as a PDF, and never over a file of the user's."""
    check_file(EXPORT_FORMATS["report"], path)
    write_export(path, pdf_bytes(report) if ending_of(path) == ".pdf" else html_bytes(report))


def pictures_of(plots: Sequence[Plot], caution: str) -> tuple[Picture, ...]:
    """Draw plots for a report, two abreast."""
    pairs = (plots[start : start + 2] for start in range(0, len(plots), 2))
    return tuple(
        drawn(sheet_of(pair, 2, caution), " and ".join(plot.name for plot in pair))
        for pair in pairs
    )


def _sections(evaluation: Evaluation) -> Iterator[Section]:
    if evaluation.warnings:
        yield Section(f"Warnings for {evaluation.task.name}", evaluation.warnings)
    scores, *others = wording.main_sections(evaluation)
    pictures = pictures_of(list(evaluation_plots(evaluation)), evaluation.flags)
    notes = (
        "Every predictor but knn is fitted with balanced classes, so its chances are those for "
        "equally common classes. A rare class then lies under the diagonal of the calibration "
        "plot. The chances of knn are the plain shares of the neighbours.",
    )
    yield scores
    yield Section("Plots", notes if evaluation.task.targets.classes else (), pictures=pictures)
    yield from (*others, *wording.detail_sections(evaluation))
