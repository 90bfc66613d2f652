"""Report an evaluation, with its ROC, confusion and Kaplan-Meier plots."""

from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.metrics import confusion_matrix, roc_curve

from napari_moozy.cohort.evaluation.metrics import kaplan_meier
from napari_moozy.cohort.evaluation.scores import Evaluation
from napari_moozy.export.formats import EXPORT_FORMATS
from napari_moozy.export.report.contents import RESEARCH_USE
from napari_moozy.export.report.html import html_bytes
from napari_moozy.export.report.parts import Report, Section, drawn
from napari_moozy.export.report.pdf import pdf_bytes
from napari_moozy.export.writing import check_file, ending_of, write_export
from napari_moozy.heatmaps.legend import shortened

_POOLED = "The plots pool the predictions that each case got while it was held out."
_LEAK = "NOT HELD OUT: the model was trained on these labels."


def write_evaluation_report(evaluation: Evaluation, path: Path) -> None:
    """Write the report as HTML or as a PDF, by the file's ending."""
    check_file(EXPORT_FORMATS["report"], path)
    spread = "Scores are means and standard deviations over the folds. Chance is 0.5 for AUC and C."
    about = evaluation.counts, f"Tested on {evaluation.protocol}.", spread
    models = [evaluation.model, *([evaluation.compared.model] if evaluation.compared else [])]
    provenance = tuple(f"Model: {model.label}; SHA-256 {model.sha256}" for model in models)
    of_first = " They and the geometry are those of model A." if evaluation.compared else ""
    plots = drawn(evaluation_figure(evaluation), "Plots of the predictions")
    pooled = _LEAK if evaluation.scores_seen else _POOLED
    sections = [
        Section("Scores", about, tuple(evaluation.table())),
        *([Section("Warnings", evaluation.warnings)] if evaluation.warnings else []),
        Section("Plots", (pooled + of_first,), pictures=(plots,)),
        Section("Geometry of the embeddings", tuple(evaluation.geometry())),
        Section("Provenance", provenance),
    ]
    banner = f"{RESEARCH_USE} Model: {evaluation.model.label}."
    banner = f"{_LEAK} {banner}" if evaluation.scores_seen else banner
    report = Report(f"MOOZY evaluation: {evaluation.task}", banner, RESEARCH_USE, sections)
    write_export(path, pdf_bytes(report) if ending_of(path) == ".pdf" else html_bytes(report))


def evaluation_figure(evaluation: Evaluation, upright: bool = False) -> Figure:
    """Plot the held-out predictions. ``upright`` suits a narrow panel."""
    figure = _plots(evaluation, upright)
    if evaluation.scores_seen:
        figure.suptitle(_LEAK, color="#b00020", fontsize="small", wrap=True)
    return figure


def _plots(evaluation: Evaluation, upright: bool) -> Figure:
    tested = np.isfinite(evaluation.trial.held_out[:, 0])
    targets = evaluation.targets
    predicted = evaluation.trial.held_out[tested]
    if targets.times is not None:
        figure = Figure((3.4, 3) if upright else (6.5, 4.4), layout="constrained")
        axes = figure.add_subplot()
        _survival(axes, targets.times[tested], targets.values[tested], predicted[:, 0])
        axes.set_xlabel(shortened(evaluation.task, 40), parse_math=False)
        return figure
    figure = Figure((3.4, 6) if upright else (10, 4.6), layout="constrained")
    curves, matrix = figure.subplots(*((2, 1) if upright else (1, 2)))
    names = [shortened(name, 16) for name in targets.classes]
    _roc(curves, targets.values[tested], predicted, names)
    _confusion(matrix, targets.values[tested], predicted.argmax(axis=1), names)
    return figure


def _roc(axes: Axes, truth: np.ndarray, chances: np.ndarray, names: list[str]) -> None:
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    classes = [1] if len(names) == 2 else range(len(names))  # Two curves would mirror each other.
    shown = [label for label in classes if 0 < (truth == label).sum() < len(truth)]
    lines = [axes.plot(*roc_curve(truth == label, chances[:, label])[:2])[0] for label in shown]
    _key(axes, lines, [names[label] for label in shown], "lower right")
    axes.set(title="ROC", xlabel="False positive rate", ylabel="True positive rate", aspect="equal")


def _confusion(axes: Axes, truth: np.ndarray, predicted: np.ndarray, names: list[str]) -> None:
    counts = confusion_matrix(truth, predicted, labels=range(len(names)))
    axes.imshow(counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(title="Confusion", xlabel="Predicted", ylabel="Label")


def _survival(axes: Axes, times: np.ndarray, events: np.ndarray, ranks: np.ndarray) -> None:
    lines, names = [], []
    halves = [("Lower risk", ranks < 0.5, "C0"), ("Higher risk", ranks >= 0.5, "C3")]
    for name, members, colour in halves:
        if members.any():
            steps, survival = kaplan_meier(times[members], events[members])
            lines += axes.step(np.r_[0, steps], np.r_[1, survival], where="post", color=colour)
            censored = times[members & (events == 0)]
            axes.plot(censored, survival[np.searchsorted(steps, censored)], "|", color=colour)
            names.append(f"{name} ({members.sum():,})")
    _key(axes, lines, names, "best")
    axes.set(title="Kaplan-Meier", ylabel="Share without an event", ylim=(0, 1.03))


def _key(
    axes: Axes, lines: list[Line2D], names: list[str], place: Literal["best", "lower right"]
) -> None:
    for text in axes.legend(lines, names, loc=place, fontsize="small", frameon=False).get_texts():
        text.set_parse_math(False)
