"""Plot an evaluation's held-out predictions. Each plot is drawn from a table of its own data."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import FigureBase
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_curve

from napari_moozy.cohort.evaluation.outputs.prediction_table import prediction_table
from napari_moozy.cohort.evaluation.outputs.survival_plot import kaplan_meier_plot
from napari_moozy.cohort.evaluation.result import Evaluation
from napari_moozy.cohort.evaluation.risk_groups import RiskGroups
from napari_moozy.cohort.evaluation.scoring.metrics import CLASS_AUC, metric_words
from napari_moozy.cohort.evaluation.scoring.scores import Scores
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.export.data.plots import Plot, add_key
from napari_moozy.heatmaps.legend import shortened

_HAIR = 1e-9  # A step is drawn through points this far to either side of it.
_PER_CALIBRATION_BIN, _MOST_CALIBRATION_BINS = 15, 10
_MOST_COUNTS_SHOWN = 12


def evaluation_plots(evaluation: Evaluation) -> Iterator[Plot]:
    """Yield the plots that suit the task, and that of any comparisons."""
    task, table = evaluation.task, prediction_table(evaluation)
    targets = task.targets
    yield from task_plots(task.name, targets, table, evaluation.main.scores, evaluation.risk_groups)
    if evaluation.others:
        rows = []
        for trial in evaluation.trials.values():
            metric = trial.scores.metrics[targets.headline]
            rows.append((trial.words, metric["mean"], *metric["ci"]))
        data = pd.DataFrame(rows, columns=["predictor", "score", "low", "high"])
        yield Plot("comparison", data, partial(_draw_scores, metric=metric_words(targets.headline)))


def task_plots(
    name: str, targets: Targets, table: pd.DataFrame, scores: Scores, groups: RiskGroups | None
) -> Iterator[Plot]:
    """Yield the plots of one predictor's table of predictions."""
    title = f"{metric_words(targets.headline)} {scores.worded(targets.headline)}"
    if groups:
        yield kaplan_meier_plot(groups, name, title)
    elif targets.kind == "value":
        draw = partial(_draw_values, task=name, title=title)
        yield Plot("values", table[["label", "value"]], draw)
    else:
        yield from _class_plots(targets, table, scores)


def _class_plots(targets: Targets, table: pd.DataFrame, scores: Scores) -> Iterator[Plot]:
    is_two = len(targets.classes) == 2
    shown = [targets.classes[targets.positive]] if is_two else targets.classes
    shown = [name for name in shown if name in set(table.label)]
    folds = [fold for _, fold in table.groupby("fold")]
    mean = f", mean of {len(folds)} folds" * (len(folds) > 1)
    keys = {
        name: f"{shortened(name, 16)}: AUC {scores.worded('auc' if is_two else CLASS_AUC + name)}"
        for name in shown
    }
    draw = partial(_draw_curves, keys=keys, title=f"ROC{mean}", place="lower right")
    yield Plot("roc", pd.concat(_mean_roc(folds, name) for name in shown), draw)

    plain = {name: shortened(name, 16) for name in shown}
    keys = {name: f"{plain[name]}: AUPRC {scores.worded('auprc')}" for name in shown}
    title = f"Precision and recall{mean}"
    draw = partial(_draw_curves, keys=keys if is_two else plain, title=title, place="lower left")
    curves = pd.concat(_mean_precision(folds, name) for name in shown)
    yield Plot("precision-recall", curves, partial(draw, has_diagonal=False))

    counts = confusion_matrix(table.label, table.predicted, labels=targets.classes)
    cells = pd.DataFrame(counts, targets.classes, targets.classes).stack()
    cells = cells.rename_axis(["label", "predicted"]).reset_index(name="count")
    yield Plot("confusion", cells, _draw_confusion)

    title = f"Calibration: Brier score {scores.metrics['brier']['mean']:.3f}"
    draw = partial(_draw_curves, keys=plain, title=title, place="upper left", marker="o")
    yield Plot("calibration", pd.concat(_calibration(table, name) for name in shown), draw)


def _mean_roc(folds: list[pd.DataFrame], name: str) -> pd.DataFrame:
    """Average the folds' curves vertically, so that the area is the mean of their AUCs."""
    curves = [roc_curve(fold.label == name, fold[f"p:{name}"])[:2] for fold in folds]
    grid = _beside_steps([false for false, _ in curves])
    mean = np.mean([np.interp(grid, *curve) for curve in curves], axis=0)
    rates = {"false_positive_rate": np.r_[0, grid, 1], "true_positive_rate": np.r_[0, mean, 1]}
    return pd.DataFrame({"class": name, **rates})


def _mean_precision(folds: list[pd.DataFrame], name: str) -> pd.DataFrame:
    """Average the folds' step curves, so that the area is the mean of their average precisions."""
    curves = [precision_recall_curve(fold.label == name, fold[f"p:{name}"]) for fold in folds]
    grid = _beside_steps([recall for _, recall, _ in curves])
    steps = [
        precision[::-1][np.searchsorted(recall[::-1], grid)] for precision, recall, _ in curves
    ]
    return pd.DataFrame({"class": name, "recall": grid, "precision": np.mean(steps, axis=0)})


def _beside_steps(steps: list[np.ndarray]) -> np.ndarray:
    places = np.unique(np.concatenate(steps))
    return np.sort(np.r_[places[:-1] + _HAIR, places[1:] - _HAIR])


def _calibration(table: pd.DataFrame, name: str) -> pd.DataFrame:
    bins = int(np.clip(len(table) // _PER_CALIBRATION_BIN, 2, _MOST_CALIBRATION_BINS))
    observed, predicted = calibration_curve(
        table.label == name, table[f"p:{name}"].clip(0, 1), n_bins=bins, strategy="quantile"
    )
    return pd.DataFrame({"class": name, "predicted_chance": predicted, "observed_share": observed})


def _draw_curves(
    figure: FigureBase,
    data: pd.DataFrame,
    keys: dict[str, str],
    title: str,
    place: str,
    has_diagonal: bool = True,
    marker: str = "",
) -> None:
    """Draw a curve for each class, of the third column over the second."""
    axes = figure.add_subplot()
    _, x, y = data.columns
    if has_diagonal:
        axes.plot([0, 1], [0, 1], ":", color="0.6")
    curves = (data[data["class"] == name] for name in keys)
    lines = [axes.plot(curve[x], curve[y], marker=marker, markersize=4)[0] for curve in curves]
    add_key(axes, lines, list(keys.values()), place)
    xlabel, ylabel = (name.replace("_", " ").capitalize() for name in (x, y))
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.set_box_aspect(1)


def _draw_confusion(figure: FigureBase, data: pd.DataFrame) -> None:
    axes = figure.add_subplot()
    names = [shortened(name, 16) for name in data.label.unique()]
    counts = data["count"].to_numpy().reshape(len(names), -1)
    middles = np.arange(len(names))
    axes.pcolormesh(middles, middles, counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts) if len(names) <= _MOST_COUNTS_SHOWN else ():
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(middles, names, rotation=30, ha="right")
    axes.set_yticks(middles, names)
    axes.invert_yaxis()
    axes.set(title="Confusion, over all folds", xlabel="Likeliest class", ylabel="Label")
    axes.set_box_aspect(1)


def _draw_values(figure: FigureBase, data: pd.DataFrame, task: str, title: str) -> None:
    axes = figure.add_subplot()
    ends = [data.min(axis=None), data.max(axis=None)]
    axes.plot(ends, ends, ":", color="0.6")
    axes.scatter(data.label, data.value, s=10, alpha=0.6, linewidths=0)
    axes.set(title=title, xlabel=shortened(task, 40), ylabel="Predicted", box_aspect=1)


def _draw_scores(figure: FigureBase, data: pd.DataFrame, metric: str) -> None:
    axes = figure.add_subplot()
    places = -np.arange(len(data))
    axes.hlines(places, data.low, data.high)
    axes.plot(data.score, places, "o")
    for place, words in zip(places, data.predictor, strict=True):
        beside = axes.get_yaxis_transform()
        axes.text(0.02, place + 0.2, shortened(words, 44), transform=beside, fontsize="small")
    axes.set(yticks=[], ylim=(places[-1] - 0.5, 0.8), xlabel=f"{metric}, with its 95% interval")
    axes.set(title="Comparison", box_aspect=1)
