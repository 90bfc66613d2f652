"""Score a predictor's held-out predictions over folds, with bootstrap intervals."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn
from scipy.stats import bootstrap

from napari_moozy.cohort.evaluation.scoring.metrics import (
    CLASS_AUC,
    METRIC_WORDS,
    scores_of,
    youden_threshold,
)
from napari_moozy.cohort.evaluation.tasks.splits import Fold
from napari_moozy.cohort.evaluation.tasks.targets import Doubles, Targets
from napari_moozy.records import Ints

Predict = Callable[[Ints], Doubles]
"""This gives the chances [samples, classes], or the risks or values [samples], of some rows."""

_SHIFTED_BY_RESAMPLING = ["auprc", "r2"]
_TAILS = (0.025, 0.975)
_RESAMPLES_A_REPORT = 20


class HeldOut(NamedTuple):
    """These are one fold's predictions for its test ``rows``.

    The threshold comes from the training side. It is the chance from which a sample is called
    positive, or the median risk.
    """

    fold: int
    rows: Ints
    predicted: Doubles
    threshold: float | None


def held_out(
    predict: Predict, targets: Targets, fold: Fold, before_refit: Predict | None = None
) -> HeldOut:
    """Predict a fold's test side, and choose any threshold without it.

    ``before_refit`` stands in for a predictor that was fitted to the validation side too.
    """
    threshold = None
    if targets.kind == "survival":
        threshold = float(np.median(predict(fold.train)))
    elif len(targets.classes) == 2:
        rows = np.setdiff1d(fold.validation, fold.test)
        if len(set(targets.strata[rows])) < 2:
            rows = fold.train
        chances = (before_refit or predict)(rows)[:, targets.positive]
        threshold = youden_threshold(targets.strata[rows] == targets.positive, chances)
    return HeldOut(fold.number, fold.test, predict(fold.test), threshold)


@dataclass(frozen=True, eq=False)
class Scores:
    """These have a column for each metric, and are NaN where it is not defined."""

    by_fold: pd.DataFrame
    resampled: pd.DataFrame  # the mean over the folds, in each bootstrap resample

    @classmethod
    def mean_of(cls, several: Sequence["Scores"]) -> "Scores":
        """Average the scores of predictors that had the same folds and resamples."""
        by_fold = sum(scores.by_fold for scores in several) / len(several)
        return cls(by_fold, sum(scores.resampled for scores in several) / len(several))

    def minus(self, other: "Scores") -> "Scores":
        """Give the paired differences from a predictor that had the same folds and resamples."""
        by_fold = self.by_fold - other.by_fold.reindex_like(self.by_fold)
        return Scores(by_fold, self.resampled - other.resampled.reindex_like(self.resampled))

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """These are each metric's mean and sample deviation over folds, and its 95% interval."""
        metrics = {}
        for name, scores in self.by_fold.dropna(axis=1, how="all").items():
            spread = float(scores.std()) if scores.count() > 1 else 0.0
            interval = self.resampled[name].quantile(_TAILS).tolist()
            metrics[name] = {"mean": float(scores.mean()), "std": spread, "ci": interval}
        return metrics

    def p_value(self, name: str) -> float:
        """Give the two-sided bootstrap p-value of a difference from zero."""
        resampled = self.resampled[name].dropna()
        rarer = min((resampled <= 0).sum(), (resampled >= 0).sum())
        return float(min(1, 2 * (rarer + 1) / (len(resampled) + 1)))

    def worded(self, name: str) -> str:
        """Word one metric with its interval, as in "0.912 (0.884 to 0.936)"."""
        if (metric := self.metrics.get(name)) is None:
            return "undefined"
        return "{:.3f} ({:.3f} to {:.3f})".format(metric["mean"], *metric["ci"])


@dataclass(frozen=True, eq=False)
class Scorer:
    """This scores the predictors of one task. All get the same resamples, so that they pair up."""

    targets: Targets
    clusters: Ints  # A resample draws these whole: each sample's patient, or its group.
    resamples: int
    seed: int

    def score(self, folds: Sequence[HeldOut], report: Callable[[int, int], None]) -> Scores:
        """Score each fold, and bootstrap the mean over them. ``report`` is told the progress."""
        names = [*METRIC_WORDS, *(CLASS_AUC + name for name in self.targets.classes)]
        rows = list(map(self._of_fold, folds))
        by_fold = pd.DataFrame(rows, [it.fold for it in folds], names).dropna(axis=1, how="all")
        tested = np.unique(np.concatenate([self.clusters[fold.rows] for fold in folds]))
        done = itertools.count()

        def mean_scores(drawn: Ints) -> Doubles:
            if (number := next(done)) % _RESAMPLES_A_REPORT == 0:
                report(number, self.resamples)
            times_drawn = np.bincount(drawn, minlength=self.clusters.max() + 1)[self.clusters]
            scores = self._in_resample(folds, times_drawn)
            table = [[each.get(name, np.nan) for name in by_fold.columns] for each in scores]
            return np.nanmean(table, axis=0)

        # Checking its inputs takes much of scikit-learn's time, and was done above. The warnings
        # are of resamples in which a score is not defined, and those are left out of its interval.
        with (
            sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
            warnings.catch_warnings(action="ignore"),
        ):
            resampled = bootstrap(
                (tested,),
                lambda drawn, axis: np.apply_along_axis(mean_scores, axis, drawn).T,
                n_resamples=self.resamples,
                method="percentile",
                rng=self.seed,
            ).bootstrap_distribution
        return Scores(
            by_fold, _centred(pd.DataFrame(resampled.T, columns=by_fold.columns), by_fold)
        )

    def _in_resample(self, folds: Sequence[HeldOut], times_drawn: Ints) -> list[dict[str, float]]:
        """Score the folds in which every class was drawn, or all of them if there is none.

        Among fewer classes a task is easier, so such a fold would shift the interval.
        """
        drawn = []
        for fold in folds:
            if len(at := np.repeat(np.arange(len(fold.rows)), times_drawn[fold.rows])):
                drawn.append(fold._replace(rows=fold.rows[at], predicted=fold.predicted[at]))
        needed = set(self.targets.needed)
        whole = [fold for fold in drawn if needed <= set(self.targets.strata[fold.rows].tolist())]
        return list(map(self._of_fold, whole or drawn))

    def _of_fold(self, fold: HeldOut) -> dict[str, float]:
        return scores_of(self.targets, fold.rows, fold.predicted, fold.threshold)


def _centred(resampled: pd.DataFrame, by_fold: pd.DataFrame) -> pd.DataFrame:
    """Take out the bootstrap's bias. In small folds, repeated samples raise AUPRC and lower R²."""
    for name in resampled.columns.intersection(_SHIFTED_BY_RESAMPLING):
        bias = resampled[name].median() - by_fold[name].mean()
        resampled[name] = (resampled[name] - bias).clip(upper=1)
    return resampled
