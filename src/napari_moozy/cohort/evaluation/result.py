"""Hold all that the evaluation of one task found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from napari_moozy.cohort.evaluation.flagged import flags_of
from napari_moozy.cohort.evaluation.predictors.probes import Arrays
from napari_moozy.cohort.evaluation.risk_groups import RiskGroups
from napari_moozy.cohort.evaluation.scoring.scores import HeldOut, Scores
from napari_moozy.cohort.evaluation.settings import EvaluationSettings
from napari_moozy.cohort.evaluation.sites import Sites
from napari_moozy.cohort.evaluation.tasks.protocols import Protocol
from napari_moozy.cohort.evaluation.tasks.task import LabelledTask
from napari_moozy.records import Ints, ModelIdentity

EMBEDDING = "embedding"  # the key of the trial that is being evaluated


class Trial(NamedTuple):
    """A trial is one way of predicting, tested on all the folds."""

    words: str
    scores: Scores
    held_out: list[HeldOut]  # empty for a mean of other trials
    against: str = EMBEDDING  # the key of the trial that its difference is taken from
    model: ModelIdentity | None = None  # of a compared cohort


@dataclass(frozen=True, eq=False)
class Evaluation:
    """This holds a probe's trial on one task, and those that it is compared with."""

    task: LabelledTask
    settings: EvaluationSettings
    probe: str
    protocol: Protocol
    trials: dict[str, Trial]
    scored_probe: Arrays  # that of the last fold, which with a given split is the only one
    resampled: str  # what the bootstrap draws, in words
    warnings: tuple[str, ...]
    compactness: dict[int, int]
    stability: float
    provenance: dict[str, Any]
    sites: Sites | None = None
    risk_groups: RiskGroups | None = None

    @property
    def main(self) -> Trial:
        """This is the trial of the cohort's own embeddings."""
        return self.trials[EMBEDDING]

    @property
    def others(self) -> dict[str, Trial]:
        """These are the trials of the compared models and the baselines."""
        return {key: trial for key, trial in self.trials.items() if key != EMBEDDING}

    @property
    def model(self) -> ModelIdentity:
        """This is the model that made the cohort's embeddings."""
        return self.task.own.cohort.manifest.method.model

    @property
    def flags(self) -> str:
        """These are the gravest warnings, in a few words each."""
        return flags_of(self.warnings)

    @cached_property
    def tested(self) -> Ints:
        """These are the samples that were scored, which a given split may make few."""
        return np.unique(np.concatenate([fold.rows for fold in self.main.held_out]))

    def difference(self, trial: Trial) -> Scores:
        """Subtract from a trial's scores those of the one that it is set against."""
        return trial.scores.minus(self.trials[trial.against].scores)

    def as_json(self) -> dict[str, Any]:
        """Give everything but the predictions as plain values, for scripts."""
        task, targets = self.task, self.task.targets
        comparisons = [
            {"model": it.model.label, "metrics": it.scores.metrics, "difference": self._paired(it)}
            for it in self.others.values()
            if it.model
        ]
        baselines = {key: trial for key, trial in self.others.items() if not trial.model}
        folds = [
            {"fold": fold.fold, "tested": len(fold.rows), "threshold": fold.threshold}
            | self.main.scores.by_fold.loc[fold.fold].dropna().to_dict()
            for fold in self.main.held_out
        ]
        return {
            "task": task.name,
            "probe": self.probe,
            "protocol": self.protocol.words,
            "model": self.model.label,
            "cases": len(targets.strata),
            "tested": len(self.tested),
            "warnings": list(map(str, self.warnings)),
            "patients": len(set(task.patients)),
            "tested_patients": len(set(task.patients[self.tested])),
            "unlabelled": task.unlabelled,
            "classes": list(targets.classes),
            "positive": targets.classes[targets.positive] if len(targets.classes) == 2 else None,
            "event": task.event or None,
            "events": int(targets.strata.sum()) if targets.kind == "survival" else None,
            "metrics": self.main.scores.metrics,
            "folds": folds,
            "baselines": {key: trial.scores.metrics for key, trial in baselines.items()},
            "baseline_differences": {key: self._paired(it) for key, it in baselines.items()},
            "compared": next(iter(comparisons), None),
            "comparisons": comparisons,
            "groups": self.sites and self.sites.as_json(),
            "risk_groups": self.risk_groups and self.risk_groups.as_json(),
            "compactness": {str(share): count for share, count in self.compactness.items()},
            "stability": self.stability,
            "provenance": self.provenance,
        }

    def _paired(self, trial: Trial) -> dict[str, dict[str, Any]]:
        difference = self.difference(trial)
        metrics = difference.metrics.items()
        return {name: metric | {"p": difference.p_value(name)} for name, metric in metrics}
