"""Heads turn a case embedding into each task's prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from napari_moozy.models.layers.dropout import NO_DROPOUT, SeededDropout

HeadKind = Literal["mlp", "linear"]
TaskKind = Literal["classification", "survival", "regression"]


@dataclass(frozen=True)
class Task:
    """A classification task has classes; a survival task has the edges of its time bins."""

    name: str
    kind: TaskKind
    level: Literal["case", "slide"]
    classes: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()

    @property
    def outputs(self) -> int:
        """A head has one output for each class or time bin, or else one for the value."""
        return len(self.classes) if self.kind == "classification" else len(self.edges) + 1


def hidden_widths(width: int) -> tuple[int, int]:
    """Give the widths of an MLP head's two hidden layers."""
    first = max(4, round(0.66 * width))
    return first, max(2, round(first / 2))


class Head(nn.Module):
    """A head is linear or an MLP, as in equations 22 and 23 of the MOOZY paper."""

    def __init__(self, kind: HeadKind, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        widths = (width, *(hidden_widths(width) if kind == "mlp" else ()), outputs)
        self.dropout = dropout
        self.norm = nn.LayerNorm(width) if kind == "mlp" else None
        self.gelu: nn.Module = nn.GELU()
        self.layers = nn.ModuleList(map(nn.Linear, widths, widths[1:]))

    def forward(self, embedding: Tensor, dropout: SeededDropout = NO_DROPOUT) -> Tensor:
        """Turn embeddings [batch, width] into logits [batch, outputs]."""
        if self.norm is None:
            return self.layers[0](dropout.drop_units(embedding, self.dropout))
        hidden = self.norm(embedding)
        for index, layer in enumerate(self.layers[:-1]):
            hidden = dropout.at(index).drop_units(self.gelu(layer(hidden)), self.dropout)
        return self.layers[-1](hidden)


class SelfDroppingHead(Head):
    """This MLP head draws its own dropout while it trains, as torch's layers do."""

    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__("mlp", width, outputs, 0)
        self.gelu = nn.Sequential(nn.GELU(), nn.Dropout(dropout))


class TaskHeads(nn.Module):
    """This holds one head for each task, by position, so that a task can have any name."""

    def __init__(
        self, tasks: Sequence[Task], kind: HeadKind, width: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.tasks, self.kind = tuple(tasks), kind
        self.heads = nn.ModuleList(Head(kind, width, task.outputs, dropout) for task in tasks)
