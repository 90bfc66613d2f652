"""Check a request, and turn it into the features and tasks that its run trains on."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.data.tasks.building import MadeTask, write_tasks
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.fit.estimate import Estimate, Workload, estimate
from moozy_trainer.fit.features import Checked, Features
from moozy_trainer.fit.labels import Labels
from moozy_trainer.fit.request import FitRequest
from moozy_trainer.objectives.supervised.scores import require_choosable
from moozy_trainer.plan import starting_networks
from moozy_trainer.recipe_files import read_recipe
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import newest_version
from napari_moozy.pipeline.registry import is_published
from napari_moozy.records import Progress, no_progress
from napari_moozy.slide_files import is_feature_file
from napari_moozy.store.files.atomic import write_file, writing_to
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.training_run import RunFolder
from napari_moozy.tables.wording import Say
from napari_moozy.tables.write import csv_bytes

LEFT_OUT_FILE = "left-out.csv"
_PREPARED_FILE = "prepared.json"
_SAMPLED_FILES = 6


class Prepared(NamedTuple):
    """This is what preparing a run settled."""

    settings: dict[str, Any]  # of its recipe: the files, their encoder and the patience
    left_out: dict[str, str]  # why, by case


def recipe_of(request: FitRequest) -> SupervisedRecipe:
    """Read a request's recipe, and refuse one that cannot end in a model with heads."""
    recipe = read_recipe(request.recipe, request.settings)
    if not isinstance(recipe, SupervisedRecipe):
        raise MoozyError(
            f"The recipe {request.recipe} learns no labels. Give one such as stage2-small, and add "
            "--pretrain for Stage 1."
        )
    if request.pretrain and recipe.stage != "stage2":
        raise MoozyError(
            "--pretrain is MOOZY's Stage 1. Give a recipe of Stage 2, or leave it out."
        )
    if not 0 < request.test_share < 1:
        raise MoozyError(f"A test share of {request.test_share:g} is not between 0 and 1.")
    return recipe


class Preparation:
    """Making one checks all that needs no slide to be opened, and no download."""

    def __init__(self, request: FitRequest, say: Say) -> None:
        self._request, self._say = request, say
        self._recipe = recipe = recipe_of(request)
        self._labels = Labels(request, recipe.data.fold, recipe.seed, say)
        self._files = list(dict.fromkeys(self._labels.listing.files))
        if recipe.data.init and not is_published(recipe.data.init):
            self._read_init(no_progress)
        self._features = Features.of(request, recipe, self._files, say)

    def sketch(self, ranks: Ranks, progress: Progress) -> Estimate:
        """Say what the tasks would be, and estimate the run from a few of its files."""
        self._say_left_out({})
        self._tasks({file: file for file in self._files}, self._say)
        sample = self._files[:: 1 + len(self._files) // _SAMPLED_FILES]
        return self._estimate(self._features.check(sample, ranks, Workers(), progress), ranks)

    def prepare(
        self, run: RunFolder, ranks: Ranks, workers: Workers, progress: Progress
    ) -> Prepared:
        """Check every file, then extract the features, and write the tasks."""
        self._tasks({file: file for file in self._files}, lambda _: None)
        if is_published(self._recipe.data.init):
            self._read_init(progress)
        checked = self._features.check(self._files, ranks, workers, progress)
        estimated = self._estimate(checked, ranks)
        files: dict[Path, Path | MoozyError] = {
            file: it if isinstance(it, MoozyError) else file for file, it in checked.items()
        }
        left_out = self._say_left_out(files)
        self._tasks(files, self._say)
        self._say(estimated.words)
        usable = (case for case in self._labels.listing.cases if case.case_id not in left_out)
        slides = [file for case in usable for file in case.files if not is_feature_file(file)]
        folder = run.path.absolute() / "features"
        files |= self._features.extract(slides, folder, ranks, workers, self._say, progress)
        left_out = self._say_left_out(files, left_out)
        tasks = self._tasks(files, lambda _: None)
        prepared = Prepared(self._settings(run, files, left_out), left_out)
        if ranks.leads:
            _write(run, tasks, prepared)
        ranks.sum([0])  # The others wait for the tasks.
        return prepared

    def _read_init(self, progress: Progress) -> None:
        given = self._request.settings
        _, fitted = starting_networks(self._recipe, given, lambda _: None, progress)
        assert isinstance(fitted, SupervisedRecipe)
        self._recipe = fitted

    def _tasks(self, files: Mapping[Path, Path | MoozyError], say: Say) -> list[MadeTask]:
        names = {file: it.as_posix() for file, it in files.items() if isinstance(it, Path)}
        tasks = self._labels.tasks(names, say)
        require_choosable(self._recipe.train.best_by, {task.name: task.kind for task in tasks})
        return tasks

    def _say_left_out(
        self, files: Mapping[Path, Path | MoozyError], said: Mapping[str, str] = {}
    ) -> dict[str, str]:
        """Give why each case that has a missing or bad slide is left out, and say the new ones."""
        left_out = {}
        for case in self._labels.listing.cases:
            errors = (files.get(file) for file in case.files)
            if why := case.problem or next(
                (str(it) for it in errors if isinstance(it, MoozyError)), ""
            ):
                left_out[case.case_id] = why
                if case.case_id not in said:
                    self._say(f"{case.case_id} is left out. {why}")
        return left_out

    def _estimate(self, checked: Mapping[Path, Checked | MoozyError], ranks: Ranks) -> Estimate:
        if not (usable := [it for it in checked.values() if isinstance(it, Checked)]):
            first = next(it for it in checked.values() if isinstance(it, MoozyError))
            problem = f"None of the {len(checked):,} files that were checked can be used. {first}"
            raise MoozyError(problem, settings=first.settings, hint=first.hint)
        counts, cases = [it.patches for it in usable], self._labels.training_cases
        work = Workload(
            slides_to_encode=sum(not is_feature_file(file) for file in self._files),
            training_cases=len(cases),
            training_slides=sum(len(case.files) for case in cases),
            patches=(sum(counts) / len(counts), max(counts)),
            encoder=self._features.encoder,
            width=next((it.width for it in usable if it.width), None),
            pretrains=self._request.pretrain,
        )
        return estimate(self._recipe, work, ranks.compute)

    def _settings(
        self, run: RunFolder, files: Mapping[Path, Path | MoozyError], left_out: Mapping[str, str]
    ) -> dict[str, Any]:
        usable = (case for case in self._labels.listing.cases if case.case_id not in left_out)
        return {
            "data.features": [str(files[file]) for case in usable for file in case.files],
            "data.tasks": [str(run.path.absolute() / "tasks")],
            "data.patch_encoder": self._features.encoder,
            # With patience, the run's model is its best one.
            "train.patience": self._recipe.train.patience or 1 + int(self._recipe.train.epochs),
        }


def read_prepared(run: RunFolder) -> Prepared:
    """Read what was settled before a run began to train."""

    def parsed(stored: dict[str, Any]) -> Prepared:
        return Prepared(stored["settings"], stored["left_out"])

    return read_json(run.path / _PREPARED_FILE, "run", parsed, "Restore it, or start a new run.")


def _write(run: RunFolder, tasks: list[MadeTask], prepared: Prepared) -> None:
    folder, left_out = run.path / "tasks", run.path / LEFT_OUT_FILE
    with writing_to(run.path):
        if folder.exists():  # Nothing has been trained on them yet.
            shutil.rmtree(folder)
        left_out.unlink(missing_ok=True)
    write_tasks(folder, tasks)
    if prepared.left_out:
        write_file(left_out, csv_bytes([("case_id", "why"), *prepared.left_out.items()]))
    stored = {"format_version": newest_version("run"), **prepared._asdict()}
    write_file(run.path / _PREPARED_FILE, json.dumps(stored, indent=1).encode())
