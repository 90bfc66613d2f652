"""These are the settings of CARE's recipes. The defaults are the paper's, where it gives any."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from moozy_trainer import config
from moozy_trainer.config import NonNegative, Positive, Rate, Section, Share


class CareEncoderSettings(config.Transformer):
    """This section sizes CARE's encoder (Table 6 of its supplement), and weighs its own loss."""

    d_model: PositiveInt = 512
    n_heads: PositiveInt = 8
    window: PositiveInt = 8
    candidates: Literal[1, 2, 3, 4, 5, 6, 7, 8, 9] = 3
    window_layers: PositiveInt = 2
    window_feedforward: PositiveInt = 2048
    region_layers: Annotated[int, Field(ge=2)] = 5  # One would cancel the generator's gradient.
    region_feedforward: PositiveInt = 1024
    prior_share: Share = 0.5
    target_rank: NonNegative = 0.5
    dropout: Rate = 0.1
    structuring_weight: NonNegative = 0.1


class CareRecipe(config.Recipe):
    """All of CARE's stages train the same encoder."""

    encoder: CareEncoderSettings = CareEncoderSettings()


class SubSlides(Section):
    """This section says how slides are divided into the pieces that pretraining samples."""

    radius: Positive = 1.5  # in cells
    most_patches: PositiveInt = 360
    least_patches: PositiveInt = 16


class IrregularCrops(config.CropCounts):
    """This section gives the share of a piece's patches that each kind of crop holds."""

    local_count: NonNegativeInt = 6
    global_share: Share = 0.9
    local_share: Share = 0.18


class FeatureAugment(Section):
    """This section gives a crop ``picks`` changes of brightness, contrast or number of bits."""

    picks: NonNegativeInt = 2
    brightness: Share = 0.1
    contrast: tuple[Positive, Positive] = (0.8, 1.25)
    bits: tuple[PositiveInt, PositiveInt] = (5, 8)


class PretrainingRecipe(CareRecipe, config.DistillationRecipe):
    """This recipe pretrains CARE's encoder, with no labels (Table 7 of its supplement)."""

    sub_slides: SubSlides = SubSlides()
    crops: IrregularCrops = IrregularCrops()
    augment: FeatureAugment = FeatureAugment()


class ExpressionData(config.Data):
    """The data section of alignment also names a table of expression."""

    expression: str = ""
    genes: str = ""  # a file of names, one on each line; by default, all of the table's


class Molecular(config.Transformer):
    """This section sizes the transformer that reads expression, and says how it is read."""

    kind: Literal["rna", "protein"]
    log: bool = True  # off for values that are logarithms already
    most_abundant: PositiveInt = 10  # of proteins
    d_model: PositiveInt = 512
    n_heads: PositiveInt = 8
    n_layers: PositiveInt = 12
    feedforward: PositiveInt = 512
    dropout: Rate = 0.2
    lr: tuple[NonNegative, NonNegative] = (5e-5, 1e-5)  # peak and last


class Contrast(Section):
    """This section sets the space that slides and profiles share, and how slides move in it."""

    width: PositiveInt = 512
    temperature: Positive = 0.07  # at the start; it is learned
    frozen_epochs: NonNegative = 0  # in which only the heads learn
    slide_lr: tuple[NonNegative, NonNegative] = (1e-5, 1e-6)


class AlignmentRecipe(CareRecipe):
    """This recipe aligns CARE's encoder with RNA or protein (Table 8 of its supplement)."""

    data: ExpressionData = ExpressionData()
    molecular: Molecular
    contrast: Contrast = Contrast()

    def missing_input(self) -> str | None:
        """Say that a table of expression is needed, if none is given."""
        return None if self.data.expression else "a table of expression. Add --expression TABLE"


class FinetuneRecipe(CareRecipe, config.SupervisedRecipe):
    """This recipe trains CARE's whole encoder on labelled cases."""
