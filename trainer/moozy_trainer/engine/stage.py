"""What the loop asks of a stage."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor, nn

from moozy_trainer.engine.ranks import Ranks


class TrainingData(Protocol):
    """A stage's samples. It is copied into loader processes, so it holds no network."""

    def __len__(self) -> int: ...

    def load(self, index: int, step: int, position: int) -> Any:
        """Sample ``index``, as it is seen at this position of this update."""

    def split(self) -> Mapping[str, Sequence[str]]:
        """The names on each side of the split, to be recorded."""

    def description(self) -> object:
        """Plain JSON values that change when the files or the labels do. Runs store its hash."""


class OwnRates(NamedTuple):
    """A part that does not follow the recipe's ``base_lr`` and ``min_lr``, but these."""

    part: nn.Module
    ends: tuple[float, float]


class Stage(nn.Module, ABC):
    """Its state dict and the optimiser's are all that a checkpoint holds."""

    leaves_parameters_unused = False
    loads_whole_update = False  # before it computes any of it
    selects_by_validation = False  # whether to keep the model of the lowest validation loss too

    def own_rates(self) -> list[OwnRates]:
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
        """These samples' part of the update's loss. The parts of all ranks add up to it."""

    def before_step(self) -> None:
        """Adjust the gradients."""

    @abstractmethod
    def end_update(self, ranks: Ranks) -> dict[str, float]:
        """Follow the optimiser's step, and return what to log."""

    @abstractmethod
    def validate(self, step: int, own: Iterator[int], ranks: Ranks) -> dict[str, Any]:
        """Metrics after update ``step``. Of the held-out samples, this rank scores ``own``."""

    @abstractmethod
    def export(self) -> dict[str, Any]:
        """The contents of ``model.pt``."""
