"""The data and the stage of each of CARE's recipes."""

from collections.abc import Callable, Sequence
from functools import partial

from moozy_trainer.care.alignment import Alignment
from moozy_trainer.care.config import AlignmentRecipe, CareRecipe, FinetuneRecipe, PretrainingRecipe
from moozy_trainer.care.finetuning import FinetuneData, Finetuning
from moozy_trainer.care.pairs import PairedData
from moozy_trainer.care.pretraining import Pretraining
from moozy_trainer.care.sub_slides import SubSlideData
from moozy_trainer.data.corpus import Corpus, Say
from moozy_trainer.data.tasks.folders import TaskTable
from moozy_trainer.data.tasks.samples import Labelled
from moozy_trainer.engine.stage import Stage, TrainingData
from napari_moozy.models.care.checkpoint import CareNetworks
from napari_moozy.records import Progress


def care_stage(
    recipe: CareRecipe,
    corpus: Corpus,
    tables: Sequence[TaskTable],
    labelled: Sequence[Labelled],
    init: CareNetworks | None,
    say: Say,
    progress: Progress,
) -> tuple[TrainingData, Callable[[], Stage]]:
    if isinstance(recipe, PretrainingRecipe):
        pieces = SubSlideData(recipe, corpus, labelled, say, progress)
        return pieces, partial(Pretraining, recipe, corpus, pieces, init)
    if not recipe.data.init:
        say("With no --init, the slide encoder starts from nothing. The paper's is pretrained.")
    if isinstance(recipe, AlignmentRecipe):
        pairs = PairedData(recipe, corpus, labelled, say)
        return pairs, partial(Alignment, recipe, corpus, pairs, init)
    assert isinstance(recipe, FinetuneRecipe)
    cases = FinetuneData(recipe, corpus, tables, labelled, say)
    return cases, partial(Finetuning, recipe, corpus, cases, init)
