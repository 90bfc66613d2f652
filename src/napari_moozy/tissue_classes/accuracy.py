"""Test a classifier on whole marks that it was not fitted to.

Neighbouring patches look alike, so a test on the other patches of a mark would flatter it. Marks of
one class that touch count as one for the same reason.
"""

from dataclasses import dataclass

import numpy as np

from napari_moozy.records import Progress, no_progress
from napari_moozy.store.classifier import Examples
from napari_moozy.tables.wording import listed
from napari_moozy.tissue_classes.fitting import classified, fitted
from napari_moozy.tissue_classes.neighbours import separate_marks

_MOST_FOLDS = 10
_FEWEST_TO_TRUST = 5  # marks of a class


@dataclass(frozen=True)
class Accuracy:
    """This holds, for each class, the share of each left-out mark that got that class."""

    by_class: dict[str, list[float]]  # empty for a class with only one separate mark

    @property
    def balanced(self) -> float | None:
        """This is the mean over the classes that could be tested, if there are any."""
        means = [np.mean(shares) for shares in self.by_class.values() if shares]
        return float(np.mean(means)) if means else None

    @property
    def in_words(self) -> str:
        """This gives the accuracy, and what it rests on."""
        untested = [name for name, shares in self.by_class.items() if not shares]
        of_tested = (
            f"{name} {np.mean(shares):.0%} ({len(shares)} separate marks)"
            for name, shares in self.by_class.items()
            if shares
        )
        tested = f"Right on whole marks that were left out: {', '.join(of_tested)}."
        if untested:  # A mean would hide that nothing is known of the others.
            lack = f"There is no accuracy without two separate marks of {listed(untested)}."
            return lack if self.balanced is None else f"{tested} {lack}"
        is_rough = min(map(len, self.by_class.values())) < _FEWEST_TO_TRUST
        rough = " That is very rough with so few marks." if is_rough else ""
        return f"{tested} Mean accuracy {self.balanced:.0%}.{rough}"


def accuracy_of(examples: Examples, progress: Progress = no_progress) -> Accuracy:
    """Leave out some marks at a time. A patch that is then left unclassified counts as wrong."""
    groups = separate_marks(examples)
    of_class = {name: np.unique(groups[examples.tissue_class == name]) for name in examples.classes}
    # Dealt out class by class, so that no fold takes every mark of one.
    tested = [(name, group) for name, own in of_class.items() if len(own) > 1 for group in own]
    by_class: dict[str, list[float]] = {name: [] for name in of_class}
    for fold in range(min(_MOST_FOLDS, len(tested))):
        progress("Testing on marks that are left out", fold, _MOST_FOLDS)
        left_out = tested[fold::_MOST_FOLDS]
        others = examples.only(~np.isin(groups, [group for _, group in left_out]))
        fit = fitted(others)
        for name, group in left_out:
            labels, _ = classified(fit, examples.features[groups == group])
            by_class[name].append(float(np.mean(labels == others.classes.index(name))))
    return Accuracy(by_class)
