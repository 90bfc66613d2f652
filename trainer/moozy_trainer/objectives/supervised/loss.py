"""Give each label's loss, and how much it counts in its update."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from moozy_trainer.objectives.supervised.data import Targets
from moozy_trainer.objectives.supervised.targets import Target
from napari_moozy.models.head_losses import classification_loss, hazard_loss


class Weighting:
    """This weighs the labels of one update, whose cases' targets it is given.

    ``per_update`` gives Equations 7 and 9 of the MOOZY paper: a weighted mean within each task, and
    then the mean over the tasks that have a label. ``per_case`` weighs cases equally, so class
    weights cancel.
    """

    def __init__(self, kind: Literal["per_update", "per_case"], cases: Sequence[Targets]) -> None:
        self._kind, self._cases = kind, len(cases)
        self.task_weights: dict[int, float] = defaultdict(float)
        for targets in cases:
            for task, target in targets.items():
                self.task_weights[task] += target.weight

    def factor(self, targets: Targets, task: int) -> float:
        """Give what to multiply the loss of a case's label in one task by."""
        if self._kind == "per_case":
            return 1 / (self._cases * len(targets) * targets[task].weight)
        return 1 / (len(self.task_weights) * self.task_weights[task])


def label_loss(
    logits: Tensor, target: Target, weights: Sequence[float], smoothing: float
) -> Tensor:
    """Give one label's loss, from its case's logits [1, outputs], before ``Weighting``.

    For a class that is a term of Equation 7 of the MOOZY paper, and for survival, Equation 17.
    """
    column = torch.tensor([target.column], device=logits.device)
    if target.outcome is not None:
        return hazard_loss(logits, column, torch.full_like(column, target.outcome.event))[0]
    by_class = torch.tensor(weights, device=logits.device)
    return classification_loss(logits, column, by_class, smoothing)[0]
