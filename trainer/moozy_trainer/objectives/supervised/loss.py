"""Give each label's loss, and how much it counts in its update."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from moozy_trainer.objectives.supervised.data import Targets
from moozy_trainer.objectives.supervised.targets import FittedTask, Target
from napari_moozy.models.head_losses import classification_loss, hazard_loss
from napari_moozy.tables.survival import Outcome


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


def label_losses(
    outputs: Tensor, targets: Sequence[Target], fitted: FittedTask, smoothing: float
) -> Tensor:
    """Give each label's loss in one task, from outputs [cases, outputs], before ``Weighting``.

    For a class that is a term of Equation 7 of the MOOZY paper, and for survival, Equation 17. A
    value gets Huber's loss, so that one mistyped number cannot steer the encoder.
    """
    on_device = partial(torch.tensor, device=outputs.device)
    if fitted.task.kind == "regression":
        values = on_device([target.standardised for target in targets], dtype=torch.float32)
        return huber_loss(outputs[:, 0].float(), values, reduction="none")
    columns = on_device([target.column for target in targets])
    if outcomes := [target.label for target in targets if isinstance(target.label, Outcome)]:
        return hazard_loss(outputs, columns, on_device([int(it.event) for it in outcomes]))
    return classification_loss(outputs, columns, on_device(fitted.weights), smoothing)
