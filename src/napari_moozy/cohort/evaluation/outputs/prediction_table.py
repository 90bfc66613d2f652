"""Lay predictions out as a table, from which every score can be computed again."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_moozy.cohort.evaluation.result import Evaluation
from napari_moozy.cohort.evaluation.scoring.scores import HeldOut
from napari_moozy.cohort.evaluation.tasks.targets import Doubles, Targets
from napari_moozy.records import Ints


def predicted_columns(kind: str, classes: Sequence[str], values: Doubles) -> dict[str, ArrayLike]:
    """Name the columns of chances with their likeliest class, or that of the risks or values."""
    if not classes:
        return {"risk" if kind == "survival" else "value": values}
    chances = {f"p:{name}": column for name, column in zip(classes, values.T, strict=True)}
    return {**chances, "predicted": np.array(classes)[values.argmax(axis=1)]}


def threshold_columns(
    classes: Sequence[str], positive: int, values: Doubles, threshold: float | None
) -> dict[str, ArrayLike]:
    """Give any threshold, and of two classes the one that it calls, as sensitivity counts them."""
    if threshold is None:
        return {}
    if not classes:
        return {"threshold": threshold}
    called = np.where(values[:, positive] >= threshold, classes[positive], classes[1 - positive])
    return {"threshold": threshold, "at_threshold": called}


def held_out_columns(targets: Targets, folds: Sequence[HeldOut]) -> pd.DataFrame:
    """Give the folds' predictions and thresholds, indexed by their samples' rows."""
    tables = []
    for fold in folds:
        columns = predicted_columns(targets.kind, targets.classes, fold.predicted)
        threshold = threshold_columns(
            targets.classes, targets.positive, fold.predicted, fold.threshold
        )
        tables.append(pd.DataFrame(columns | threshold, fold.rows))
    return pd.concat(tables)


def label_columns(targets: Targets, rows: Ints) -> dict[str, ArrayLike]:
    """Give some samples' labels. That of survival is its time."""
    if targets.classes:
        return {"label": np.array(targets.classes)[targets.strata[rows]]}
    numbers = targets.numbers[rows]
    outcome = {"time": numbers, "event": targets.strata[rows]}
    return {"label": numbers, **(outcome if targets.kind == "survival" else {})}


def prediction_table(evaluation: Evaluation) -> pd.DataFrame:
    """Give a row for each time that a sample was tested. Other trials' columns bear their keys."""
    task, folds = evaluation.task, evaluation.main.held_out
    own = held_out_columns(task.targets, folds)
    rows = own.index.to_numpy()
    columns: dict[str, ArrayLike] = {
        name: np.concatenate([part.identifiers[name] for part in task.parts])[rows]
        for name in task.own.identifiers
    }
    columns["fold"] = np.concatenate([[fold.fold] * len(fold.rows) for fold in folds])
    columns |= label_columns(task.targets, rows) | own.to_dict("list")
    columns["patient_number"] = task.patients[rows]
    if task.groups:
        columns["group"] = np.array(task.groups)[rows]
    if evaluation.risk_groups:
        columns["risk_group"] = evaluation.risk_groups.patients.risk_group.reindex(rows).tolist()
    for key, trial in evaluation.others.items():
        if trial.held_out:
            theirs = held_out_columns(task.targets, trial.held_out)
            columns |= theirs.add_prefix(f"{key}/").to_dict("list")
    return pd.DataFrame(columns)


def fold_table(evaluation: Evaluation) -> pd.DataFrame:
    """Give every trial's scores on each fold."""
    by_trial = {key: trial.scores.by_fold for key, trial in evaluation.trials.items()}
    return pd.concat(by_trial, names=["predictor", "fold"]).reset_index()
