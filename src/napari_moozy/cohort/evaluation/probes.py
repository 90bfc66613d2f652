"""Fit linear and nearest-neighbour probes, scaled and tuned on the training side alone."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from napari_moozy.cohort.evaluation.splits import Fold
from napari_moozy.records import Floats, Ints

Arrays = dict[str, NDArray[Any]]
_STRENGTHS = np.logspace(-6, 5, 45)
_DEFAULT_C = 0.5
_NEIGHBOURS = (3, 5, 7, 9, 11, 13, 15, 17, 19, 23)


@dataclass(frozen=True, eq=False)
class Targets:
    """These are classes by number; or else times, with 1 in ``values`` for an event."""

    values: Ints
    classes: tuple[str, ...] = ()
    times: Floats | None = None


def fit_linear(x: Floats, labels: Ints, fold: Fold) -> Arrays:
    """Fit the logistic regression of the MOOZY paper's Appendix H to embeddings [cases, width].

    Give the weights of a linear head on unscaled embeddings.
    """
    model = LogisticRegression(C=_DEFAULT_C, max_iter=500, class_weight="balanced", warm_start=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if len(fold.validation):
            model.set_params(C=_best_c(model, x, labels, fold))
        scaler = StandardScaler()
        scaled = scaler.fit_transform(x[fold.fitted].astype(float))
        model.set_params(warm_start=False).fit(scaled, labels[fold.fitted])
    weight, bias = model.coef_, model.intercept_
    if len(weight) == 1:  # Two classes come as one log-odds.
        weight, bias = np.vstack([-weight, weight]) / 2, np.r_[-bias, bias] / 2
    return unscaled(weight, bias, scaler.mean_, scaler.scale_)


def unscaled(
    weight: NDArray[Any], bias: NDArray[Any], mean: NDArray[Any], scale: NDArray[Any]
) -> Arrays:
    """Fold a standard scaling into the linear layer that follows it."""
    folded = weight.astype(float) / scale
    return {"layers.0.weight": folded, "layers.0.bias": bias - folded @ mean}


def linear_chances(arrays: Arrays, x: Floats) -> Floats:
    """Give a linear probe's chances [cases, classes]."""
    return softmax(x @ arrays["layers.0.weight"].T + arrays["layers.0.bias"], axis=1)


def fit_knn(x: Floats, labels: Ints, fold: Fold) -> Arrays:
    """Keep the scaled training embeddings, and the number of neighbours with the best F1."""

    def fitted(rows: Ints, count: int) -> Arrays:
        scaler = StandardScaler().fit(x[rows])
        arrays = {"mean": scaler.mean_, "scale": scaler.scale_, "points": scaler.transform(x[rows])}
        return arrays | {"labels": labels[rows], "k": np.array(count)}

    count = round(math.sqrt(len(fold.fitted)))
    if len(fold.validation) and (counts := [k for k in _NEIGHBOURS if k <= len(fold.train)]):
        votes = _votes(fitted(fold.train, counts[-1]), x[fold.validation])
        truth = labels[fold.validation]
        f1 = [f1_score(truth, votes[:, :k].mean(1).argmax(1), average="weighted") for k in counts]
        count = counts[np.argmax(f1)]
    return fitted(fold.fitted, count)


def knn_chances(arrays: Arrays, x: Floats) -> Floats:
    """Give each class's share [cases, classes] of the nearest neighbours."""
    return _votes(arrays, x).mean(axis=1)


def _votes(arrays: Arrays, x: Floats) -> NDArray[Any]:
    """Give the one-hot classes [cases, neighbours from the nearest, classes]."""
    search = NearestNeighbors(n_neighbors=int(arrays["k"])).fit(arrays["points"])
    nearest = search.kneighbors((x - arrays["mean"]) / arrays["scale"], return_distance=False)
    return np.eye(arrays["labels"].max() + 1)[arrays["labels"][nearest]]


def _best_c(model: LogisticRegression, x: Floats, labels: Ints, fold: Fold) -> float:
    scaler = StandardScaler()
    train = scaler.fit_transform(x[fold.train].astype(float))
    held = scaler.transform(x[fold.validation].astype(float))
    truth = labels[fold.validation]
    weights = compute_sample_weight("balanced", truth)
    losses = {}
    for c in 1 / _STRENGTHS[::-1]:  # Each fit starts from that of the next stronger penalty.
        chances = model.set_params(C=c).fit(train, labels[fold.train]).predict_proba(held)
        losses[c] = log_loss(truth, chances, sample_weight=weights, labels=model.classes_)
    return min(losses, key=losses.__getitem__)
