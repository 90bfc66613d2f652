"""Score predictions. A score that the labels do not define is left out."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import spearmanr
from sklearn import metrics

from napari_moozy.cohort.evaluation.tasks.targets import Doubles, Targets
from napari_moozy.records import Ints, Mask

METRIC_WORDS = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "weighted_f1": "Weighted F1",
    "macro_f1": "Macro F1",
    "accuracy": "Accuracy",
    "auprc": "AUPRC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "kappa": "Cohen's kappa",
    "brier": "Brier score",
    "c_index": "Harrell's C",
    "r2": "R²",
    "mae": "Mean absolute error",
    "spearman": "Spearman's rho",
}
CLASS_AUC = "auc:"  # This is followed by the name of a class.


def metric_words(name: str) -> str:
    """Name a metric as a paper would."""
    return METRIC_WORDS.get(name) or f"AUC of {name.removeprefix(CLASS_AUC)}"


def scores_of(
    targets: Targets, rows: Ints, predicted: Doubles, threshold: float | None = None
) -> dict[str, float]:
    """Score the chances [rows, classes], or the risks or values [rows], of some samples."""
    truth = targets.strata[rows]
    if targets.kind == "survival":
        return survival_scores(targets.numbers[rows], truth, predicted)
    if targets.kind == "value":
        return value_scores(targets.numbers[rows], predicted)
    count = len(targets.classes)
    is_two = count == 2
    confusion = np.bincount(truth * count + predicted.argmax(axis=1), minlength=count**2)
    scores = _ranking(truth, predicted, targets) | _agreement(tuple(confusion.tolist()), count)
    if is_two and threshold is not None:
        is_positive = truth == targets.positive
        is_right = (predicted[:, targets.positive] >= threshold) == is_positive
        for name, members in (("sensitivity", is_positive), ("specificity", ~is_positive)):
            if members.any():
                scores[name] = float(is_right[members].mean())
    # Summed over the classes, and halved for two, this is the Brier score.
    error = metrics.mean_squared_error(np.eye(count)[truth], predicted)
    return scores | {"brier": float(error * (1 if is_two else count))}


def survival_scores(times: ArrayLike, events: ArrayLike, risks: ArrayLike) -> dict[str, float]:
    """Score risks by Harrell's C. An event precedes later times, and censoring at its own."""
    from lifelines.utils import concordance_index  # It takes a second to import.

    try:
        return {"c_index": float(concordance_index(times, -np.asarray(risks), events))}
    except ZeroDivisionError:  # No event precedes another's time.
        return {}


def value_scores(truth: Doubles, predicted: Doubles) -> dict[str, float]:
    """Score continuous values by R², the mean absolute error and the rank correlation."""
    scores = {"mae": float(metrics.mean_absolute_error(truth, predicted))}
    if np.ptp(truth):
        scores["r2"] = float(metrics.r2_score(truth, predicted))
        if np.ptp(predicted):
            scores["spearman"] = float(spearmanr(truth, predicted).statistic)
    return scores


def youden_threshold(is_positive: Mask, chances: Doubles) -> float:
    """Give the chance from which to call a sample positive, by Youden's index.

    It lies midway between two samples, so that it does not hug the positive one.
    """
    false, true, thresholds = metrics.roc_curve(is_positive, chances, drop_intermediate=False)
    best = 1 + np.argmax((true - false)[1:])  # The first point calls nothing positive.
    return float(thresholds[best : best + 2].mean())


def _ranking(truth: Ints, chances: Doubles, targets: Targets) -> dict[str, float]:
    """Give the AUC and AUPRC of the positive class, or of each class weighted by its size."""
    present, sizes = np.unique(truth, return_counts=True)
    if len(present) < 2:
        return {}
    if len(targets.classes) == 2:
        present, sizes = np.array([targets.positive]), np.array([1])
    pairs = [(truth == label, chances[:, label]) for label in present]
    # This equals roc_auc_score, in a quarter of the time.
    aucs = [float(metrics.auc(*metrics.roc_curve(*pair)[:2])) for pair in pairs]
    precisions = [metrics.average_precision_score(*pair) for pair in pairs]
    scores = {
        "auc": np.average(aucs, weights=sizes),
        "auprc": np.average(precisions, weights=sizes),
    }
    if len(targets.classes) > 2:
        for label, auc in zip(present, aucs, strict=True):
            scores[CLASS_AUC + targets.classes[label]] = auc
    return {name: float(score) for name, score in scores.items()}


@lru_cache(maxsize=2**14)  # The resamples of a small fold repeat a few confusion matrices.
def _agreement(confusion: tuple[int, ...], classes: int) -> dict[str, float]:
    """Score a confusion matrix, which is given row by row."""
    counts = np.array(confusion)
    truth, called = np.divmod(np.flatnonzero(counts), classes)
    weights = counts[counts > 0]
    _, recall, f1, sizes = metrics.precision_recall_fscore_support(
        truth, called, sample_weight=weights, zero_division=0
    )
    scores = {"accuracy": np.average(truth == called, weights=weights)}
    scores["balanced_accuracy"] = recall[sizes > 0].mean()
    scores["weighted_f1"], scores["macro_f1"] = np.average(f1, weights=sizes), f1.mean()
    if len(sizes) > 1:
        scores["kappa"] = metrics.cohen_kappa_score(truth, called, sample_weight=weights)
    return {name: float(score) for name, score in scores.items()}
