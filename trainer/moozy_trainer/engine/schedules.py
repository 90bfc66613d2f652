"""A schedule gives the value that is in force during the 0-based update ``step``.

Tables 14, 15 and 17 of the MOOZY paper list their ends and lengths.
"""

import math
from dataclasses import dataclass

from moozy_trainer.config import Train


@dataclass(frozen=True)
class Timeline:
    """A timeline turns a recipe's epochs into updates."""

    total_steps: int
    steps_per_epoch: float

    @classmethod
    def of(cls, train: Train, samples: int) -> "Timeline":
        """Give the timeline of a run on this many training samples."""
        if train.steps:
            return cls(train.steps, train.steps / train.epochs)
        steps_per_epoch = math.ceil(samples / train.batch)
        return cls(math.ceil(train.epochs * steps_per_epoch), steps_per_epoch)

    def steps_in(self, epochs: float) -> int:
        """Count the updates in some epochs, up to the run's end."""
        return min(self.total_steps, round(epochs * self.steps_per_epoch))


def peak_learning_rate(train: Train, base: float | None = None) -> float:
    """Scale a base rate, by default the recipe's, in proportion to the batch."""
    return (train.base_lr if base is None else base) * train.batch / train.reference_batch


def learning_rate(step: int, total: int, warmup: int, peak: float, floor: float) -> float:
    """Rise linearly to ``peak`` over ``warmup`` updates, and then fall to ``floor`` on a cosine."""
    if step < warmup:
        return peak * (step + 1) / warmup
    return cosine(step - warmup, total - warmup, (peak, floor))


def cosine(step: int, total: int, ends: tuple[float, float]) -> float:
    """Go from the first end to the last along half a cosine, in ``total`` updates."""
    first, last = ends
    return last + (first - last) * (1 + math.cos(math.pi * step / total)) / 2


def linear_warmup(step: int, warmup: int, ends: tuple[float, float]) -> float:
    """Go from the first end to the last in ``warmup`` equal steps, and stay there."""
    first, last = ends
    return first + (last - first) * step / warmup if step < warmup else last
