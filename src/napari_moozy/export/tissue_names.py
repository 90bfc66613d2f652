"""Keep what a user typed as a class's name out of a neutral export."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_moozy.store.case import CaseResult
from napari_moozy.tables.columns import column_key
from napari_moozy.tissue_classes.names import USUAL_CLASSES

NUMBERED = "Unnamed class"


def with_plain_class_names(result: CaseResult, text: Callable[[str], str]) -> CaseResult:
    """Number the classes, but for the usual ones and those of which ``text`` changes nothing."""
    classifier, marks = result.classifier, result.review.examples
    typed = [*(classifier.classes if classifier else ()), *(mark.tissue_class for mark in marks)]
    usual, shown = set(map(column_key, (*USUAL_CLASSES, "Tumour"))), {}
    for number, (key, name) in enumerate({column_key(name): name for name in typed}.items(), 1):
        shown[key] = name if key in usual or text(name) == name else f"{NUMBERED} {number}"
    if classifier:
        renamed = np.array([shown[column_key(name)] for name in classifier.examples.tissue_class])
        examples = replace(classifier.examples, tissue_class=renamed)
        classifier = replace(classifier, examples=examples)
    plain = (replace(mark, tissue_class=shown[column_key(mark.tissue_class)]) for mark in marks)
    return replace(result, classifier=classifier, review=replace(result.review, examples=(*plain,)))
