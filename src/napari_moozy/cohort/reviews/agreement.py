"""Measure how far readers agree, for any number of them and with ratings missing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import TypeVar

Rating = TypeVar("Rating", int, str)


@dataclass(frozen=True)
class Agreement:
    """This is the agreement on the ``n`` cases or places that two or more readers rated."""

    n: int
    same: float | None  # the share of pairs of readers who gave the very same rating
    alpha: float | None  # Krippendorff's: 1 is perfect, and 0 is what chance gives

    def worded(self, unit: str) -> str:
        """Say the agreement on units such as "case", or why it cannot be measured."""
        if self.same is None:
            return f"cannot be measured, since no {unit} has two readers' answers"
        same = f"{self.same:.0%} the same on {counted(self.n, unit)}"
        if self.alpha is not None:
            return f"{same}, alpha {self.alpha:.2f}"
        why = f"one {unit} is too few" if self.n == 1 else "every answer is the same"
        return f"{same}; no alpha, since {why}"


def agreement_of(units: Iterable[Sequence[Rating]], is_ordinal: bool) -> Agreement:
    """Compare the ratings that each unit was given, by Krippendorff's alpha."""
    shared = [ratings for ratings in units if len(ratings) > 1]
    if not shared:
        return Agreement(0, None, None)
    pairs = [
        (first, second, len(ratings))
        for ratings in shared
        for first, second in permutations(ratings, 2)
    ]
    same = sum(first == second for first, second, _ in pairs) / len(pairs)
    totals = Counter(rating for ratings in shared for rating in ratings)
    if len(shared) == 1 or len(totals) == 1:
        return Agreement(len(shared), same, None)
    midranks = {
        rating: count / 2 + sum(number for other, number in totals.items() if other < rating)
        for rating, count in totals.items()
    }

    def distance(first: Rating, second: Rating) -> float:
        return (midranks[first] - midranks[second]) ** 2 if is_ordinal else float(first != second)

    observed = sum(distance(first, second) / (readers - 1) for first, second, readers in pairs)
    by_chance = sum(
        totals[first] * totals[second] * distance(first, second)
        for first, second in permutations(totals, 2)
    )
    return Agreement(len(shared), same, 1 - (totals.total() - 1) * observed / by_chance)


def counted(number: int, noun: str) -> str:
    """Give a number with its noun, as "1 case" or "2 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
