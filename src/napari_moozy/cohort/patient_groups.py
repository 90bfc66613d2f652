"""Splits that keep a patient, and a slide, on one side."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from napari_moozy.records import Ints

_CANDIDATES = 64


def connected_groups(links: Sequence[Iterable[Hashable]]) -> list[list[int]]:
    """Samples that share a link, such as a patient or a slide, directly or through others."""
    groups = DisjointSet(range(len(links)))
    first_with: dict[Hashable, int] = {}
    for sample, keys in enumerate(links):
        for key in keys:
            groups.merge(first_with.setdefault(key, sample), sample)
    return sorted(sorted(group) for group in groups.subsets())


def group_numbers(groups: Sequence[Sequence[int]]) -> Ints:
    numbers = np.empty(sum(map(len, groups)), np.int64)
    for number, members in enumerate(groups):
        numbers[list(members)] = number
    return numbers


def hold_out(
    groups: Sequence[Sequence[int]], strata: Sequence[Collection[Hashable]], share: float, seed: int
) -> list[int]:
    """Whole groups, about ``share`` of the samples, leaving some of every stratum for training.

    It is the best stratified of many random draws. Filling quotas one by one would favour the
    samples that have most labels.
    """
    if not share:
        return []
    counts = [Counter(each for sample in group for each in strata[sample]) for group in groups]
    totals = Counter(each for group in groups for sample in group for each in strata[sample])
    size = max(1, int(share * sum(map(len, groups))))
    quotas = {each: min(k - 1, max(1, round(share * k))) for each, k in totals.items()}
    random = np.random.default_rng(seed)

    def draw() -> tuple[float, list[int]]:
        taken: list[int] = []
        held: Counter[Hashable] = Counter()
        for group in random.permutation(len(groups))[:-1]:
            fits = not taken or len(taken) + len(groups[group]) <= size
            if fits and all(held[each] + k < totals[each] for each, k in counts[group].items()):
                taken += groups[group]
                held.update(counts[group])
            if len(taken) >= size:
                break
        misfit = sum((held[each] - quota) ** 2 / (quota or 1) for each, quota in quotas.items())
        return misfit + (len(taken) - size) ** 2 / size if taken else np.inf, sorted(taken)

    return min((draw() for _ in range(_CANDIDATES)), key=lambda scored: scored[0])[1]
