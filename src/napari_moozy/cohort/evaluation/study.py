"""Evaluate one task or several on a cohort, and hand on what was found."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from napari_moozy.cohort.evaluation.cautions import cohort_warnings
from napari_moozy.cohort.evaluation.evaluate import TaskEvaluator
from napari_moozy.cohort.evaluation.leaks import seen_cases
from napari_moozy.cohort.evaluation.outputs import wording
from napari_moozy.cohort.evaluation.outputs.prediction_table import fold_table, prediction_table
from napari_moozy.cohort.evaluation.result import Evaluation
from napari_moozy.cohort.evaluation.saved_probes.keeping import probe_to_keep
from napari_moozy.cohort.evaluation.settings import EvaluationSettings
from napari_moozy.cohort.evaluation.tasks.outside import require_outside
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.cohort.evaluation.tasks.task import Cohorts
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.export.data.tables import check_table_file, write_table
from napari_moozy.export.report.parts import Section
from napari_moozy.records import Progress, no_progress
from napari_moozy.store.patch_methods import mixed_patch_methods
from napari_moozy.store.probe import require_probe_destination, save_probe
from napari_moozy.tables.wording import Say

_StrPath = str | os.PathLike[str]
ONE_PROBE = "A probe predicts one column. Evaluate that one alone to save it."


@dataclass(frozen=True, eq=False)
class Study:
    """A study holds the evaluation of each column that was asked for."""

    evaluations: Sequence[Evaluation]

    def __repr__(self) -> str:
        scores = (f"{it.task.name}: {wording.headline(it)}" for it in self.evaluations)
        return f"<Study of {'; '.join(scores)}; {len(self.warnings)} warning(s)>"

    @property
    def warnings(self) -> list[str]:
        """These are the warnings of all the tasks, each once."""
        return list(dict.fromkeys(str(text) for it in self.evaluations for text in it.warnings))

    @property
    def summary(self) -> dict[str, Any]:
        """This is the object of ``--json``. Several tasks each have theirs under ``tasks``."""
        # The first release took the last of several labels, so its keys stay at the top.
        last = self.evaluations[-1].as_json()
        if len(self.evaluations) == 1:
            return last
        return last | {
            "tasks": {it.task.name: it.as_json() for it in self.evaluations},
            "macro_average": wording.macro_average(self.evaluations),
            "warnings": self.warnings,
        }

    @property
    def predictions(self) -> pd.DataFrame:
        """This has a row for each time that a sample was tested."""
        return self._stacked([prediction_table(it) for it in self.evaluations])

    @property
    def fold_scores(self) -> pd.DataFrame:
        """This has a row for each predictor and fold, and a column for each metric."""
        return self._stacked([fold_table(it) for it in self.evaluations])

    def sections(self) -> Iterator[Section]:
        """Yield the sentences and tables that a terminal or a panel shows."""
        for evaluation in self.evaluations:
            yield from wording.main_sections(evaluation)
        if len(self.evaluations) > 1:
            yield wording.macro_section(self.evaluations)
        yield wording.closing_section(self.evaluations[0])

    def write_predictions(self, path: _StrPath) -> None:
        """Write the predictions as CSV."""
        write_table(self.predictions, Path(path), self.warnings)

    def write_report(self, path: _StrPath) -> None:
        """Write the report as HTML or as a PDF, by the file's ending."""
        from napari_moozy.cohort.evaluation.outputs.report import write_report

        write_report(self.evaluations, Path(path))

    def write_figures(self, folder: _StrPath) -> None:
        """Write each plot as PDF and SVG with its data as CSV, and the scores of each fold."""
        from napari_moozy.cohort.evaluation.outputs.plots import evaluation_plots
        from napari_moozy.export.data.plots import check_plot_files, write_plot

        files = []
        for number, evaluation in enumerate(self.evaluations, 1):
            plain = re.sub(r"\W+", "_", evaluation.task.name)[:40]
            start = f"{number}-{plain}-" * (len(self.evaluations) > 1)
            for plot in evaluation_plots(evaluation):
                files.append((evaluation, plot, Path(folder, start + plot.name)))
                check_plot_files(files[-1][-1])
        check_table_file(scores := Path(folder, "fold-scores.csv"))
        for evaluation, plot, stem in files:
            write_plot(plot, stem, evaluation.flags, evaluation.warnings)
        write_table(self.fold_scores, scores, self.warnings)

    def save_probe(
        self, path: _StrPath, fit_to_all: bool = False, progress: Progress = no_progress
    ) -> str:
        """Save the probe, and give a sentence that says which it is.

        After one given split that is the probe that was scored, unless ``fit_to_all``. Otherwise
        one is fitted to every labelled case.
        """
        if len(self.evaluations) > 1:
            raise MoozyError(ONE_PROBE, settings=["save_probe"])
        require_probe_destination(Path(path))
        probe = probe_to_keep(self.evaluations[0], fit_to_all, progress)
        save_probe(probe, Path(path))
        return f"Saved {path}. {probe.basis}"

    def _stacked(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        if len(tables) > 1:
            for table, evaluation in zip(tables, self.evaluations, strict=True):
                table.insert(0, "task", evaluation.task.name)
        return pd.concat(tables, ignore_index=True)


def run_study(
    cohorts: Cohorts, settings: EvaluationSettings, say: Say, progress: Progress
) -> Study:
    """Check every task, and then evaluate each in turn."""
    say = cache(say)  # Each warning is said once.
    Workers(settings.workers, settings.scheduler)  # It refuses a count that cannot be.
    if cohorts.outside:
        if cohorts.compared or settings.splits != "auto" or settings.tune_on_test:
            raise MoozyError(
                "An outside cohort is the one test side, so it goes with no other splits, no "
                "tuning on it, and no compared model. Test each model on its own outside cohort.",
                settings=["test_on", "splits", "tune_on_test", "compare"],
            )
        require_outside(cohorts.own, cohorts.outside)
    warnings: list[str] = []
    seen: set[str] = set()
    for tested in [cohorts.outside] if cohorts.outside else cohorts.every:
        seen |= seen_cases(tested, warnings.append, progress)
    warnings += (text for cohort in cohorts.every for text in cohort_warnings(cohort))
    methods = {str(cohort.folder): max(cohort.patch_methods) for cohort in cohorts.every}
    warnings += filter(None, [mixed_patch_methods(methods)])
    for text in warnings:
        say(text)
    columns = dict.fromkeys(map(Samples.of(cohorts.own, False).column, settings.columns))
    tasks = [TaskEvaluator(cohorts, column, settings, seen, warnings, say) for column in columns]
    return Study([task.run(progress) for task in tasks])
