"""Part the tested patients by their predicted risk, and compare the two groups' survival."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from napari_moozy.cohort.evaluation.scoring.scores import HeldOut
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.records import Ints

LOWER, HIGHER = "lower", "higher"


@dataclass(frozen=True, eq=False)
class RiskGroups:
    """This holds the ``risk_group``, ``time`` and ``event`` of one sample of each patient.

    The tests are None where the groups do not define them.
    """

    patients: pd.DataFrame  # indexed by the sample's row in its task
    log_rank_p: float | None = None
    hazard_ratio: tuple[float, float, float] | None = None  # with its 95% interval
    within_groups: tuple[float, float, float] | None = None  # that of a model stratified by site

    @property
    def words(self) -> str:
        """This gives the hazard ratio and the log-rank test."""
        if self.log_rank_p is None:
            return "Every tested patient is in one risk group, so there is no log-rank test."
        ratio = "No hazard ratio, since the groups' events do not overlap"
        if self.hazard_ratio:
            ratio = "Hazard ratio {:.2f} ({:.2f} to {:.2f})".format(*self.hazard_ratio)
        words = f"{ratio}; log-rank p = {self.log_rank_p:.2g}"
        if self.within_groups:
            words += "; within a site, {:.2f} ({:.2f} to {:.2f})".format(*self.within_groups)
        return f"{words}."

    def as_json(self) -> dict[str, Any]:
        """Give the tests as plain values."""
        ratios = {"hazard_ratio": self.hazard_ratio, "within_groups": self.within_groups}
        plain = {name: it and {"value": it[0], "ci": [*it[1:]]} for name, it in ratios.items()}
        return {**plain, "log_rank_p": self.log_rank_p}


def risk_groups(
    targets: Targets, patients: Ints, folds: Sequence[HeldOut], sites: Sequence[str] = ()
) -> RiskGroups:
    """Put a patient at higher risk if most of their predictions pass the training median.

    Both tests take patients to be independent, so only a patient's first case counts. They also
    count differences between ``sites``, so with those a ratio within a site is added.
    """
    from lifelines.statistics import multivariate_logrank_test  # It takes a second to import.

    above = pd.concat(pd.Series(fold.predicted, fold.rows) > fold.threshold for fold in folds)
    is_higher = above.groupby(level=0).mean() > 0.5
    is_higher = is_higher.iloc[np.unique(patients[is_higher.index], return_index=True)[1]]
    rows = is_higher.index
    outcomes = pd.DataFrame({"time": targets.numbers[rows], "event": targets.strata[rows]}, rows)
    table = outcomes.assign(risk_group=np.where(is_higher, HIGHER, LOWER))
    if is_higher.nunique() < 2:
        return RiskGroups(table)
    p = float(multivariate_logrank_test(table.time, table.risk_group, table.event).p_value)
    outcomes["higher"] = is_higher
    within = _hazard_ratio(outcomes.assign(site=np.array(sites)[rows])) if sites else None
    return RiskGroups(table, p, _hazard_ratio(outcomes), within)


def _hazard_ratio(outcomes: pd.DataFrame) -> tuple[float, float, float] | None:
    """Fit a Cox model, stratified by any site. One that does not converge has no ratio."""
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError, ConvergenceWarning

    strata = ["site"] if "site" in outcomes else None
    try:
        with warnings.catch_warnings(action="error", category=ConvergenceWarning):
            fitted = CoxPHFitter().fit(outcomes, "time", "event", strata=strata)
    except (ConvergenceError, ConvergenceWarning):
        return None
    low, high = np.exp(fitted.confidence_intervals_.iloc[0]).tolist()
    return float(fitted.hazard_ratios_.iloc[0]), low, high
