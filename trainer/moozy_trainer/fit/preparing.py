"""Check a request, and turn it into the features and tasks that its run trains on."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.data.prepared import TASKS_FOLDER, Prepared, names_from, write_prepared
from moozy_trainer.data.tasks.building import MadeTask, write_tasks
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.fit.estimate import Estimate, Workload, estimate
from moozy_trainer.fit.features import Checked, Features
from moozy_trainer.fit.labels import Labels
from moozy_trainer.fit.request import FitRequest
from moozy_trainer.objectives.supervised.scores import require_choosable
from moozy_trainer.plan import starting_networks
from moozy_trainer.recipe_files import read_recipe
from napari_moozy.cohort.seen_labels import seen_by
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.models.moozy.case_transformer import CaseTransformer
from napari_moozy.pipeline.registry import is_published
from napari_moozy.records import Progress, no_progress
from napari_moozy.slide_files import is_feature_file
from napari_moozy.store.files.atomic import writing_to
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.tables.wording import Say

_SAMPLED_FILES = 6
_FEW_FAILURES, _SHARE_OF_FAILURES = 2, 0.1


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

    def __init__(self, request: FitRequest, run: RunFolder, processes: int, say: Say) -> None:
        self._request, self._run, self._say = request, run, say
        self._kept_from_init: dict[str, object] = {}
        self._recipe = recipe = recipe_of(request)
        self._labels = Labels(request, run, recipe.data.fold, recipe.seed, say)
        self._files = list(dict.fromkeys(self._labels.listing.files))
        self._site_cautions = list(self._labels.site_cautions())
        for caution in self._site_cautions:
            say(caution)
        self._require_batch(processes)
        if recipe.data.init and not is_published(recipe.data.init):
            self._read_init(no_progress)
        self._features = Features.of(request, recipe, self._files, say)

    def sketch(self, ranks: Ranks, progress: Progress) -> Estimate:
        """Say what the tasks would be, and estimate the run from a few of its files."""
        sample = self._files[:: 1 + len(self._files) // _SAMPLED_FILES]
        checked = self._features.check(sample, ranks, Workers(), progress)
        estimated = self._estimate(checked, ranks)
        files = self._usable_or_why_not(checked)
        self._say_left_out(files)
        self._tasks(files, self._say)
        if len(sample) < len(self._files):
            self._say(
                f"{len(sample)} of the {len(self._files):,} files were opened. A run checks all."
            )
        return estimated

    def prepare(self, ranks: Ranks, workers: Workers, progress: Progress) -> None:
        """Check every file, then extract the features, and write the tasks."""
        self._tasks({file: file for file in self._files}, lambda _: None)
        if is_published(self._recipe.data.init):
            self._read_init(progress)
        checked = self._features.check(self._files, ranks, workers, progress)
        estimated = self._estimate(checked, ranks)
        files = self._usable_or_why_not(checked)
        left_out = self._say_left_out(files)
        self._tasks(files, self._say)
        self._say(estimated.words)
        slides = [file for file in self._usable_files(left_out) if not is_feature_file(file)]
        extracted = self._features.extract(slides, self._run, ranks, workers, self._say, progress)
        _require_few_failures(extracted)
        files |= extracted
        left_out = self._say_left_out(files, left_out)
        tasks = self._tasks(files, lambda _: None)
        if ranks.leads:
            self._write(
                tasks, [extracted.get(it, it) for it in self._usable_files(left_out)], left_out
            )
        ranks.sum([0])  # The others wait for the tasks.

    def _write(
        self, tasks: list[MadeTask], files: Iterable[object], left_out: dict[str, str]
    ) -> None:
        folder, train = self._run.path / TASKS_FOLDER, self._recipe.train
        with writing_to(folder):
            if folder.exists():  # Nothing has been trained on them yet.
                shutil.rmtree(folder)
        write_tasks(folder, tasks)
        settings = self._kept_from_init | {
            "data.patch_encoder": self._features.encoder,
            # With patience, the run's model is its best one.
            "train.patience": train.patience or 1 + int(train.epochs),
        }
        features = names_from(self._run, (file for file in files if isinstance(file, Path)))
        write_prepared(self._run, Prepared(features, settings, left_out, self._site_cautions))

    def _read_init(self, progress: Progress) -> None:
        given = self._request.settings
        init, fitted = starting_networks(self._recipe, given, lambda _: None, progress)
        assert isinstance(fitted, SupervisedRecipe)
        self._recipe = fitted
        if seen_by(self._recipe.data.init).keys:
            self._say(
                f"Test patients whose labels trained {self._recipe.data.init} will not be scored. "
                "If it knows this cohort, mark the same test patients as it had."
            )
        # The recipe's own choice would drop these trained parts with no word.
        kept = {"heads.kind": init.heads.kind} if init.heads else {}
        if isinstance(getattr(init, "case_pooling", None), CaseTransformer):
            kept["case.pooling"] = "transformer"
        self._kept_from_init = {key: value for key, value in kept.items() if key not in given}

    def _tasks(self, files: Mapping[Path, Path | MoozyError], say: Say) -> list[MadeTask]:
        made = {file: it for file, it in files.items() if isinstance(it, Path)}
        names = dict(zip(made, names_from(self._run, made.values()), strict=True))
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

    def _usable_or_why_not(self, checked: Mapping[Path, object]) -> dict[Path, Path | MoozyError]:
        return {
            file: it if isinstance(it := checked.get(file), MoozyError) else file
            for file in self._files
        }

    def _usable_files(self, left_out: Mapping[str, str]) -> list[Path]:
        cases = (case for case in self._labels.listing.cases if case.case_id not in left_out)
        return [file for case in cases for file in case.files]

    def _require_batch(self, processes: int) -> None:
        """Refuse now a batch that training would refuse after all the features are made."""
        recipe, cases = self._recipe, len(self._labels.training_cases)
        most = cases - int(recipe.data.validation_share * cases)
        if "train.batch" in self._request.settings and recipe.train.batch > most:
            raise MoozyError(
                f"About {most:,} cases are trained on, too few for a batch of "
                f"{recipe.train.batch:,}. Give a smaller one, or none."
            )
        if (batch := min(most, recipe.train.batch)) < processes:
            raise MoozyError(f"A batch of {batch} cannot feed {processes} processes. Use fewer.")


def _require_few_failures(extracted: Mapping[Path, Path | MoozyError]) -> None:
    """Stop if many slides that passed their check then failed, as with a full disk or GPU."""
    errors = [outcome for outcome in extracted.values() if isinstance(outcome, MoozyError)]
    if len(errors) > max(_FEW_FAILURES, _SHARE_OF_FAILURES * len(extracted)):
        raise MoozyError(
            f"{len(errors):,} of {len(extracted):,} slides passed their check and then failed, so "
            f"the cause may be this machine. The first: {errors[0]} Resume once that is mended, or "
            "take those slides out of the table."
        )
