"""Values in force during the 0-based update ``step``."""

import math
from dataclasses import dataclass

from moozy_trainer.config import Train


@dataclass(frozen=True)
class Timeline:
    total_steps: int
    steps_per_epoch: float

    @classmethod
    def of(cls, train: Train, samples: int) -> "Timeline":
        if train.steps:
            return cls(train.steps, train.steps / train.epochs)
        steps_per_epoch = math.ceil(samples / train.batch)
        return cls(math.ceil(train.epochs * steps_per_epoch), steps_per_epoch)

    def steps_in(self, epochs: float) -> int:
        return min(self.total_steps, round(epochs * self.steps_per_epoch))


def peak_learning_rate(train: Train, base: float | None = None) -> float:
    return (train.base_lr if base is None else base) * train.batch / train.reference_batch


def learning_rate(step: int, total: int, warmup: int, peak: float, floor: float) -> float:
    if step < warmup:
        return peak * (step + 1) / warmup
    return cosine(step - warmup, total - warmup, (peak, floor))


def cosine(step: int, total: int, ends: tuple[float, float]) -> float:
    first, last = ends
    return last + (first - last) * (1 + math.cos(math.pi * step / total)) / 2


def linear_warmup(step: int, warmup: int, ends: tuple[float, float]) -> float:
    first, last = ends
    return first + (last - first) * step / warmup if step < warmup else last
