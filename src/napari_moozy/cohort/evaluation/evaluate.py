"""Test a probe on one task, beside other models and the baselines."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from napari_moozy.cohort.evaluation import geometry
from napari_moozy.cohort.evaluation.cautions import (
    warn_of_few,
    warn_of_few_groups,
    warn_of_hazard_ratios,
    warn_of_interval,
)
from napari_moozy.cohort.evaluation.flagged import flagged
from napari_moozy.cohort.evaluation.predictors import covariates
from napari_moozy.cohort.evaluation.result import EMBEDDING, Evaluation, Trial
from napari_moozy.cohort.evaluation.risk_groups import risk_groups
from napari_moozy.cohort.evaluation.scoring.scores import Scorer
from napari_moozy.cohort.evaluation.settings import EvaluationSettings
from napari_moozy.cohort.evaluation.sites import study_sites, warn_of_sites
from napari_moozy.cohort.evaluation.tasks.protocols import choose_protocol
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.cohort.evaluation.tasks.task import Cohorts, labelled_task
from napari_moozy.cohort.evaluation.trials import Tester
from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Progress
from napari_moozy.store.cohort_tissue import LEVEL, MM2, SHARE
from napari_moozy.tables.wording import Say, listed

_FEWEST_GROUPS_TO_RESAMPLE = 10
_LIBRARIES = ("napari-moozy", "numpy", "scipy", "scikit-learn", "lifelines", "torch", "torchmil")


class TaskEvaluator:
    """Making one checks a task's labels and folds, so that a mistake is refused before any work."""

    def __init__(
        self,
        cohorts: Cohorts,
        column: str,
        settings: EvaluationSettings,
        seen: set[str],
        warnings: list[str],
        say: Say,
    ) -> None:
        self._cohorts, self._settings = cohorts, settings
        self._warnings, self._tell = dict.fromkeys(warnings), say
        self._task = task = labelled_task(cohorts, column, settings, seen, self._say)
        self._protocol = choose_protocol(task, settings, self._say)
        self._covariates = None
        if settings.covariates:
            self._covariates = covariates.read_covariates(task, settings, self._say)
        if not task.is_outside:
            warn_of_sites(task, self._protocol.folds, self._say)

    def run(self, progress: Progress) -> Evaluation:
        """Fit and score every predictor."""
        task, settings, folds = self._task, self._settings, self._protocol.folds
        tested = np.unique(np.concatenate([fold.test for fold in folds]))
        clusters, resampled = self._clusters(tested)
        scorer = Scorer(task.targets, clusters, settings.resamples, settings.seed)
        tester = Tester(task, folds, settings, scorer, progress)
        x = task.joined(Samples.embeddings)
        model = self._cohorts.own.manifest.method.model
        name = f"A: {model.name}" if self._cohorts.compared else f"{task.own.noun} embedding"
        main, arrays = tester.on_vectors(f"{name[0].upper()}{name[1:]}, {tester.kind}", x)
        if task.targets.headline not in main.scores.metrics:
            raise MoozyError(
                f"No test fold has an event before another's time in {task.name}. Add cases."
            )
        warn_of_few(task.targets, task.patients, tested, self._say)
        warn_of_interval(main.scores, task.targets.headline, self._say)
        trials = {EMBEDDING: main, **dict(self._other_trials(tester, x))}
        sites = groups = None
        if task.groups:
            warn_of_few_groups(task.targets, task.units, tested, str(task.group_column), self._say)
            progress(f"Predicting {task.group_column}", 0, 0)
            sites = study_sites(task, x, main.held_out, settings.seed)
        if task.targets.kind == "survival":
            groups = risk_groups(task.targets, task.patients, main.held_out, task.groups)
            warn_of_hazard_ratios(groups, len(main.held_out), self._say)
            if task.groups:
                caution = (
                    "The log-rank test and the first hazard ratio also count differences in "
                    f"survival by {task.group_column}. Only the ratio within a site does not."
                )
                self._say(flagged("The log-rank test also counts differences by site.", caution))
        embeddings = Samples.of(self._cohorts.own, settings.per_slide).embeddings()
        return Evaluation(
            task=task,
            settings=settings,
            probe=tester.kind,
            protocol=self._protocol,
            trials=trials,
            scored_probe=arrays,
            resampled=resampled,
            warnings=tuple(self._warnings),
            compactness=geometry.compactness(embeddings),
            stability=geometry.stability(embeddings),
            provenance=_provenance(self._cohorts, settings),
            sites=sites,
            risk_groups=groups,
        )

    def _say(self, text: str) -> None:
        self._warnings[text] = None
        self._tell(text)

    def _clusters(self, tested: np.ndarray) -> tuple[np.ndarray, str]:
        """Give what the bootstrap draws. A site's patients share its errors, so whole sites."""
        task = self._task
        count = len(set(task.units[tested]))
        if task.groups and count >= _FEWEST_GROUPS_TO_RESAMPLE:
            return task.units, f"the patients, a whole {task.group_column} at a time"
        if task.groups:
            self._say(
                f"Only {count} value(s) of {task.group_column} were tested, so the intervals hold "
                "for more patients of those. A new one may score far outside them."
            )
        return task.patients, "the patients"

    def _other_trials(self, tester: Tester, x: Floats) -> Iterator[tuple[str, Trial]]:
        task = self._task
        for number, compared in enumerate(self._cohorts.compared, 1):
            theirs = Samples.of(compared, task.own.of_slides)
            by_name = dict(zip(theirs.names, theirs.embeddings(), strict=True))
            vectors = np.stack([by_name[name] for name in task.own.names])
            model, letter = compared.manifest.method.model, chr(ord("A") + number)
            words = f"{letter}: {model.name} in {compared.folder.name}, {tester.kind}"
            yield letter, tester.on_vectors(words, vectors)[0]._replace(model=model)
        for key, words, vectors in self._plain_vectors() if self._settings.baselines else ():
            yield key, tester.on_vectors(words, vectors)[0]
        if self._covariates:
            yield from tester.on_covariates(*self._covariates, x)
        if self._settings.mil_baselines:
            yield from tester.on_patches()

    def _plain_vectors(self) -> Iterator[tuple[str, str, Floats]]:
        """Yield the key, the name and the vectors of each baseline that needs no network."""
        task = self._task
        if not task.own.of_slides:
            yield "slide_mean", "Mean of slide embeddings", task.joined(Samples.slide_means)
        yield "patch_mean", "Mean of patch features", task.joined(Samples.patch_means)
        # A label that was made from the areas is no test of them.
        is_fair = not task.name.removesuffix(" (taught)").endswith((LEVEL, SHARE, MM2))
        tissue, names = task.own.cohort.tissue, task.own.identifiers["case_id"]
        if not (tissue and is_fair) or task.is_outside or task.own.of_slides:
            return
        if lacking := [name for name in names if name not in tissue]:
            self._say(
                f"The tissue classes were not tested, as these lack areas: {listed(lacking)}."
            )
            return
        rows = (tissue[name].numbers for name in names)
        shares = [[row[title] for title in row if title.endswith(SHARE)] for row in rows]
        yield "tissue", "Shares of taught tissue classes", np.array(shares, np.float32)


def _provenance(cohorts: Cohorts, settings: EvaluationSettings) -> dict[str, Any]:
    own, *compared = (
        {
            "model": method.model.label,
            "model_sha256": method.model.sha256,
            "patch_encoder": method.patch_encoder,
            "magnification": method.magnification,
        }
        for method in (cohort.manifest.method for cohort in (cohorts.own, *cohorts.compared))
    )
    return own | {
        "compared": compared,
        "seed": settings.seed,
        "resamples": settings.resamples,
        "mil_epochs": settings.epochs if settings.mil_baselines else None,
        "versions": {name: version(name) for name in _LIBRARIES},
    }
