"""Make the probe that is kept of an evaluation, with what it was fitted to and how it scored."""

import numpy as np

from napari_moozy.cohort.evaluation.outputs import wording
from napari_moozy.cohort.evaluation.predictors.fitting import Fitter
from napari_moozy.cohort.evaluation.result import Evaluation
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.cohort.evaluation.tasks.splits import Fold, with_inner_split
from napari_moozy.records import Progress
from napari_moozy.store.probe import Probe


def probe_to_keep(evaluation: Evaluation, fit_to_all: bool, progress: Progress) -> Probe:
    """Give the probe that one given split scored, or else fit one to all the cohort's labels."""
    task, protocol, seed = evaluation.task, evaluation.protocol, evaluation.settings.seed
    is_frozen = protocol.is_given and len(protocol.folds) == 1 and not fit_to_all
    is_frozen |= task.is_outside
    if is_frozen:
        (fold,), arrays = protocol.folds, evaluation.scored_probe
    else:
        every = np.arange(len(task.own))
        fold = with_inner_split(
            Fold(every, every[:0], every[:0]), task.targets.strata, task.units, seed
        )
        fitter = Fitter(evaluation.probe, task.targets, seed, lambda: progress("Fitting it", 0, 0))
        x = task.joined(Samples.embeddings)
        arrays = fitter.fit(x, fold, fitter.setting(x, fold))
    cohort, used = task.own.cohort, task.own.only(np.union1d(fold.train, fold.validation))
    slides = np.flatnonzero(np.isin(cohort.slide_case, used.cases))
    return Probe(
        task=task.name,
        kind=evaluation.probe,
        classes=task.targets.classes,
        cases=len(used),
        score=wording.headline(evaluation) + f" [{evaluation.flags}]" * bool(evaluation.flags),
        method=cohort.manifest.method,
        slides=tuple(cohort.slide_fingerprints[slide] for slide in slides),
        arrays=arrays,
        patch_method=max(cohort.patch_methods),
        is_sampled=any(cohort.is_sampled),
        of_slides=task.own.of_slides,
        tested=len(evaluation.tested) if is_frozen else 0,
        scored_in="in cross-validation" if len(protocol.folds) > 1 else "on one split of them",
        positive=task.targets.positive,
        threshold=evaluation.main.held_out[0].threshold if is_frozen else None,
    )
