"""Folds for testing a predictor. A group, such as a patient, is never on two sides."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from napari_moozy.records import Ints

_FIFTH = 5


@dataclass(frozen=True, eq=False)
class Fold:
    """Settings are chosen on ``validation``, which may be empty."""

    train: Ints
    validation: Ints
    test: Ints
    refits: bool = False  # whether the chosen setting is then fitted to both train and validation

    @property
    def fitted(self) -> Ints:
        return np.union1d(self.train, self.validation) if self.refits else self.train


def stratified_folds(strata: Ints, groups: Ints, count: int, seed: int) -> list[Fold]:
    # Renumbered at random, since scikit-learn's own shuffling can spoil the stratification.
    shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    with warnings.catch_warnings(action="ignore"):  # of strata under the count; callers check
        splits = list(StratifiedGroupKFold(count).split(strata, strata, shuffled))
    return [Fold(train, test[:0], test) for train, test in splits if len(test)]


def monte_carlo_folds(strata: Ints, groups: Ints, repeats: int, seed: int) -> list[Fold]:
    """Each holds out a fifth."""
    return [stratified_folds(strata, groups, _FIFTH, seed + it)[0] for it in range(repeats)]


def with_inner_split(fold: Fold, strata: Ints, groups: Ints, seed: int) -> Fold:
    """A fifth of the training side for validation, where both parts then have every stratum."""
    own = strata[fold.train]
    if len(fold.validation) or np.bincount(own).max() < _FIFTH:
        return fold
    for inner in stratified_folds(own, groups[fold.train], _FIFTH, seed):
        if set(own[inner.train]) == set(own[inner.test]):
            return Fold(fold.train[inner.train], fold.train[inner.test], fold.test, refits=True)
    return fold


def tuned_on_test(fold: Fold) -> Fold:
    """As the MOOZY paper describes it. This flatters the score."""
    return replace(fold, validation=fold.test)
