"""Work out each task's classes, weights or time bins, from the training side alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from moozy_trainer.data.tasks.folders import TaskLabel, TaskTable
from napari_moozy.errors import MoozyError
from napari_moozy.models.head_losses import class_weights, hazard_bins, hazard_edges
from napari_moozy.models.heads import Task
from napari_moozy.tables.survival import Outcome


class Target(NamedTuple):
    """A target is a label in the form that the loss needs."""

    column: int  # the class, or the time bin
    weight: float
    label: TaskLabel
    standardised: float = 0  # a continuous value, in the training side's standard deviations


@dataclass(frozen=True)
class FittedTask:
    """This is a task with the weights of its classes, or the mean and spread of its values."""

    task: Task
    weights: tuple[float, ...] = ()
    mean: float = 0
    spread: float = 1

    def target(self, label: TaskLabel) -> Target:
        """Find a label's class or time bin, and its weight."""
        if isinstance(label, Outcome):
            return Target(int(hazard_bins(label.time, self.task.edges)), 1.0, label)
        if not isinstance(label, str):
            return Target(0, 1.0, label, (label - self.mean) / self.spread)
        column = self.task.classes.index(label)
        return Target(column, self.weights[column], label)


def fit_task(table: TaskTable, labels: Sequence[TaskLabel], weigh_classes: bool) -> FittedTask:
    """Fit a task to its training labels, and refuse one with too few to learn from.

    The class weights are those of Equation 7 of the MOOZY paper, and the bins follow Equation 15.
    """
    if table.kind == "survival":
        outcomes = [label for label in labels if isinstance(label, Outcome)]
        if len(outcomes) < 2:
            raise MoozyError(f"{table.path} has under two outcomes to train on. Remove the task.")
        edges = hazard_edges(*zip(*outcomes, strict=True))
        return FittedTask(Task(table.name, table.kind, table.level, edges=edges))
    if table.kind == "regression":
        values = np.array(labels, float)
        if len(set(labels)) < 2:
            raise MoozyError(f"{table.path} has under two values to train on. Remove the task.")
        return FittedTask(
            Task(table.name, table.kind, table.level), (), values.mean(), values.std()
        )
    counts = Counter(str(label) for label in labels)
    classes = tuple(sorted(counts))
    if len(classes) < 2:
        found = f"only the class {classes[0]}" if classes else "no label"
        raise MoozyError(f"{table.path} has {found} to train on. Add cases, or remove the task.")
    weights = class_weights([counts[name] if weigh_classes else 1 for name in classes])
    return FittedTask(Task(table.name, table.kind, table.level, classes), tuple(weights))
