"""Fit linear and nearest-neighbour probes, scaled and tuned on the training side alone.

Each has one setting, which a ``best_`` function chooses and a ``fit_`` function takes.
"""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from napari_moozy.cohort.evaluation.tasks.splits import Fold
from napari_moozy.cohort.evaluation.tasks.targets import Doubles, Targets
from napari_moozy.records import Floats, Ints

Arrays = dict[str, NDArray[Any]]
_STRENGTHS = np.logspace(-6, 5, 45)
_RIDGE_STRENGTHS = np.logspace(-2, 6, 17)
_DEFAULT_C = 0.5
_NEIGHBOURS = (3, 5, 7, 9, 11, 13, 15, 17, 19, 23)


def best_c(x: Floats, targets: Targets, fold: Fold) -> float:
    """Choose the inverse strength of a logistic regression's penalty, by validation loss."""
    if not len(fold.validation):
        return _DEFAULT_C
    scaler = StandardScaler()
    train = scaler.fit_transform(x[fold.train].astype(float))
    held = scaler.transform(x[fold.validation].astype(float))
    truth = targets.strata[fold.validation]
    weights = compute_sample_weight("balanced", truth)
    model = LogisticRegression(max_iter=500, class_weight="balanced", warm_start=True)
    losses = {}
    for c in 1 / _STRENGTHS[::-1]:  # Each fit starts from that of the next stronger penalty.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=c).fit(train, targets.strata[fold.train])
        chances = model.predict_proba(held)
        losses[c] = log_loss(truth, chances, sample_weight=weights, labels=model.classes_)
    return min(losses, key=losses.__getitem__)


def fit_logistic(x: Floats, targets: Targets, rows: Ints, c: float) -> Arrays:
    """Fit the logistic regression of the MOOZY paper's Appendix H to embeddings [cases, width].

    Give the weights of a linear head on unscaled embeddings.
    """
    model, scaler = LogisticRegression(C=c, max_iter=500, class_weight="balanced"), StandardScaler()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(scaler.fit_transform(x[rows].astype(float)), targets.strata[rows])
    weight, bias = model.coef_, model.intercept_
    if len(weight) == 1:  # Two classes come as one log-odds.
        weight, bias = np.vstack([-weight, weight]) / 2, np.r_[-bias, bias] / 2
    return unscaled(weight, bias, scaler)


def best_alpha(x: Floats, targets: Targets, fold: Fold) -> float:
    """Choose a ridge penalty's strength by validation error, or else by leaving one out."""
    if not len(fold.validation):
        scaled = StandardScaler().fit_transform(x[fold.train].astype(float))
        return float(RidgeCV(_RIDGE_STRENGTHS).fit(scaled, targets.numbers[fold.train]).alpha_)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Ridge()),
        {"ridge__alpha": _RIDGE_STRENGTHS},
        scoring="neg_mean_squared_error",
        cv=[(fold.train, fold.validation)],
        refit=False,
    )
    return float(search.fit(x.astype(float), targets.numbers).best_params_["ridge__alpha"])


def fit_ridge(x: Floats, targets: Targets, rows: Ints, alpha: float) -> Arrays:
    """Fit a ridge regression, and give a linear head whose one output is in the values' units."""
    scaler = StandardScaler()
    model = Ridge(alpha).fit(scaler.fit_transform(x[rows].astype(float)), targets.numbers[rows])
    return unscaled(model.coef_[None], np.array([model.intercept_]), scaler)


def unscaled(weight: NDArray[Any], bias: NDArray[Any], scaler: StandardScaler) -> Arrays:
    """Fold a standard scaling into the linear layer that follows it."""
    folded = weight.astype(float) / scaler.scale_
    return {"layers.0.weight": folded, "layers.0.bias": bias - folded @ scaler.mean_}


def linear_outputs(arrays: Arrays, x: Floats) -> Doubles:
    """Give a linear head's outputs [cases, outputs]."""
    return x.astype(float) @ arrays["layers.0.weight"].T + arrays["layers.0.bias"]


def best_k(x: Floats, targets: Targets, fold: Fold) -> float:
    """Choose the number of neighbours by validation F1, or else take the root of the count."""
    counts = [k for k in _NEIGHBOURS if k <= len(fold.train)]
    if not (len(fold.validation) and counts):
        return round(math.sqrt(len(fold.fitted)))
    votes = _votes(fit_knn(x, targets, fold.train, counts[-1]), x[fold.validation])
    truth = targets.strata[fold.validation]
    f1 = [f1_score(truth, votes[:, :k].mean(1).argmax(1), average="weighted") for k in counts]
    return counts[np.argmax(f1)]


def fit_knn(x: Floats, targets: Targets, rows: Ints, k: float) -> Arrays:
    """Keep the scaled training embeddings, with their classes."""
    scaler = StandardScaler().fit(x[rows])
    arrays = {"mean": scaler.mean_, "scale": scaler.scale_, "points": scaler.transform(x[rows])}
    return arrays | {"labels": targets.strata[rows], "k": np.array(min(int(k), len(rows)))}


def knn_chances(arrays: Arrays, x: Floats) -> Doubles:
    """Give each class's share [cases, classes] of the nearest neighbours."""
    return _votes(arrays, x).mean(axis=1)


def _votes(arrays: Arrays, x: Floats) -> Doubles:
    """Give the one-hot classes [cases, neighbours from the nearest, classes]."""
    search = NearestNeighbors(n_neighbors=int(arrays["k"])).fit(arrays["points"])
    nearest = search.kneighbors((x - arrays["mean"]) / arrays["scale"], return_distance=False)
    return np.eye(arrays["labels"].max() + 1)[arrays["labels"][nearest]]
