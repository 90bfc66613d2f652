"""This is the table of stages. To train another model, give it a folder and rows here.

The code is named and not imported, so that recipes can be read and listed without torch.
"""

from typing import NamedTuple

from moozy_trainer.care.config import AlignmentRecipe, FinetuneRecipe, PretrainingRecipe
from moozy_trainer.config import Recipe
from moozy_trainer.moozy.config import Stage1Recipe, Stage2Recipe


class StageKind(NamedTuple):
    """A row says what a recipe's ``stage`` stands for.

    The package ``folder`` has ``networks.read_init(recipe, progress)``, which gives the starting
    networks and the settings that they fix. The classes are named within that package.
    """

    recipe: type[Recipe]
    folder: str
    data: str  # a TrainingData, made from (recipe, inputs)
    stage: str  # a Stage, made from (recipe, data, starting networks or None)
    expects_init: bool = False  # whether to warn a run that has no --init


STAGES = {
    "stage1": StageKind(Stage1Recipe, "moozy", "stage1_data:Stage1Data", "stage1:Stage1"),
    "stage2": StageKind(Stage2Recipe, "moozy", "stage2:LabelledData", "stage2:Stage2"),
    "care": StageKind(
        PretrainingRecipe, "care", "sub_slides:SubSlideData", "pretraining:Pretraining"
    ),
    "care-align": StageKind(
        AlignmentRecipe, "care", "pairs:PairedData", "alignment:Alignment", expects_init=True
    ),
    "care-finetune": StageKind(
        FinetuneRecipe,
        "care",
        "finetuning:FinetuneData",
        "finetuning:Finetuning",
        expects_init=True,
    ),
}
