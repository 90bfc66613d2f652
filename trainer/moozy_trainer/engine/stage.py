"""These are the classes that a stage fills in for the loop: its samples, and its networks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from torch import Tensor, nn

from moozy_trainer.engine.ranks import Ranks

Entry = TypeVar("Entry")


class TrainingData(ABC, Generic[Entry]):
    """These are a stage's samples. They are copied into loader processes, so they hold no network.

    Each side of the split lists light entries, such as files, from which samples are loaded.
    """

    training: list[Entry]
    validation: list[Entry]

    def __len__(self) -> int:
        """Count the training samples."""
        return len(self.training)

    def split(self) -> dict[str, list[str]]:
        """Give the names on each side of the split, which the run records."""
        sides = {"training": self.training, "validation": self.validation}
        return {side: list(map(self.name, entries)) for side, entries in sides.items()}

    def labelled_slides(self) -> Iterable[str]:
        """Give the checksums of the slides whose labels train the model or choose its weights."""
        return ()

    @abstractmethod
    def name(self, entry: Entry) -> str:
        """Name an entry, so that a person can find it."""

    @abstractmethod
    def description(self) -> object:
        """Give JSON values that change when the files or the labels do. Runs store their hash."""

    @abstractmethod
    def load(self, index: int, step: int, position: int) -> Any:
        """Load training sample ``index``, as it is seen at this position of this update."""

    @abstractmethod
    def load_validation(self, index: int) -> Any:
        """Load a held-out sample, the same every time."""


class OwnRates(NamedTuple):
    """This part follows its own ``ends`` in place of the recipe's ``base_lr`` and ``min_lr``."""

    part: nn.Module
    ends: tuple[float, float]


class Stage(nn.Module, ABC):
    """A stage holds the networks and their loss. A checkpoint is its state and the optimiser's."""

    leaves_parameters_unused = False
    loads_whole_update = False  # before it computes any of it
    selects_by_validation = False  # whether to keep the model of the lowest validation loss too

    def own_rates(self) -> list[OwnRates]:
        """List the parts that have learning rates of their own."""
        return []

    @abstractmethod
    def begin_update(
        self, step: int, indices: Sequence[int], samples: Iterable[Any], ranks: Ranks
    ) -> Iterable[Any]:
        """Work out what the whole update's loss is divided by, and hand this rank's samples on.

        ``indices`` are those of all ranks.
        """

    @abstractmethod
    def forward(self, samples: Sequence[Any]) -> Tensor:
        """Give these samples' part of the update's loss. The parts of all ranks add up to it."""

    def micro_batches(self, samples: Iterator[Any], size: int) -> Iterator[Sequence[Any]]:
        """Divide this rank's samples of an update into those that go through together."""
        while batch := tuple(islice(samples, size)):
            yield batch

    def before_step(self) -> None:
        """Adjust the gradients, before they are clipped and the optimiser steps."""

    @abstractmethod
    def end_update(self, ranks: Ranks) -> dict[str, float]:
        """Follow the optimiser's step, and return what to log."""

    @abstractmethod
    def validate(self, step: int, indices: Iterator[int], ranks: Ranks) -> dict[str, Any]:
        """Give the metrics after update ``step``. This rank scores the held-out ``indices``."""

    @abstractmethod
    def export(self) -> dict[str, Any]:
        """Give the contents of ``model.pt``."""
