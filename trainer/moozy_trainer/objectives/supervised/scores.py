"""Score a task's held-out labels, and measure how many directions the embeddings use."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy.stats import entropy
from torch import Tensor

from moozy_trainer.data.tasks.folders import TaskLabel
from moozy_trainer.objectives.supervised.targets import FittedTask
from napari_moozy.cohort.evaluation.scoring.metrics import scores_of
from napari_moozy.cohort.evaluation.tasks.targets import Targets, positive_class
from napari_moozy.errors import MoozyError
from napari_moozy.models.head_losses import risk
from napari_moozy.tables.wording import listed

_METRICS = {
    "classification": (
        *("auc", "auprc", "accuracy", "balanced_accuracy", "weighted_f1", "macro_f1"),
        *("kappa", "brier"),
    ),
    "survival": ("c_index",),
    "regression": ("r2", "mae", "spearman"),
}


def targets_of(classes: tuple[str, ...], labels: Sequence[TaskLabel]) -> Targets:
    """Give labels as a cohort's evaluation holds them, with the classes of the task's head."""
    if not classes:
        return Targets.of(labels)
    numbers = np.array([classes.index(label) for label in labels])
    return Targets("classes", numbers, classes, positive=positive_class(classes))


def task_scores(
    fitted: FittedTask, labels: Sequence[TaskLabel], outputs: Tensor
) -> dict[str, float]:
    """Score a head's outputs [samples, outputs] as a cohort's evaluation would."""
    if not outputs.isfinite().all():
        return {}
    if fitted.task.kind == "regression":
        predicted = outputs[:, 0].double() * fitted.spread + fitted.mean
    else:
        predicted = outputs.double().softmax(1) if fitted.task.classes else risk(outputs).double()
    return scores_of(
        targets_of(fitted.task.classes, labels), np.arange(len(labels)), predicted.numpy()
    )


def spread_of(embeddings: Tensor) -> dict[str, float]:
    """Give the effective rank of embeddings [samples, width], and the first component's share.

    The effective rank is Roy and Vetterli's: the exponential of the singular values' entropy.
    """
    centred = embeddings.double() - embeddings.double().mean(0)
    if not (centred.isfinite().all() and centred.any()):
        return {}
    values = torch.linalg.svdvals(centred).numpy()
    share = values[0] ** 2 / (values**2).sum()
    return {"effective_rank": float(np.exp(entropy(values))), "first_component": float(share)}


def require_choosable(best_by: str, kinds: Mapping[str, str]) -> None:
    """Refuse to choose the best model by a score that no validated task, of these kinds, gives."""
    pairs = [(task, metric) for task in kinds for metric in (*_METRICS[kinds[task]], "loss")]
    known = [*(f"{task}:{metric}" for task, metric in pairs), *(metric for _, metric in pairs)]
    if best_by not in ("loss", *known):
        choices = f"loss, or one such as {listed(known)}" if known else "loss, or hold some out"
        raise MoozyError(
            f"No validation will give {best_by}, to choose by. Give {choices}.",
            settings=["best_by"],
        )
