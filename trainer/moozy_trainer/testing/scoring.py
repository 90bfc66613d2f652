"""Score one task's test predictions with the cohort evaluation's metrics and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from moozy_trainer.objectives.supervised.scores import targets_of
from moozy_trainer.testing.predicting import Predicted
from napari_moozy.cohort.evaluation.cautions import warn_of_few, warn_of_interval
from napari_moozy.cohort.evaluation.outputs.prediction_table import held_out_columns, label_columns
from napari_moozy.cohort.evaluation.risk_groups import RiskGroups, risk_groups
from napari_moozy.cohort.evaluation.scoring.metrics import youden_threshold
from napari_moozy.cohort.evaluation.scoring.scores import HeldOut, Scorer, Scores
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.records import Prediction, Progress
from napari_moozy.tables.wording import listed


@dataclass(frozen=True, eq=False)
class TaskTest:
    """This holds one task's scores on the test patients, and the predictions behind them."""

    name: str
    targets: Targets
    scores: Scores
    table: pd.DataFrame
    risk_groups: RiskGroups | None
    warnings: list[str]

    def as_json(self) -> dict[str, Any]:
        """Give the count, each metric, and their 95% intervals under ``ci``."""
        metrics, classes = self.scores.metrics, self.targets.classes
        return {
            "tested": len(self.table),
            **{name: metric["mean"] for name, metric in metrics.items()},
            "ci": {name: metric["ci"] for name, metric in metrics.items()},
            **({"positive": classes[self.targets.positive]} if len(classes) == 2 else {}),
            **(self.risk_groups.as_json() if self.risk_groups else {}),
        }


def score_task(
    name: str,
    predicted: Sequence[Predicted],
    fold: int,
    resamples: int,
    seed: int,
    progress: Progress,
) -> TaskTest | str:
    """Score a task, or say why it has no score."""
    warnings: list[str] = []
    classes = tuple(predicted[0].prediction.probabilities)
    if classes and (odd := [str(it.label) for it in predicted if it.label not in classes]):
        unknown = listed(sorted(set(odd)))
        warnings.append(f"{len(odd):,} with {unknown} are not scored: the model has no such class.")
        predicted = [it for it in predicted if it.label in classes]
    is_tested = np.array([it.patient is not None for it in predicted], bool)
    if not is_tested.any():
        return f"{name} has no test patient with a label that the model knows."
    test, validation = np.flatnonzero(is_tested), np.flatnonzero(~is_tested)
    targets = targets_of(classes, [it.label for it in predicted])
    values = _values([it.prediction for it in predicted])
    held = HeldOut(fold, test, values[test], _threshold(targets, values, validation))
    patients = np.array([it.patient or 0 for it in predicted])
    if len(set(patients[test])) < 2:
        return f"{name} has only one test patient."
    report = partial(progress, f"{name}, in resamples")
    scores = Scorer(targets, patients, resamples, seed).score([held], report)
    if targets.headline not in scores.metrics:
        return f"{name} has no score, as its test patients lack a class, an event or any variety."
    warn_of_few(targets, patients, test, warnings.append)
    warn_of_interval(scores, targets.headline, warnings.append)
    groups = None
    if targets.kind == "survival" and held.threshold is not None:
        groups = risk_groups(targets, patients, [held])
    samples = [predicted[row].sample for row in test.tolist()]
    slides = ["; ".join(slide[0].path.stem for slide in it.slides) for it in samples]
    names = [sample.patient or slide for sample, slide in zip(samples, slides, strict=True)]
    table = pd.DataFrame({"task": name, "case_id": names, "slides": slides, "fold": fold}, test)
    table = table.assign(**label_columns(targets, test)).join(held_out_columns(targets, [held]))
    return TaskTest(
        name, targets, scores, table.assign(patient_number=patients[test]), groups, warnings
    )


def _values(predictions: Sequence[Prediction]) -> np.ndarray:
    """Give the chances [samples, classes], or the risks or values [samples]."""
    if not predictions[0].probabilities:
        return np.array([it.value if it.risk is None else it.risk for it in predictions])
    chances = np.array([[*it.probabilities.values()] for it in predictions])
    return chances / chances.sum(axis=1, keepdims=True)


def _threshold(targets: Targets, values: np.ndarray, validation: np.ndarray) -> float | None:
    """Choose Youden's threshold, or the median risk, on the validation samples."""
    if targets.kind == "survival" and len(validation):
        return float(np.median(values[validation]))
    if len(targets.classes) == len(set(targets.strata[validation])) == 2:
        is_positive = targets.strata[validation] == targets.positive
        return youden_threshold(is_positive, values[validation, targets.positive])
    return None
