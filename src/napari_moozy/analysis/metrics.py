"""Scores of predictions. One that the labels do not define is left out."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score


def classification_scores(labels: ArrayLike, probabilities: ArrayLike) -> dict[str, float]:
    """``auc`` is one class against the rest, weighted by class size."""
    truth, chances = np.asarray(labels), np.asarray(probabilities)
    right = chances.argmax(axis=1) == truth
    present, sizes = np.unique(truth, return_counts=True)
    scores = {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(np.mean([right[truth == each].mean() for each in present])),
    }
    if len(present) > 1:
        aucs = [roc_auc_score(truth == each, chances[:, each]) for each in present]
        scores["auc"] = float(np.average(aucs, weights=sizes))
    return scores


def survival_scores(times: ArrayLike, events: ArrayLike, risks: ArrayLike) -> dict[str, float]:
    """Harrell's C. An event precedes later times, and censoring at its own; tied risks score ½."""
    time, event, risk = np.asarray(times), np.asarray(events, bool), np.asarray(risks)
    pairs, concordant = 0, 0.0
    for case in np.flatnonzero(event):
        outlived = risk[(time > time[case]) | ((time == time[case]) & ~event)]
        pairs += len(outlived)
        concordant += (outlived < risk[case]).sum() + (outlived == risk[case]).sum() / 2
    return {"c_index": float(concordant / pairs)} if pairs else {}
