"""Make the trials of predictors on one task's folds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from napari_moozy.cohort.evaluation.predictors import covariates
from napari_moozy.cohort.evaluation.predictors.fitting import Fitter, probe_kind
from napari_moozy.cohort.evaluation.predictors.probes import Arrays
from napari_moozy.cohort.evaluation.result import Trial
from napari_moozy.cohort.evaluation.scoring.scores import HeldOut, Scorer, Scores
from napari_moozy.cohort.evaluation.settings import MIL_NAMES, EvaluationSettings
from napari_moozy.cohort.evaluation.tasks.splits import Fold
from napari_moozy.cohort.evaluation.tasks.task import LabelledTask
from napari_moozy.records import Floats, Progress


@dataclass(frozen=True, eq=False)
class Tester:
    """This makes trials of predictors on one task's folds."""

    task: LabelledTask
    folds: list[Fold]
    settings: EvaluationSettings
    scorer: Scorer
    progress: Progress

    @property
    def kind(self) -> str:
        """This names the probe."""
        return probe_kind(self.task.targets, self.settings.probe)

    def on_vectors(self, words: str, x: Floats) -> tuple[Trial, Arrays]:
        """Give the probe's trial on some vectors, and the last fold's probe."""
        tests = self._each_fold(words, lambda fitter, fold: fitter.test(x, fold))
        return self._trial(words, [predicted for predicted, _ in tests]), tests[-1][1]

    def on_covariates(
        self, known: np.ndarray, names: str, x: Floats
    ) -> Iterator[tuple[str, Trial]]:
        """Yield the trial of the covariates alone, and that of them with the embedding."""

        def alone(fitter: Fitter, fold: Fold) -> HeldOut:
            return covariates.from_covariates(fitter, known, fold)

        def together(fitter: Fitter, fold: Fold) -> HeldOut:
            scores = covariates.embedding_scores(fitter, x, fold, self.task.units)
            return covariates.from_covariates(fitter, np.hstack([known, scores]), fold)

        words = f"Covariates: {names}"
        yield "covariates", self._trial(words, self._each_fold(words, alone))
        words = "Covariates with the embedding"
        trial = self._trial(words, self._each_fold(words, together))
        yield "covariates_and_embedding", trial._replace(against="covariates")

    def on_patches(self) -> Iterator[tuple[str, Trial]]:
        """Yield the trial of each MIL baseline, and their mean."""
        from napari_moozy.cohort.evaluation.predictors.mil_baselines import train_baselines

        trained = train_baselines(self.task, self.folds, self.settings, self.progress)
        trials = {name: self._trial(MIL_NAMES[name], folds) for name, folds in trained.items()}
        yield from trials.items()
        if len(trials) > 1:
            mean = Scores.mean_of([trial.scores for trial in trials.values()])
            yield "mil_average", Trial(f"Mean of the {len(trials)} MIL baselines", mean, [])

    def _each_fold(self, words: str, test: Callable[[Fitter, Fold], Any]) -> list[Any]:
        results = []
        for done, fold in enumerate(self.folds):
            beat = partial(self.progress, f"{words}, in folds", done, len(self.folds))
            results.append(
                test(Fitter(self.kind, self.task.targets, self.settings.seed, beat), fold)
            )
        return results

    def _trial(self, words: str, folds: list[HeldOut]) -> Trial:
        report = partial(self.progress, f"{words}, in resamples")
        return Trial(words, self.scorer.score(folds, report), folds)
