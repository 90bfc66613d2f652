"""Score a predictor over folds, and hold what an evaluation found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_moozy.cohort.evaluation.geometry import STABILITY_NOTE
from napari_moozy.cohort.evaluation.metrics import classification_scores, f1_scores, survival_scores
from napari_moozy.cohort.evaluation.probes import Targets
from napari_moozy.cohort.evaluation.splits import Fold
from napari_moozy.records import Floats, Ints, ModelIdentity

METRIC_WORDS = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "weighted_f1": "Weighted F1",
    "macro_f1": "Macro F1",
    "c_index": "Harrell's C",
}
BASELINE_WORDS = {
    "slide_mean": "Mean of slide embeddings",
    "patch_mean": "Mean of patch features",
    "tissue": "Shares of taught tissue classes",
    "abmil": "Gated ABMIL",
}
Predict = Callable[[Ints], Floats]
"""This gives the chances [cases, classes], or the risks [cases], of some rows."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A trial holds the scores of one way of predicting, over all the folds."""

    by_fold: list[dict[str, float]]
    held_out: Floats  # each case's mean test prediction; NaN if it was never tested

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """These are each score's mean and standard deviation, over the folds that have it."""
        metrics = {}
        for name in METRIC_WORDS:
            if scores := [fold[name] for fold in self.by_fold if name in fold]:
                spread = np.std(scores, ddof=1) if len(scores) > 1 else 0
                metrics[name] = {"mean": float(np.mean(scores)), "std": float(spread)}
        return metrics

    def score(self, name: str) -> str:
        """Word one metric, as in "0.912 ± 0.031"."""
        if not (folds := sum(name in fold for fold in self.by_fold)):
            return "undefined"
        spread = " ± {std:.3f}" if folds > 1 else " (one split)"
        return ("{mean:.3f}" + spread).format(**self.metrics[name])


@dataclass(frozen=True, eq=False)
class ComparedModel:
    """This is the trial of another model's embeddings, on the same folds."""

    model: ModelIdentity
    trial: Trial

    def lead_over(self, other: Trial) -> Trial:
        """Subtract another trial's scores from this model's, fold by fold."""
        pairs = zip(self.trial.by_fold, other.by_fold, strict=True)
        leads = [{name: b[name] - a[name] for name in b.keys() & a} for b, a in pairs]
        return Trial(leads, self.trial.held_out[:0])


def run_trial(fit: Callable[[Fold], Predict], targets: Targets, folds: Sequence[Fold]) -> Trial:
    """Fit a predictor to each fold, and score it on that fold's test side."""
    sums = np.zeros((len(targets.values), len(targets.classes) or 1))
    counts = np.zeros((len(sums), 1))
    by_fold = []
    for fold in folds:
        predict = fit(fold)
        truth = targets.values[fold.test]
        predicted = predict(fold.test)
        if targets.times is None:
            by_fold.append(classification_scores(truth, predicted) | f1_scores(truth, predicted))
        else:
            by_fold.append(survival_scores(targets.times[fold.test], truth, predicted))
            # Each fold's risks have a scale of their own, so they count among its training side's.
            known = np.sort(predict(fold.train))
            predicted = (np.searchsorted(known, predicted) / len(known))[:, None].astype(np.float32)
        sums[fold.test] += predicted
        counts[fold.test] += 1
    return Trial(by_fold, (sums / np.where(counts, counts, np.nan)).astype(np.float32))


@dataclass(frozen=True, eq=False)
class Evaluation:
    """This holds a probe's scores on one task, its baselines, and the embeddings' geometry."""

    task: str
    probe: str
    protocol: str  # in words
    model: ModelIdentity
    targets: Targets
    patients: int
    unlabelled: int
    trial: Trial
    baselines: dict[str, Trial]
    compactness: dict[int, int]
    stability: float
    compared: ComparedModel | None = None
    event: str = ""  # which values were taken as the event, in words
    is_sampled: bool = False  # Some of the cases rest on a sample of their patches.
    scores_seen: bool = False  # The model was trained on labels of some that were tested.
    warnings: tuple[str, ...] = ()

    @property
    def tested(self) -> int:
        """This counts the cases that were scored, which a given split may make few."""
        return int(np.isfinite(self.trial.held_out[:, 0]).sum())

    @property
    def headline(self) -> str:
        """This is the main score in words: the AUC, or Harrell's C for survival."""
        name = "auc" if self.targets.classes else "c_index"
        return f"{METRIC_WORDS[name]} {self.trial.score(name)}"

    @property
    def counts(self) -> str:
        """This says how many cases each class has, and how many had no label."""
        values = self.targets.values
        classes = self.targets.classes or ("censored", "with an event")
        parts = ", ".join(f"{name}: {(values == at).sum():,}" for at, name in enumerate(classes))
        left_out = f"{self.unlabelled:,} without a label were left out."
        sampled = " Cases are SAMPLED, so full results may score otherwise." * self.is_sampled
        tested = f"Only {self.tested:,} of them were scored. " * (self.tested < len(values))
        reading = f"; {self.event}" if self.event else ""
        return f"{len(values):,} cases ({parts}){reading}. {tested}{left_out}{sampled}"

    def table(self) -> list[tuple[str, ...]]:
        """Give each predictor's means and standard deviations, under a header row."""
        names = list(self.trial.metrics)
        trials = {f"Case embedding, {self.probe}": self.trial}
        if compared := self.compared:
            trials = {f"A: {self.model.name}, {self.probe}": self.trial}
            trials[f"B: {compared.model.name}, {self.probe}"] = compared.trial
            trials["B minus A, fold by fold"] = compared.lead_over(self.trial)
        trials |= {BASELINE_WORDS[name]: trial for name, trial in self.baselines.items()}
        rows = [(words, *map(trial.score, names)) for words, trial in trials.items()]
        return [("", *(METRIC_WORDS[name] for name in names)), *rows]

    def geometry(self) -> list[str]:
        """Word the compactness and the stability."""
        components = ", ".join(f"{count} for {share}%" for share, count in self.compactness.items())
        return [
            f"Principal components that explain the variance: {components}.",
            f"Neighbour stability: {self.stability:.2f}. {STABILITY_NOTE}",
        ]

    def as_json(self) -> dict[str, Any]:
        """Give the scores as plain values, for scripts."""
        comparison = self.compared and {
            "model": self.compared.model.label,
            "metrics": self.compared.trial.metrics,
            "difference": self.compared.lead_over(self.trial).metrics,
        }
        return {
            "task": self.task,
            "probe": self.probe,
            "protocol": self.protocol,
            "model": self.model.label,
            "cases": len(self.targets.values),
            "tested": self.tested,
            "warnings": self.warnings,
            "patients": self.patients,
            "unlabelled": self.unlabelled,
            "classes": self.targets.classes,
            "event": self.event or None,
            "events": None if self.targets.classes else int(self.targets.values.sum()),
            "metrics": self.trial.metrics,
            "baselines": {name: trial.metrics for name, trial in self.baselines.items()},
            "compared": comparison,
            "compactness": self.compactness,
            "stability": self.stability,
        }
