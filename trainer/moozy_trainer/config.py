"""What a recipe can say. The defaults are the paper's wherever both stages agree."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(Section):
    features: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    init: str = ""
    patch_encoder: str = ""  # by default, that of init, or else the one that the files name
    validation_share: Rate = 0.05
    patient_pattern: str = r"TCGA-\w\w-\w{4}"  # the start of a file's name that names its patient
    fold: NonNegativeInt = 0  # of Patho-Bench tasks
    skip_missing: bool = False


class Train(Section):
    batch: PositiveInt = 1024  # over all processes; it alone scales the learning rate
    epochs: Positive
    steps: NonNegativeInt = 0  # if set, an "epoch" is steps / epochs, whatever the corpus
    base_lr: Positive  # the peak rate at a batch of reference_batch
    reference_batch: PositiveInt = 256
    min_lr: NonNegative
    warmup_epochs: NonNegative = 0
    weight_decay: tuple[NonNegative, NonNegative]  # first and last
    clip: Positive = 0.3
    patience: NonNegativeInt = 0  # epochs with no lower validation loss before the end; 0 is never
    least_epochs: NonNegative = 0  # before it may
    precision: Literal["auto", "fp32", "bf16"] = "auto"


class Runtime(Section):
    """How the work is divided and reported. None of it changes the result, so all may change."""

    micro_batch: PositiveInt = 1
    device: Literal["auto", "cpu", "cuda"] = "auto"
    activation_checkpointing: bool = False
    workers: NonNegativeInt = 0
    check_values: bool = True  # read every feature once, before a new run starts
    save_every: NonNegativeInt = 0  # updates; 0 is once an epoch
    keep_checkpoints: PositiveInt = 5
    validate_every: NonNegativeInt = 0  # likewise


class Transformer(Section):
    d_model: PositiveInt
    n_heads: PositiveInt

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.d_model % self.n_heads:
            raise ValueError("d_model must be a multiple of n_heads")
        return self


class Encoder(Transformer):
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


class Augment(Section):
    flip_x: Share = 0.5
    flip_y: Share = 0.5
    rotate: Share = 0.5


class CropCounts(Section):
    global_count: PositiveInt = 2
    local_count: NonNegativeInt = 4

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.global_count + self.local_count < 2:
            raise ValueError("a slide needs at least two crops")
        return self


class Crops(CropCounts):
    global_side: Annotated[int, Field(ge=2)] = 20
    local_side: PositiveInt = 12
    min_tissue: Share = 0.25


class Masks(Section):
    share_of_crops: Share = 0.5
    ratio: tuple[Share, Share] = (0.1, 0.5)
    min_block: PositiveInt = 4
    min_aspect: Annotated[float, Field(gt=0, le=1)] = 0.3


class Projection(Section):
    hidden: PositiveInt = 2048
    bottleneck: PositiveInt = 256
    prototypes: PositiveInt = 8192
    freeze_epochs: NonNegative = 3


class Distillation(Section):
    momentum: tuple[Share, Share] = (0.996, 1.0)
    student_temperature: Positive = 0.1
    cls_temperature: tuple[Positive, Positive] = (0.04, 0.07)
    patch_temperature: tuple[Positive, Positive] = (0.04, 0.07)
    temperature_warmup_epochs: NonNegative = 30
    centre_momentum: Share = 0.9


class Case(Section):
    pooling: Literal["transformer", "mean"] = "transformer"
    num_layers: PositiveInt = 3
    num_heads: PositiveInt = 12
    dim_feedforward: PositiveInt = 3072
    num_registers: NonNegativeInt = 0
    qk_norm: bool = False
    layerscale_init: NonNegative = 1e-5
    dropout: Rate = 0.1
    layer_drop: Rate = 0.0


class Tokens(Section):
    dropout: Rate = 0.1
    cap: NonNegativeInt = 17500  # for each slide; 0 is none


class Heads(Section):
    kind: Literal["mlp", "linear"] = "mlp"
    dropout: Rate = 0.25


class Loss(Section):
    weighting: Literal["per_update", "per_case"] = "per_update"
    label_smoothing: Rate = 0.03
    class_weights: bool = True


class Recipe(Section):
    format_version: Literal[1] = 1
    stage: str
    seed: NonNegativeInt = 42
    data: Data = Data()
    train: Train
    runtime: Runtime = Runtime()


class DistillationRecipe(Recipe):
    crops: CropCounts = CropCounts()
    masks: Masks = Masks()
    projection: Projection = Projection()
    distillation: Distillation = Distillation()


class SupervisedRecipe(Recipe):
    augment: Augment = Augment()
    tokens: Tokens = Tokens()
    heads: Heads = Heads()
    loss: Loss = Loss()


class MoozyRecipe(Recipe):
    encoder: Encoder = Encoder()


class Stage1Recipe(MoozyRecipe, DistillationRecipe):
    augment: Augment = Augment()
    crops: Crops = Crops()


class Stage2Recipe(MoozyRecipe, SupervisedRecipe):
    case: Case = Case()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.case.pooling == "transformer" and self.encoder.d_model % self.case.num_heads:
            raise ValueError("encoder.d_model must be a multiple of case.num_heads")
        return self
