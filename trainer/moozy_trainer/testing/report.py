"""Test a run, and write its report and its predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.data.prepared import read_prepared
from moozy_trainer.recipe_files import read_recipe
from moozy_trainer.testing.predicting import predict_held_out
from moozy_trainer.testing.scoring import TaskTest, score_task
from napari_moozy.cohort.evaluation.flagged import flagged, flags_of
from napari_moozy.cohort.evaluation.outputs.plots import task_plots
from napari_moozy.cohort.evaluation.outputs.report import pictures_of, write_document
from napari_moozy.cohort.evaluation.outputs.wording import score_table
from napari_moozy.cohort.evaluation.scoring.metrics import metric_words
from napari_moozy.cohort.evaluation.sites import SITE_FLAG
from napari_moozy.errors import MoozyError
from napari_moozy.export.data.tables import write_table
from napari_moozy.export.report.contents import RESEARCH_USE
from napari_moozy.export.report.parts import Report, Section
from napari_moozy.pipeline.loading import load_model
from napari_moozy.records import ModelIdentity, Progress
from napari_moozy.store.files.atomic import write_file
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.store.training_run.scores import best_of
from napari_moozy.tables.wording import Say, counted, listed

PREDICTIONS_FILE = "test-predictions.csv"
RESAMPLES = 1000


@dataclass(frozen=True, eq=False)
class RunTest:
    """This holds the test of each of a run's tasks."""

    model: ModelIdentity
    tasks: list[TaskTest]
    own_warnings: list[str]  # that are of no one task
    provenance: tuple[str, ...]

    @property
    def warnings(self) -> list[str]:
        """These are all the warnings."""
        of_tasks = (f"{task.name}: {text}" for task in self.tasks for text in task.warnings)
        return [*map(str, self.own_warnings), *of_tasks]

    def as_json(self) -> dict[str, Any]:
        """Give the scores as plain values, for scripts."""
        tasks = {task.name: task.as_json() for task in self.tasks}
        return {"tasks": tasks, "model": self.model.label, "warnings": self.warnings}

    def sections(self, with_plots: bool = False) -> Iterator[Section]:
        """Yield each task's counts and scores."""
        for task in self.tasks:
            targets, table = task.targets, task.table
            about = f"{len(table):,} samples of {table.patient_number.nunique():,} test patients"
            lines = [
                f"{about}: {counted(dict(table.label.value_counts()))}."
                if targets.classes
                else f"{about}."
            ]
            if len(targets.classes) == 2:
                lines.append(f"AUPRC and sensitivity are for {targets.classes[targets.positive]}.")
            if targets.classes and "threshold" in table:
                lines.append(
                    "Sensitivity and specificity are at a chance of "
                    f"{table.threshold.iloc[0]:.3f}, chosen on the validation patients. The other "
                    "scores take the likeliest class."
                )
            if task.risk_groups:
                lines.append(f"Higher against lower risk: {task.risk_groups.words}")
            plots = task_plots(task.name, targets, table, task.scores, task.risk_groups)
            caution = flags_of([*self.own_warnings, *task.warnings])
            yield Section(
                f"Test of {task.name}",
                tuple(lines),
                table=score_table("The model's own head", task.scores),
                pictures=pictures_of(list(plots), caution) if with_plots else (),
            )

    def write_summary(self, run: RunFolder) -> None:
        """Keep each task's main score and the warnings in the run, where the Train panel looks."""
        lines = []
        for task in self.tasks:
            name = task.targets.headline
            score = f"{metric_words(name)} {task.scores.worded(name)}"
            lines.append(f"{task.name}: {score}, on {len(task.table):,} held out for testing.")
        text = "\n".join([*lines, "", *self.warnings]).strip()
        write_file(run.test_summary, text.encode(errors="replace"))

    def write(self, predictions: Path, report: Path) -> None:
        """Write the predictions, and then the report, which marks a run as tested."""
        write_table(pd.concat(task.table for task in self.tasks), predictions, self.warnings)
        sections = [Section("Warnings", tuple(self.warnings))] if self.warnings else []
        sections += [*self.sections(with_plots=True), Section("Method", self.provenance)]
        flags = flags_of([*self.own_warnings, *(it for task in self.tasks for it in task.warnings)])
        banner = f"{flags} {RESEARCH_USE}".strip()
        write_document(Report(f"Test of {self.model.name}", banner, RESEARCH_USE, sections), report)


def run_test(
    run: RunFolder,
    model_file: Path | None,
    resamples: int,
    say: Say,
    progress: Progress,
) -> RunTest:
    """Score a run's best model, or another of its models, on its test patients."""
    status = run.require_status()
    if model_file is None and not run.model.exists():
        raise MoozyError(f"{run.path} has not finished: it is {status.summary} Resume it, or wait.")
    prepared = read_prepared(run) if run.fit_request.exists() else None
    recipe = read_recipe(str(run.config), prepared.data_in(run) if prepared else {})
    if not isinstance(recipe, SupervisedRecipe):
        raise MoozyError(
            f"{run.path} learned no labels, so it has no head to test. Make a cohort with it, and "
            "use 'napari-moozy evaluate'."
        )
    warnings: list[str] = (
        [flagged(SITE_FLAG, text) for text in prepared.site_cautions] if prepared else []
    )
    if prepared and (left_out := prepared.left_out):
        warnings.append(
            f"{len(left_out):,} case(s) with a bad slide were left out: {listed(left_out)}."
        )

    @cache
    def warn(text: str) -> None:
        warnings.append(text)
        say(text)

    file = model_file or run.model_to_use
    model = load_model(file, progress=progress)
    tasks = []
    for name, predicted in sorted(
        predict_held_out(run, recipe, model, file, warn, progress).items()
    ):
        tested = score_task(name, predicted, recipe.data.fold, resamples, recipe.seed, progress)
        if isinstance(tested, str):
            warn(tested)
            continue
        tasks.append(tested)
        for text in tested.warnings:
            say(f"{name}: {text}")
    if not tasks:
        raise MoozyError(f"No task of {run.path} can be scored. Hold out more test patients.")
    best = None if model_file else best_of(run, run.metrics())
    provenance = (
        "Test patients were not trained on, and chose nothing. If you change the recipe after "
        "reading this, they are no longer a fair test.",
        f"An interval is the middle 95% of {resamples:,} bootstrap resamples of the patients. "
        "Thresholds come from the validation patients.",
        *([best.words] if best else []),
        f"Model: {model.identity.label}; SHA-256 {model.identity.sha256}",
        f"Patch encoder: {model.own_encoder_name}. Seed: {recipe.seed}. napari-moozy "
        f"{version('napari-moozy')}, torch {version('torch')}.",
    )
    return RunTest(model.identity, tasks, warnings, provenance)
