"""Fit a logistic regression to marked patches, and apply it."""

from collections import Counter

import numpy as np
from scipy.special import softmax

from napari_moozy.records import Floats, Ints
from napari_moozy.store.classifier import Examples, Fit

NO_CLASS = -1  # A patch is unlike every example.
_INVERSE_PENALTY = 30.0
_MOST_REFERENCES = 192  # Every patch of a case is compared with each, after every mark.
_REACH = 1.15
"""This is a multiple of how far nine tenths of the marked patches lie from any other mark."""


def fitted(examples: Examples) -> Fit:
    """Fit to two or more classes. Every class weighs the same, and so does each of its marks."""
    from sklearn.linear_model import LogisticRegression  # It is slow to import.

    classes = examples.classes
    labels = np.array([classes.index(name) for name in examples.tissue_class])
    sizes, marks = Counter(examples.mark), [examples.marks_of(name) for name in classes]
    weights = 1 / (np.array([sizes[mark] for mark in examples.mark]) * np.take(marks, labels))
    weights *= sum(marks) / len(classes)
    # One scale for all features: a few examples are too few to give each its own.
    centre = np.average(examples.features, axis=0, weights=weights)
    centred = examples.features - centre
    spread = np.sqrt(np.average(np.square(centred).sum(axis=1), weights=weights)) or 1.0
    regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000)
    regression.fit(centred / spread, labels, weights)
    slopes = regression.coef_ / spread
    bias = regression.intercept_ - slopes @ centre
    if len(classes) == 2:  # scikit-learn then gives only the second class's lead.
        slopes, bias = np.vstack([-slopes, slopes]) / 2, np.hstack([-bias, bias]) / 2
    return Fit(slopes.astype(np.float32), bias.astype(np.float32), *_trusted_tissue(examples))


def classified(fit: Fit, features: Floats) -> tuple[Ints, Floats]:
    """Give each patch's class or ``NO_CLASS``, and scores [patches, classes] that sum to 1."""
    scores = softmax(features @ fit.weights.T + fit.bias, axis=1)
    is_known = _squared_distances(features, fit.references).min(axis=1) <= fit.reach**2
    return np.where(is_known, scores.argmax(axis=1), NO_CLASS), scores


def _trusted_tissue(examples: Examples) -> tuple[Floats, float]:
    """Choose references from all marks alike, and say how far from them tissue is still known."""
    order = np.random.default_rng(0).permutation(len(examples.mark))
    seen: Counter[str] = Counter()
    turns = []
    for mark in examples.mark[order]:
        turns.append(seen[mark])
        seen[mark] += 1
    references = examples.only(order[np.argsort(turns, kind="stable")[:_MOST_REFERENCES]])
    squares = _squared_distances(examples.features, references.features)
    squares[examples.mark[:, None] == references.mark] = np.inf
    return references.features, _REACH * float(np.quantile(np.sqrt(squares.min(axis=1)), 0.9))


def _squared_distances(features: Floats, references: Floats) -> Floats:
    squares = features @ (-2 * references.T)
    squares += np.einsum("ij,ij->i", references, references)
    squares += np.einsum("ij,ij->i", features, features)[:, None]
    return squares.clip(min=0, out=squares)
