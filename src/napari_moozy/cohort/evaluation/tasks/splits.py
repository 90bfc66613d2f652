"""Make folds for testing a predictor. A group, such as a patient, is never on two sides."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from napari_moozy.records import Ints, Mask

_FIFTH = 5


@dataclass(frozen=True, eq=False)
class Fold:
    """A fold holds the rows of each side.

    Settings are chosen on ``validation``, which may be empty.
    """

    train: Ints
    validation: Ints
    test: Ints
    refits: bool = False  # whether the chosen setting is then fitted to both train and validation
    number: int = 0

    @property
    def fitted(self) -> Ints:
        """These are the rows that the final fit uses."""
        return np.union1d(self.train, self.validation) if self.refits else self.train


def stratified_folds(strata: Ints, groups: Ints, count: int, seed: int) -> list[Fold]:
    """Make ``count`` folds that keep each stratum's share, and test every row once."""
    if np.bincount(strata).max() < count:  # No stratum could reach every fold.
        strata = np.zeros_like(strata)
    # Renumbered at random, since scikit-learn's own shuffling can spoil the stratification.
    shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    with warnings.catch_warnings(action="ignore"):  # of strata under the count; callers check
        splits = list(StratifiedGroupKFold(count).split(strata, strata, shuffled))
    sides = enumerate((train, test) for train, test in splits if len(test))
    return [Fold(train, test[:0], test, number=number) for number, (train, test) in sides]


def monte_carlo_folds(strata: Ints, groups: Ints, repeats: int, seed: int) -> list[Fold]:
    """Make ``repeats`` random splits, each of which tests a fifth of the groups."""
    drawn = (_random_fifth(strata, groups, [seed, repeat]) for repeat in range(repeats))
    return [
        Fold(np.flatnonzero(~test), groups[:0], np.flatnonzero(test), number=number)
        for number, test in enumerate(drawn)
    ]


def with_inner_split(fold: Fold, strata: Ints, groups: Ints, seed: int) -> Fold:
    """Hold a fifth of the training side for validation, if both parts then have every stratum."""
    labels = strata[fold.train]
    if len(fold.validation) or np.bincount(labels).max() < _FIFTH:
        return fold
    held = _random_fifth(labels, groups[fold.train], [seed, len(fold.train), int(fold.train.sum())])
    if set(labels[held]) != set(labels[~held]):
        return fold
    return replace(fold, train=fold.train[~held], validation=fold.train[held], refits=True)


def _random_fifth(strata: Ints, groups: Ints, seed: Sequence[int]) -> Mask:
    """Draw a fifth of the groups of each stratum. A group counts under its first member's."""
    random = np.random.default_rng(seed)
    names, firsts = np.unique(groups, return_index=True)
    chosen: list[int] = []
    for stratum in np.unique(strata[firsts]):
        members = names[strata[firsts] == stratum]
        chosen.extend(random.choice(members, max(1, round(len(members) / _FIFTH)), replace=False))
    if len(chosen) > len(names) / 3:  # Among a few sites, one for each stratum is far too many.
        chosen = [*random.choice(names, max(1, round(len(names) / _FIFTH)), replace=False)]
    return np.isin(groups, chosen)
