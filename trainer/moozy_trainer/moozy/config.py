"""These are the settings of MOOZY's recipes. The defaults are the paper's."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from moozy_trainer import config
from moozy_trainer.config import NonNegative, Rate, Share


class Encoder(config.Transformer):
    """This section sizes the slide encoder (Table 11 of the MOOZY paper)."""

    d_model: PositiveInt = 768
    n_layers: PositiveInt = 6
    n_heads: PositiveInt = 12
    dim_feedforward: PositiveInt = 3072
    num_registers: NonNegativeInt = 4
    learnable_alibi: bool = False
    qk_norm: bool = False
    layerscale_enabled: bool = False
    layerscale_init: NonNegative = 0.0
    dropout: Rate = 0.1
    layer_drop: Rate = 0.1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.layerscale_enabled != (self.layerscale_init > 0):
            raise ValueError("layerscale_enabled and a layerscale_init above 0 go together")
        return self


class SquareCrops(config.CropCounts):
    """This section sizes Stage 1's crops (Table 12 of the MOOZY paper). Sides are in patches."""

    global_side: Annotated[int, Field(ge=2)] = 20
    local_side: PositiveInt = 12
    min_tissue: Share = 0.25


class Case(config.Section):
    """This section says how a case's slides become one embedding (Table 16 of the MOOZY paper)."""

    pooling: Literal["transformer", "mean"] = "transformer"
    num_layers: PositiveInt = 3
    num_heads: PositiveInt = 12
    dim_feedforward: PositiveInt = 3072
    num_registers: NonNegativeInt = 0
    qk_norm: bool = False
    layerscale_init: NonNegative = 1e-5
    dropout: Rate = 0.1
    layer_drop: Rate = 0.0


class Start(config.Section):
    """This section helps a network learn from few patients. The paper uses none of it."""

    standardise: bool = False  # The first layer is trained on standardised features.
    as_mean: bool = False  # A new network starts as the mean of its patches, and a head at zero.


class MoozyRecipe(config.Recipe):
    """Both of MOOZY's stages train the same slide encoder."""

    encoder: Encoder = Encoder()
    start: Start = Start()


class Stage1Recipe(MoozyRecipe, config.DistillationRecipe):
    """This recipe pretrains MOOZY's slide encoder, with no labels."""

    augment: config.Augment = config.Augment()
    crops: SquareCrops = SquareCrops()


class Stage2Recipe(MoozyRecipe, config.SupervisedRecipe):
    """This recipe trains MOOZY's slide encoder and case transformer on labelled cases."""

    case: Case = Case()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.case.pooling == "transformer" and self.encoder.d_model % self.case.num_heads:
            raise ValueError("encoder.d_model must be a multiple of case.num_heads")
        return self
