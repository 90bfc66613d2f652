"""These are the settings that any model's recipes share. Each class is a section of the TOML.

The defaults are the MOOZY paper's, wherever its two stages agree.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from napari_moozy.options import TableOptions

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]


class Section(BaseModel):
    """A section refuses unknown keys, and cannot be changed once it is read."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(Section):
    """This section names the inputs, and says which samples are held out."""

    features: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    init: str = ""
    patch_encoder: str = ""  # by default, that of init, or else the one that the files name
    validation_share: Rate = 0.05
    patient_pattern: str = r"TCGA-\w\w-\w{4}"  # the start of a file's name that names its patient
    fold: NonNegativeInt = 0  # of tasks whose tables have folds; a single split is fold 0
    skip_missing: bool = False
    encoding: str = ""  # This and the next two are for tables that 'tasks' did not write.
    case_column: str = ""
    slide_column: str = ""

    @property
    def table_options(self) -> TableOptions:
        """These say how to read the run's tables."""
        given = self.encoding, self.case_column, self.slide_column
        return TableOptions(*(name or None for name in given))


class Train(Section):
    """This section sets a run's length and its optimiser."""

    batch: PositiveInt = 1024  # over all processes; it alone scales the learning rate
    epochs: Positive
    steps: NonNegativeInt = 0  # if set, an "epoch" is steps / epochs, whatever the corpus
    base_lr: Positive  # the peak rate at a batch of reference_batch
    reference_batch: PositiveInt = 256
    min_lr: NonNegative
    warmup_epochs: NonNegative = 0
    weight_decay: tuple[NonNegative, NonNegative]  # first and last
    clip: Positive = 0.3
    patience: NonNegativeInt = 0  # epochs with no better validation before the end; 0 is never
    least_epochs: NonNegative = 0  # before it may
    best_by: str = "loss"  # or a metric, such as auc, or TASK:METRIC
    precision: Literal["auto", "fp32", "bf16"] = "auto"


class Runtime(Section):
    """This section divides and reports the work. It never changes the result, so it may change."""

    micro_batch: PositiveInt = 1
    packed_patches: NonNegativeInt = 2048  # With labels, small cases share a pass of so many.
    device: Literal["auto", "cpu", "cuda"] = "auto"
    activation_checkpointing: bool = False
    workers: NonNegativeInt = 0
    check_values: bool = True  # read every feature once, before a new run starts
    save_every: NonNegativeInt = 0  # updates; 0 is once an epoch
    keep_checkpoints: PositiveInt = 5
    validate_every: NonNegativeInt = 0  # likewise


class Transformer(Section):
    """Every transformer's section gives a width that its heads can share equally."""

    d_model: PositiveInt
    n_heads: PositiveInt

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.d_model % self.n_heads:
            raise ValueError("d_model must be a multiple of n_heads")
        return self


class Augment(Section):
    """This section gives the chance of each flip and of a turn (Table 12 of the MOOZY paper)."""

    flip_x: Share = 0.5
    flip_y: Share = 0.5
    rotate: Share = 0.5


class CropCounts(Section):
    """This section counts a sample's crops. The teacher sees only the global ones."""

    global_count: PositiveInt = 2
    local_count: NonNegativeInt = 4

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.global_count + self.local_count < 2:
            raise ValueError("a slide needs at least two crops")
        return self


class Masks(Section):
    """This section says which crops are masked, and how much (Table 13 of the MOOZY paper)."""

    share_of_crops: Share = 0.5
    ratio: tuple[Share, Share] = (0.1, 0.5)
    min_block: PositiveInt = 4
    min_aspect: Annotated[float, Field(gt=0, le=1)] = 0.3


class Projection(Section):
    """This section sizes the projection head, whose prototypes are frozen at first."""

    hidden: PositiveInt = 2048
    bottleneck: PositiveInt = 256
    prototypes: PositiveInt = 8192
    freeze_epochs: NonNegative = 3


class Distillation(Section):
    """This section sets the teacher (Table 15 of the MOOZY paper). Pairs are first and last."""

    momentum: tuple[Share, Share] = (0.996, 1.0)
    student_temperature: Positive = 0.1
    cls_temperature: tuple[Positive, Positive] = (0.04, 0.07)
    patch_temperature: tuple[Positive, Positive] = (0.04, 0.07)
    temperature_warmup_epochs: NonNegative = 30
    centre_momentum: Share = 0.9


class Tokens(Section):
    """This section thins a slide's patches while it is trained on with labels."""

    dropout: Rate = 0.1
    cap: NonNegativeInt = 17500  # for each slide; 0 is none


class Heads(Section):
    """This section chooses the head that each task gets."""

    kind: Literal["mlp", "linear"] = "mlp"
    dropout: Rate = 0.25


class Loss(Section):
    """This section says how much each label counts."""

    weighting: Literal["per_update", "per_case"] = "per_update"
    label_smoothing: Rate = 0.03
    class_weights: bool = True


class Recipe(Section):
    """A recipe holds every setting of a run. ``stage`` picks its row in ``stages.STAGES``."""

    format_version: Literal[1, 2] = 1
    stage: str
    seed: NonNegativeInt = 42
    data: Data = Data()
    train: Train
    runtime: Runtime = Runtime()

    def missing_input(self) -> str | None:
        """Say what this stage needs besides features, if the recipe does not name it."""
        return None


class DistillationRecipe(Recipe):
    """A recipe for self-distillation has these sections, whatever its model."""

    crops: CropCounts = CropCounts()
    masks: Masks = Masks()
    projection: Projection = Projection()
    distillation: Distillation = Distillation()


class SupervisedRecipe(Recipe):
    """A recipe for learning from labels has these sections, whatever its model."""

    augment: Augment = Augment()
    tokens: Tokens = Tokens()
    heads: Heads = Heads()
    loss: Loss = Loss()

    def missing_input(self) -> str | None:
        """Say that labels are needed, if no task is given."""
        return None if self.data.tasks else "labels. Add --tasks DIR, from 'moozy-train tasks'"
