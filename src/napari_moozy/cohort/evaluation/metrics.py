"""Score predictions. A score that the labels do not define is left out."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import f1_score, roc_auc_score


def classification_scores(labels: ArrayLike, probabilities: ArrayLike) -> dict[str, float]:
    """Score probabilities [cases, classes] by accuracy, balanced accuracy and AUC.

    The AUC is of one class against the rest, weighted by class size.
    """
    truth, chances = np.asarray(labels), np.asarray(probabilities)
    right = chances.argmax(axis=1) == truth
    present, sizes = np.unique(truth, return_counts=True)
    scores = {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(np.mean([right[truth == label].mean() for label in present])),
    }
    if len(present) > 1:
        aucs = [roc_auc_score(truth == label, chances[:, label]) for label in present]
        scores["auc"] = float(np.average(aucs, weights=sizes))
    return scores


def f1_scores(labels: ArrayLike, probabilities: ArrayLike) -> dict[str, float]:
    """Score probabilities [cases, classes] by the weighted and the macro F1."""
    predicted = np.argmax(probabilities, axis=1)
    averages = ("weighted", "macro")
    return {f"{kind}_f1": float(f1_score(labels, predicted, average=kind)) for kind in averages}


def kaplan_meier(times: ArrayLike, events: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Give each distinct time, and the share that is without an event just after it."""
    steps, step_of, leaving = np.unique(np.asarray(times), return_inverse=True, return_counts=True)
    at_risk = leaving[::-1].cumsum()[::-1]
    return steps, np.cumprod(1 - np.bincount(step_of, np.asarray(events, float)) / at_risk)


def survival_scores(times: ArrayLike, events: ArrayLike, risks: ArrayLike) -> dict[str, float]:
    """Score risks by Harrell's C.

    An event precedes later times, and censoring at its own. Tied risks score ½.
    """
    time, event, risk = np.asarray(times), np.asarray(events, bool), np.asarray(risks)
    pairs, concordant = 0, 0.0
    for case in np.flatnonzero(event):
        outlived = risk[(time > time[case]) | ((time == time[case]) & ~event)]
        pairs += len(outlived)
        concordant += (outlived < risk[case]).sum() + (outlived == risk[case]).sum() / 2
    return {"c_index": float(concordant / pairs)} if pairs else {}
