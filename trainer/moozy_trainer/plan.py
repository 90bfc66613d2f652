"""Check everything that a run needs, before any of it is queued or trained."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from moozy_trainer.care.config import AlignmentRecipe, CareRecipe
from moozy_trainer.care.plan import care_stage
from moozy_trainer.config import Recipe, Stage1Recipe, Stage2Recipe, SupervisedRecipe
from moozy_trainer.data.corpus import Corpus, Say, read_corpus
from moozy_trainer.data.tasks.folders import TaskTable, read_tasks
from moozy_trainer.data.tasks.samples import Labelled, labelled_samples
from moozy_trainer.engine.stage import Stage, TrainingData
from moozy_trainer.moozy.stage1 import Stage1
from moozy_trainer.moozy.stage1_data import Stage1Data
from moozy_trainer.moozy.stage2 import Stage2
from moozy_trainer.networks import architecture_of, read_init
from moozy_trainer.objectives.supervised.data import Stage2Data
from moozy_trainer.recipe_files import flattened, read_recipe, with_settings
from napari_moozy.errors import MoozyError
from napari_moozy.models.care.checkpoint import CareNetworks
from napari_moozy.models.moozy.checkpoint import Networks
from napari_moozy.records import Progress
from napari_moozy.store.encoder_names import LUNIT, canonical_encoder_name
from napari_moozy.store.training_run import RunFolder


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # resolved
    data: TrainingData
    new_stage: Callable[[], Stage]


def make_plan(
    recipe: Recipe,
    set_by_hand: Collection[str],
    processes: int,
    say: Say,
    progress: Progress,
    run: RunFolder,
) -> Plan:
    if isinstance(recipe, SupervisedRecipe) and not recipe.data.tasks:
        raise MoozyError("This recipe needs labels. Add --tasks DIR, from 'moozy-train tasks'.")
    if isinstance(recipe, AlignmentRecipe) and not recipe.data.expression:
        raise MoozyError("This recipe needs a table of expression. Add --expression TABLE.")
    # A run's own config.toml holds all that its starting weights settled.
    is_resumed = run.has_weights() and read_recipe(str(run.config), {}) == recipe
    init = None if is_resumed else read_init(recipe, progress)
    encoder = recipe.data.patch_encoder
    if init is not None:
        recipe = _fitted_to(init, recipe, set_by_hand, say)
        encoder = encoder or init.patch_encoder or LUNIT
    check_values = recipe.runtime.check_values and not (run.has_weights() or "RANK" in os.environ)
    corpus = read_corpus(
        recipe.data.features, canonical_encoder_name(encoder), check_values, say, progress
    )
    recipe = with_settings(recipe.model_dump(), {"data.patch_encoder": corpus.encoder}, "")
    if init is not None and init.slide_encoder.config.feat_dim != corpus.width:
        raise MoozyError(
            f"{recipe.data.init} takes features of width {init.slide_encoder.config.feat_dim}, but "
            f"{corpus.files[0].path} has {corpus.width}. Give --init a model for these features."
        )
    tables = read_tasks(recipe.data.tasks, recipe.data.fold, say)
    may_lack_files = recipe.data.skip_missing or not isinstance(recipe, SupervisedRecipe)
    labelled = labelled_samples(tables, corpus, may_lack_files, say)
    if isinstance(recipe, CareRecipe):
        assert not isinstance(init, Networks)
        plan = Plan(recipe, *care_stage(recipe, corpus, tables, labelled, init, say, progress))
    else:
        assert not isinstance(init, CareNetworks)
        plan = Plan(recipe, *_moozy_stage(recipe, corpus, tables, labelled, init, say))
    _check_batch(plan, processes, say)
    return plan


def _moozy_stage(
    recipe: Recipe,
    corpus: Corpus,
    tables: Sequence[TaskTable],
    labelled: Sequence[Labelled],
    init: Networks | None,
    say: Say,
) -> tuple[TrainingData, Callable[[], Stage]]:
    if isinstance(recipe, Stage1Recipe):
        files = Stage1Data(recipe, corpus, labelled)
        return files, partial(Stage1, recipe, corpus, files, init)
    assert isinstance(recipe, Stage2Recipe)
    cases = Stage2Data(recipe, corpus, tables, labelled, say)
    return cases, partial(Stage2, recipe, corpus, cases, init)


def _fitted_to(
    init: Networks | CareNetworks, recipe: Recipe, set_by_hand: Collection[str], say: Say
) -> Recipe:
    own = flattened(recipe)
    changes = {
        key: value for key, value in architecture_of(init, recipe).items() if own[key] != value
    }
    described = ", ".join(f"{key}={value}" for key, value in changes.items())
    if clash := next((key for key in changes if key in set_by_hand), None):
        raise MoozyError(f"{recipe.data.init} has {clash}={changes[clash]}. Leave that --set out.")
    if changes:
        say(f"The architecture is that of {recipe.data.init}: {described}.")
    return with_settings(recipe.model_dump(), changes, recipe.data.init)


def _check_batch(plan: Plan, processes: int, say: Say) -> None:
    batch, samples = plan.recipe.train.batch, len(plan.data)
    if samples < batch:
        raise MoozyError(
            f"{', '.join(plan.recipe.data.features)} gives {samples:,} training samples, too few "
            f"for a batch of {batch:,}. Add samples, or add --set train.batch={max(1, samples)}."
        )
    if batch < processes:
        raise MoozyError(
            f"A batch of {batch} cannot feed {processes} processes. Use at most {batch}."
        )
    held_out = len(plan.data.split()["validation"])
    say(f"Training on {samples:,} samples, with {held_out:,} held out for validation.")
