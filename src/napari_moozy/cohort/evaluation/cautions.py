"""Warn of what makes a score less sure than it looks."""

import numpy as np

from napari_moozy.cohort.evaluation.scoring.scores import Scores
from napari_moozy.cohort.evaluation.tasks.task import LabelledTask
from napari_moozy.records import Ints
from napari_moozy.store.cohort import STATUS, Cohort
from napari_moozy.tables.wording import Say, counted, listed

TOO_FEW = "TOO FEW"
_FEWEST_PATIENTS, _FEWEST_OF_A_CLASS, _FEWEST_EVENTS = 30, 10, 20


def cohort_warnings(cohort: Cohort) -> list[str]:
    """Give the warnings that a cohort was made with."""
    warnings = []
    if cohort.mixture:
        warnings.append(f"{cohort.mixture} A probe can learn that difference.")
    if cohort.sampling:
        warnings.append(f"{cohort.folder}: {cohort.sampling}")
    texts = zip(cohort.case_ids, cohort.case_warnings(), strict=True)
    if doubted := {case_id: text for case_id, text in texts if text}:
        warnings.append(
            f"{cohort.folder / STATUS} has warnings for {len(doubted):,} case(s): "
            f"{listed(doubted)}. The first is: {next(iter(doubted.values()))}"
        )
    return [*warnings, *filter(None, [cohort.manifest.method.model.warning])]


def warn_of_few(task: LabelledTask, tested: Ints, scores: Scores, say: Say) -> None:
    """Warn if too few patients, or too few of a class or with an event, were tested."""
    targets, patients = task.targets, task.patients[tested]
    counts = {
        name: len(set(patients[targets.strata[tested] == stratum]))
        for stratum, name in targets.needed.items()
    }
    least = _FEWEST_OF_A_CLASS if targets.classes else _FEWEST_EVENTS
    consequence = "The scores are unsure, and their intervals may be too narrow."
    if few := {name: count for name, count in counts.items() if count < least}:
        say(f"{TOO_FEW} tested patients have {counted(few)}: under {least}. {consequence}")
    elif len(set(patients)) < _FEWEST_PATIENTS:
        say(f"{TOO_FEW} patients were tested: {len(set(patients))}. {consequence}")
    if undefined := scores.by_fold[targets.headline].isna().sum():
        say(f"{undefined} fold(s) have no event before another's time, and are not in the score.")
    elif not np.ptp(scores.metrics[targets.headline]["ci"]):
        say("Every resample has the same score, so the interval cannot show how unsure that is.")
