"""Check everything that a run needs, before any of it is queued or trained."""

import json
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

from moozy_trainer.config import Recipe, SupervisedRecipe
from moozy_trainer.data.corpus import read_corpus
from moozy_trainer.data.inputs import Inputs
from moozy_trainer.data.tasks.folders import read_tasks
from moozy_trainer.data.tasks.samples import common_slide_names, labelled_samples
from moozy_trainer.engine.checkpoints import Checkpoints
from moozy_trainer.engine.stage import Stage, TrainingData
from moozy_trainer.recipe_files import changed_settings, flattened, read_recipe, with_settings
from moozy_trainer.stages import STAGES
from napari_moozy.cohort.seen_labels import SeenLabels, key_of, seen_by, seen_in_run
from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.encoder_names import LUNIT, stored_encoder_name
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.tables.wording import Say, listed

OLD_SPLIT_KEY = "splits_as_first_release"  # in split.json; that release wrote no such key


@dataclass(frozen=True)
class Plan:
    """A plan is a checked run, whose recipe includes what its data and starting weights settle."""

    recipe: Recipe
    data: TrainingData[Any]
    new_stage: Callable[[], Stage]
    seen: SeenLabels
    splits_as_first_release: bool = False  # which began the run, and held out fewer patients


def make_plan(
    recipe: Recipe,
    set_by_hand: Collection[str],
    processes: int,
    say: Say,
    progress: Progress,
    run: RunFolder,
    fits_batch: bool = False,
) -> Plan:
    """Read and check a recipe's inputs, and write nothing.

    ``set_by_hand`` has the dotted keys that the starting weights may not overrule. With
    ``fits_batch``, a batch that is not among those shrinks to the number of samples.
    """
    if missing := recipe.missing_input():
        raise MoozyError(f"This recipe needs {missing}.")
    kind = STAGES[recipe.stage]
    package = f"moozy_trainer.{kind.folder}"
    init = None
    encoder = recipe.data.patch_encoder
    if recipe.data.init and not _resumes(run, recipe):
        init, recipe = starting_networks(recipe, set_by_hand, say, progress)
        encoder = encoder or init.patch_encoder or LUNIT
    check_values = recipe.runtime.check_values and not (run.has_weights() or "RANK" in os.environ)
    corpus = read_corpus(
        recipe.data.features, stored_encoder_name(encoder), check_values, say, progress
    )
    recipe = with_settings(recipe.model_dump(), {"data.patch_encoder": corpus.encoder}, "")
    if init is not None and init.slide_encoder.config.feat_dim != corpus.width:
        raise MoozyError(
            f"{recipe.data.init} takes features of width {init.slide_encoder.config.feat_dim}, but "
            f"{corpus.files[0].path} has {corpus.width}. Give --init a model for these features."
        )
    is_old = _was_split_by_first_release(run)
    tables = read_tasks(recipe.data.tasks, recipe.data.fold, say, recipe.data.table_options, is_old)
    may_lack_files = recipe.data.skip_missing or not isinstance(recipe, SupervisedRecipe)
    labelled = labelled_samples(tables, corpus, may_lack_files, say)
    if kind.expects_init and not recipe.data.init:
        say("With no --init, the slide encoder starts from nothing. The paper's is pretrained.")
    common_names = frozenset() if is_old else common_slide_names(labelled)
    inputs = Inputs(corpus, tables, labelled, say, progress, common_names)
    data = resolve_name(f"{package}.{kind.data}")(recipe, inputs)
    if fits_batch and "train.batch" not in set_by_hand and 0 < len(data) < recipe.train.batch:
        recipe = with_settings(recipe.model_dump(), {"train.batch": len(data)}, "")
        data = resolve_name(f"{package}.{kind.data}")(recipe, replace(inputs, say=lambda _: None))
    _check_batch(recipe, len(data), processes)
    held_out = len(data.validation)
    say(f"Training on {len(data):,} samples, with {held_out:,} held out for validation.")
    new_stage = partial(resolve_name(f"{package}.{kind.stage}"), recipe, data, init)
    seen = SeenLabels(frozenset(map(key_of, data.labelled_slides())))
    if init is not None:
        seen |= seen_by(recipe.data.init)
    if recipe.data.init and run.has_weights():  # Its starting weights may be gone, or be others.
        seen |= seen_in_run(run)
    return Plan(recipe, data, new_stage, seen, is_old)


def starting_networks(
    recipe: Recipe, set_by_hand: Collection[str], say: Say, progress: Progress
) -> tuple[Any, Recipe]:
    """Load the weights that a recipe starts from, and give it with their architecture."""
    read_init = resolve_name(f"moozy_trainer.{STAGES[recipe.stage].folder}.networks:read_init")
    init, fixed = read_init(recipe, progress)
    return init, _fitted_to(fixed, recipe, set_by_hand, say)


def _was_split_by_first_release(run: RunFolder) -> bool:
    """Tell a run that has been trained on that release's split, and can resume on no other."""
    with suppress(OSError, ValueError):  # The check of the folder reports a damaged file.
        return run.has_weights() and json.loads(run.split.read_bytes()).get(OLD_SPLIT_KEY, True)
    return False


def _resumes(run: RunFolder, recipe: Recipe) -> bool:
    """Tell whether a run's own config.toml and checkpoint make its starting weights needless."""
    has_checkpoint = run.has_weights() and bool(Checkpoints(run).paths())
    return has_checkpoint and not changed_settings(read_recipe(str(run.config), {}), recipe)


def _fitted_to(
    fixed: Mapping[str, object], recipe: Recipe, set_by_hand: Collection[str], say: Say
) -> Recipe:
    """Give the recipe with the architecture of its starting weights."""
    asked = flattened(recipe)
    changes = {key: value for key, value in fixed.items() if asked[key] != value}
    for key, value in changes.items():
        if key in set_by_hand:
            raise MoozyError(f"{recipe.data.init} has {key}={value}. Leave that --set out.")
    if changes:
        described = ", ".join(f"{key}={value}" for key, value in changes.items())
        say(f"The architecture is that of {recipe.data.init}: {described}.")
    return with_settings(recipe.model_dump(), changes, recipe.data.init)


def _check_batch(recipe: Recipe, samples: int, processes: int) -> None:
    batch = recipe.train.batch
    if samples < batch:
        raise MoozyError(
            f"{listed(recipe.data.features)} gives {samples:,} training samples, too few "
            f"for a batch of {batch:,}. Add samples, or add --set train.batch={max(1, samples)}."
        )
    if batch < processes:
        raise MoozyError(
            f"A batch of {batch} cannot feed {processes} processes. Use at most {batch}."
        )
