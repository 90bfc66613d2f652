"""Warn of what makes a score less sure than it looks."""

import numpy as np

from napari_moozy.cohort.evaluation.flagged import flagged
from napari_moozy.cohort.evaluation.risk_groups import RiskGroups
from napari_moozy.cohort.evaluation.scoring.scores import Scores
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.records import Ints
from napari_moozy.store.cohort import STATUS, Cohort
from napari_moozy.tables.wording import Say, counted, listed

_CHANCE = {"auc": 0.5, "c_index": 0.5}
# With no signal, a cross-validated score varies about so many times more than its bootstrap shows.
_WIDER_AT_CHANCE = 1.5
_FEWEST_PATIENTS, _FEWEST_OF_A_CLASS, _FEWEST_EVENTS = 30, 10, 20


def cohort_warnings(cohort: Cohort) -> list[str]:
    """Give the warnings that a cohort was made with."""
    warnings = []
    if cohort.mixture:
        warnings.append(f"{cohort.mixture} A probe can learn that difference.")
    if cohort.sampling:
        warnings.append(flagged("Cases are SAMPLED.", f"{cohort.folder}: {cohort.sampling}"))
    texts = zip(cohort.case_ids, cohort.case_warnings(), strict=True)
    if doubted := {case_id: text for case_id, text in texts if text}:
        warnings.append(
            f"{cohort.folder / STATUS} has warnings for {len(doubted):,} case(s): "
            f"{listed(doubted)}. The first is: {next(iter(doubted.values()))}"
        )
    return [*warnings, *filter(None, [cohort.manifest.method.model.warning])]


def warn_of_few(targets: Targets, patients: Ints, tested: Ints, say: Say) -> None:
    """Warn if too few patients, or too few of a class or with an event, were tested."""
    least = _FEWEST_OF_A_CLASS if targets.classes else _FEWEST_EVENTS
    if few := _kinds_under(least, targets, patients, tested):
        say(_too_few(f"tested patients have {few}: under {least}"))
    elif (count := len(set(patients[tested]))) < _FEWEST_PATIENTS:
        say(_too_few(f"patients were tested: {count}"))


def warn_of_few_groups(targets: Targets, groups: Ints, tested: Ints, column: str, say: Say) -> None:
    """Warn if each group has one class and there are few, as each then counts as one patient."""
    pairs = set(zip(groups[tested], targets.strata[tested], strict=True))
    is_one_each = bool(targets.classes) and len(pairs) == len(set(groups[tested]))
    if is_one_each and (few := _kinds_under(_FEWEST_OF_A_CLASS, targets, groups, tested)):
        say(_too_few(f"values of {column} have {few}, and each has one class: luck can score high"))


def warn_of_interval(scores: Scores, name: str, say: Say) -> None:
    """Warn where the interval of the main score is known to be too narrow."""
    metric = scores.metrics[name]
    (low, high), lead = metric["ci"], metric["mean"] - _CHANCE.get(name, np.nan)
    if undefined := scores.by_fold[name].isna().sum():
        say(f"{undefined} fold(s) have no event before another's time, and are not in the score.")
    if low == high:
        say("Every resample has the same score, so the interval cannot show how unsure that is.")
    elif len(scores.by_fold) > 1 and 1 < lead / ((metric["mean"] - low) or 1) < _WIDER_AT_CHANCE:
        caution = (
            "The interval only just clears chance. Near chance, that of a cross-validation is too "
            "narrow, so this is no evidence of a signal. Confirm it on an outside cohort."
        )
        say(flagged("This may be chance.", caution))


def warn_of_hazard_ratios(groups: RiskGroups, folds: int, say: Say) -> None:
    """Warn of a cross-validated hazard ratio whose interval only just leaves out 1."""
    ratios = {"hazard ratio": groups.hazard_ratio, "ratio within a site": groups.within_groups}
    for name, ratio in ratios.items():
        if ratio is None or folds == 1:
            continue
        lead, low, _ = np.log(ratio)
        if 1 < abs(lead) / (lead - low) < _WIDER_AT_CHANCE:
            caution = (
                f"The interval of the {name} only just leaves out 1. There, that of a "
                "cross-validation is too narrow, and its p-value too small, so this is no evidence "
                "of a difference. Confirm it on an outside cohort."
            )
            say(flagged(f"The {name} may be chance.", caution))


def _kinds_under(least: int, targets: Targets, units: Ints, tested: Ints) -> str:
    """Word the classes, or the event, that too few of the tested patients or groups have."""
    counts = {
        name: len(set(units[tested][targets.strata[tested] == stratum]))
        for stratum, name in targets.needed.items()
    }
    return counted({name: count for name, count in counts.items() if count < least})


def _too_few(what: str) -> str:
    consequence = "The scores are unsure, and their intervals may be too narrow."
    return flagged("TOO FEW were tested.", f"TOO FEW {what}. {consequence}")
