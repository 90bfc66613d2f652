"""Folds for testing a predictor. A group, such as a patient, is never on two sides."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from napari_moozy.records import Ints, Mask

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
    drawn = (_random_fifth(strata, groups, [seed, repeat]) for repeat in range(repeats))
    return [Fold(np.flatnonzero(~it), np.empty(0, np.int64), np.flatnonzero(it)) for it in drawn]


def with_inner_split(fold: Fold, strata: Ints, groups: Ints, seed: int) -> Fold:
    """A fifth of the training side for validation, where both parts then have every stratum."""
    own = strata[fold.train]
    if len(fold.validation) or np.bincount(own).max() < _FIFTH:
        return fold
    held = _random_fifth(own, groups[fold.train], [seed, len(fold.train), int(fold.train.sum())])
    if set(own[held]) != set(own[~held]):
        return fold
    return Fold(fold.train[~held], fold.train[held], fold.test, refits=True)


def _random_fifth(strata: Ints, groups: Ints, seed: Sequence[int]) -> Mask:
    """Of the groups of each stratum. A group counts under its first member's."""
    random, (names, firsts) = np.random.default_rng(seed), np.unique(groups, return_index=True)
    of_strata = (names[strata[firsts] == stratum] for stratum in np.unique(strata[firsts]))
    chosen = [random.choice(it, max(1, round(len(it) / _FIFTH)), replace=False) for it in of_strata]
    return np.isin(groups, np.concatenate(chosen))


def tuned_on_test(fold: Fold) -> Fold:
    """As the MOOZY paper describes it. This flatters the score."""
    return replace(fold, validation=fold.test)
