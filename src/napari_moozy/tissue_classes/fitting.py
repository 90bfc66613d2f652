"""Fit a logistic regression to marked patches, and apply it.

Its inputs are a patch's likenesses to some of the examples, which makes it a kernel regression. On
the features themselves, it would give a compact class such as tumour much of a varied one's tissue.
"""

from collections import Counter
from functools import cache
from threading import Lock

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from threadpoolctl import ThreadpoolController

from napari_moozy.records import Floats, Ints
from napari_moozy.store.classifier import Examples, Fit
from napari_moozy.tissue_classes.neighbours import TOUCHING, separate_marks

NO_CLASS = -1  # A patch is unlike every example.
_INVERSE_PENALTY = 30.0
_MOST_REFERENCES = 192  # Every patch of a case is compared with each, after every mark.
# These are multiples of how far marked patches lie from any other mark: half of them, and 90%.
_KERNEL_WIDTH, _REACH = 2**0.5, 1.15
_ONE_FIT = Lock()  # Two at once would put back each other's count of threads.


def fitted(examples: Examples) -> Fit:
    """Fit to two or more classes. Every class weighs the same, and so does each of its marks."""
    # The matrices are small, and the idle threads of NumPy and of SciPy would slow each other.
    with _ONE_FIT, _thread_pools().limit(limits=1, user_api="blas"):
        return _fitted(examples)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _fitted(examples: Examples) -> Fit:
    from sklearn.kernel_approximation import Nystroem  # scikit-learn is slow to import.
    from sklearn.linear_model import LogisticRegression

    rows = _reference_rows(examples)
    references = examples.features[rows]
    usual, far = np.quantile(_gaps(examples, rows), [0.5, 0.9]).tolist()
    width = _KERNEL_WIDTH * usual
    kernel = Nystroem(gamma=width**-2, n_components=len(rows), random_state=0)
    inputs = kernel.fit(references.astype(float)).transform(examples.features)
    labels = [*map(examples.classes.index, examples.tissue_class)]
    regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000)
    regression.fit(inputs, labels, _weights(examples))
    slopes, bias = regression.coef_ @ kernel.normalization_, regression.intercept_
    if len(slopes) == 1:  # Of two classes, scikit-learn gives only the second one's lead.
        slopes, bias = np.vstack([-slopes, slopes]) / 2, np.hstack([-bias, bias]) / 2
    chosen, slopes, bias = (part.astype(np.float32) for part in (kernel.components_, slopes, bias))
    return Fit(chosen, width, slopes, bias, _REACH * far)


def classified(fit: Fit, features: Floats) -> tuple[Ints, Floats]:
    """Give each patch's class or ``NO_CLASS``, and scores [patches, classes] that sum to 1."""
    squares = _squared_distances(features, fit.references)
    is_known = squares.min(axis=1) <= fit.reach**2
    squares *= -(fit.kernel_width**-2)
    likenesses = np.exp(squares.clip(min=-50, out=squares), out=squares)  # Denormals are slow.
    scores = softmax(likenesses @ fit.weights.T + fit.bias, axis=1)
    return np.where(is_known, scores.argmax(axis=1), NO_CLASS), scores


def _gaps(examples: Examples, references: Ints) -> Floats:
    """Give how far examples lie from the nearest reference of a separate mark.

    A class with only one mark goes by that mark's patches which do not touch.
    """
    squares = _squared_distances(examples.features, examples.features[references])
    groups = separate_marks(examples)
    is_too_near = groups[:, None] == groups[references]
    for name in examples.classes:
        if not np.ptp(groups[own := examples.tissue_class == name]):
            apart = cdist(examples.position[own], examples.position[references])
            is_too_near[own] &= apart <= TOUCHING
    # Rounding alone sets equal patches so far apart, as on two copies of a slide.
    least = 0.002 * np.linalg.norm(examples.features[references], axis=1).max()
    gaps = np.sqrt(np.where(is_too_near | (squares <= least**2), np.inf, squares).min(axis=1))
    return gaps[np.isfinite(gaps)] if np.isfinite(gaps).any() else np.array([least])


def _weights(examples: Examples) -> list[float]:
    """Weigh the examples so that they add up to the number of marks."""
    patches = Counter(examples.mark)
    marks = {name: examples.marks_of(name) for name in examples.classes}
    each_class = len(patches) / len(marks)
    pairs = zip(examples.tissue_class, examples.mark, strict=True)
    return [each_class / marks[name] / patches[mark] for name, mark in pairs]


def _reference_rows(examples: Examples) -> Ints:
    """Choose examples from all classes in turn, and within each class from all marks in turn."""
    rows = np.random.default_rng(0).permutation(len(examples.mark))
    for groups in (examples.mark, examples.tissue_class):
        taken: Counter[str] = Counter()
        turns = []
        for group in groups[rows]:
            turns.append(taken[group])
            taken[group] += 1
        rows = rows[np.argsort(turns, kind="stable")]
    return rows[:_MOST_REFERENCES]


def _squared_distances(features: Floats, references: Floats) -> Floats:
    squares = features @ (-2 * references.T)
    squares += np.einsum("ij,ij->i", references, references)
    squares += np.einsum("ij,ij->i", features, features)[:, None]
    return squares.clip(min=0, out=squares)
