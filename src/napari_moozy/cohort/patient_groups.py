"""Split samples so that a patient, and a slide, stay on one side."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from napari_moozy.records import Ints

_CANDIDATES = 64


def connected_groups(links: Sequence[Iterable[Hashable]]) -> list[list[int]]:
    """Group the samples that share a link, such as a patient, directly or through others."""
    groups = DisjointSet(range(len(links)))
    first_with: dict[Hashable, int] = {}
    for sample, keys in enumerate(links):
        for key in keys:
            groups.merge(first_with.setdefault(key, sample), sample)
    return sorted(sorted(group) for group in groups.subsets())


def group_numbers(links: Sequence[Iterable[Hashable]]) -> Ints:
    """Give each sample the number of its connected group."""
    numbers = np.empty(len(links), np.int64)
    for number, samples in enumerate(connected_groups(links)):
        numbers[samples] = number
    return numbers


def hold_out(
    groups: Sequence[Sequence[int]], strata: Sequence[Collection[Hashable]], share: float, seed: int
) -> list[int]:
    """Choose whole groups, about ``share`` of the samples, leaving some of every stratum.

    It is the best stratified of many random draws. Filling quotas one by one would favour the
    samples that have most labels.
    """
    if not share:
        return []
    counts = [Counter(kind for sample in group for kind in strata[sample]) for group in groups]
    totals = Counter(kind for group in groups for sample in group for kind in strata[sample])
    size = max(1, int(share * sum(map(len, groups))))
    quotas = {kind: min(n - 1, max(1, round(share * n))) for kind, n in totals.items()}
    random = np.random.default_rng(seed)

    def draw() -> tuple[float, list[int]]:
        taken: list[int] = []
        held: Counter[Hashable] = Counter()
        for group in random.permutation(len(groups))[:-1]:
            fits = not taken or len(taken) + len(groups[group]) <= size
            if fits and all(held[kind] + n < totals[kind] for kind, n in counts[group].items()):
                taken += groups[group]
                held.update(counts[group])
            if len(taken) >= size:
                break
        misfit = sum((held[kind] - quota) ** 2 / (quota or 1) for kind, quota in quotas.items())
        misfit += (len(taken) - size) ** 2 / size
        return (misfit if taken else np.inf), sorted(taken)

    return min((draw() for _ in range(_CANDIDATES)), key=lambda scored: scored[0])[1]
