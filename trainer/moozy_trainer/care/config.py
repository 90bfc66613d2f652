"""What CARE's recipes can say. The defaults are the paper's, or our choices where it has none."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from moozy_trainer.config import (
    CropCounts,
    Data,
    DistillationRecipe,
    NonNegative,
    Positive,
    Rate,
    Recipe,
    Section,
    Share,
    SupervisedRecipe,
    Transformer,
)


class CareEncoderSettings(Transformer):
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


class CareRecipe(Recipe):
    encoder: CareEncoderSettings = CareEncoderSettings()


class SubSlides(Section):
    radius: Positive = 1.5  # in cells
    most_patches: PositiveInt = 360
    least_patches: PositiveInt = 16


class IrregularCrops(CropCounts):
    local_count: NonNegativeInt = 6
    global_share: Share = 0.9
    local_share: Share = 0.18


class FeatureAugment(Section):
    picks: NonNegativeInt = 2
    brightness: Share = 0.1
    contrast: tuple[Positive, Positive] = (0.8, 1.25)
    bits: tuple[PositiveInt, PositiveInt] = (5, 8)


class PretrainingRecipe(CareRecipe, DistillationRecipe):
    sub_slides: SubSlides = SubSlides()
    crops: IrregularCrops = IrregularCrops()
    augment: FeatureAugment = FeatureAugment()


class ExpressionData(Data):
    expression: str = ""
    genes: str = ""  # a file of names, one on each line; by default, all of the table's


class Molecular(Transformer):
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
    width: PositiveInt = 512
    temperature: Positive = 0.07  # at the start; it is learned
    frozen_epochs: NonNegative = 0  # in which only the heads learn
    slide_lr: tuple[NonNegative, NonNegative] = (1e-5, 1e-6)


class AlignmentRecipe(CareRecipe):
    data: ExpressionData = ExpressionData()
    molecular: Molecular
    contrast: Contrast = Contrast()


class FinetuneRecipe(CareRecipe, SupervisedRecipe):
    pass
